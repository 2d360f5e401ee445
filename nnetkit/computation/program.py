"""A program: a model, a request and its computation, in one file that tools pass along."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.computation.checker import check_computation
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.formats import compact, fields, kaldi_cache
from nnetkit.computation.formats.kaldi_computation import read_computation, write_computation
from nnetkit.computation.formats.kaldi_request import read_request, write_request
from nnetkit.computation.options import EXTEND_MIN_PROPORTION, OptimizeOptions
from nnetkit.computation.request import ComputationRequest
from nnetkit.computation.summary import Cost, Gain, PassEffect, Size
from nnetkit.io.tokens import Reader, Writer, read_object, write_object
from nnetkit.nnet.model_file import StoredModel, read_model, write_model
from nnetkit.nnet.wrong_files import describe_file

T = TypeVar("T", int, float)

VERSION = 2

_TAG = "<NnetkitProgram>"


@dataclass(eq=False)
class Program:
    model: StoredModel
    request: ComputationRequest
    computation: NnetComputation
    frame_subsampling_factor: int = 1
    options: OptimizeOptions | None = None  # None until it is optimized
    passes: list[PassEffect] = field(default_factory=list)
    gain: Gain | None = None  # of all the passes together, if that was measured

    @property
    def last_output_time(self) -> int:
        return max(int(ix.t_of(spec.indexes).max()) for spec in self.request.outputs)

    def check(self) -> None:
        proportion = self.options.extend_min_proportion if self.options else EXTEND_MIN_PROPORTION
        check_computation(self.model.nnet, self.computation, self.request, proportion)


def read_program(rxfilename: str, allow_commands: bool = True) -> Program:
    """A program that has passed the checker."""
    with read_object(rxfilename, allow_commands) as reader:
        _expect_kind(reader, _TAG, "a program, which nnet-compile makes from a model")
        program = _read_program(reader)
    with located(reader.source):
        program.check()
    return program


def _expect_kind(reader: Reader, tag: str, wanted: str) -> None:
    first = reader.peek_token()
    if first != tag:
        what = describe_file(reader)
        found = f"is {what}" if what else f"starts with {quoted(first, 20)}"
        raise NnetkitError(f"{reader.source}: expected {wanted}, but this file {found}")


def _read_program(reader: Reader) -> Program:
    reader.expect(_TAG)
    version = fields.read_int(reader, "<Version>")
    if not 1 <= version <= VERSION:
        raise reader.error(
            f"the program has format version {version}, and this nnetkit reads 1 to {VERSION}; "
            "run nnet-compile again"
        )
    factor = fields.read_int(reader, "<FrameSubsamplingFactor>")
    if factor < 1:
        raise reader.error(f"the frame subsampling factor is {factor}, and must be positive")
    options = None
    if reader.peek_token() == kaldi_cache.OPTIONS_TAG:
        options = kaldi_cache.read_options(reader)
        reader.expect("<ExtendMinProportion>")
        options.extend_min_proportion = _read_word(reader, float)
        with located(reader.source):
            options.validate()
    passes = [_read_effect(reader) for _ in range(fields.read_int(reader, "<NumPasses>"))]
    gain = _read_gain(reader, "<InAll>")
    model = read_model(reader)
    if reader.binary:
        request, computation = read_request(reader, compact.read_rows), compact.read_compact(reader)
    else:
        request, computation = read_request(reader), read_computation(reader)
    reader.expect("</NnetkitProgram>")
    return Program(model, request, computation, factor, options, passes, gain)


def _read_word(reader: Reader, kind: type[T]) -> T:
    """A number written out in full, since Kaldi's fields are too narrow for it."""
    word = reader.token()
    try:
        return kind(word)
    except ValueError:
        raise reader.error(f"expected a number, found {quoted(word)}") from None


def _read_numbers(reader: Reader, tag: str, count: int) -> list[int]:
    reader.expect(tag)
    return [_read_word(reader, int) for _ in range(count)]


def _read_effect(reader: Reader) -> PassEffect:
    """Version 1 had neither gains nor notes."""
    reader.expect("<Pass>")
    name, changes = reader.token(), fields.read_int(reader, "<Changes>")
    before, after = (
        Size(*_read_numbers(reader, tag, len(Size._fields))) for tag in ("<Before>", "<After>")
    )
    gain, notes = _read_gain(reader, "<Gain>"), []
    while reader.accept("<Note>"):
        notes.append(" ".join(reader.token() for _ in range(reader.int())))
    return PassEffect(name, changes, before, after, gain, tuple(notes))


def _read_gain(reader: Reader, tag: str) -> Gain | None:
    if not reader.accept(tag):
        return None
    off, on = (Cost(*_read_numbers(reader, side, len(Cost._fields))) for side in ("<Off>", "<On>"))
    return Gain(off, on)


def write_program(
    program: Program, wxfilename: str, binary: bool = True, allow_commands: bool = True
) -> None:
    with write_object(wxfilename, binary, allow_commands) as writer:
        _write_heading(writer, program)
        write_model(writer, program.model)
        writer.newline()
        if binary:
            write_request(writer, program.request, compact.write_rows)
            compact.write_compact(writer, program.computation)
        else:
            write_request(writer, program.request)
            write_computation(writer, program.computation)
        fields.write_line(writer, "</NnetkitProgram>")


def _write_heading(writer: Writer, program: Program) -> None:
    writer.token(_TAG)
    fields.write_int(writer, "<Version>", VERSION)
    fields.write_int(writer, "<FrameSubsamplingFactor>", program.frame_subsampling_factor)
    writer.newline()
    if program.options:
        kaldi_cache.write_options(writer, program.options)
        writer.token("<ExtendMinProportion>", repr(program.options.extend_min_proportion))
        writer.newline()
    fields.write_int(writer, "<NumPasses>", len(program.passes))
    writer.newline()
    for effect in program.passes:
        writer.token("<Pass>", effect.name)
        fields.write_int(writer, "<Changes>", effect.changes)
        writer.token("<Before>", *map(str, effect.before), "<After>", *map(str, effect.after))
        writer.newline()
        _write_gain(writer, "<Gain>", effect.gain)
        for words in map(str.split, effect.notes):
            fields.write_int(writer, "<Note>", len(words))
            writer.token(*words)
            writer.newline()
    _write_gain(writer, "<InAll>", program.gain)


def _write_gain(writer: Writer, tag: str, gain: Gain | None) -> None:
    if gain:
        writer.token(tag, "<Off>", *map(str, gain.off), "<On>", *map(str, gain.on))
        writer.newline()


def program_from_cache(model: StoredModel, rxfilename: str, entry: int | None = None) -> Program:
    """One computation of a Kaldi cache, checked against the model that it was compiled for.

    The default entry is the largest: Kaldi also caches the two-sequence form of each minibatch.
    """
    with read_object(rxfilename) as reader:
        wanted = "a Kaldi computation cache, as nnet3-train --write-cache makes"
        _expect_kind(reader, kaldi_cache.OPTIONS_TAG, wanted)
        options, entries = kaldi_cache.read_cache(reader)
    held = f"{reader.source} holds {len(entries)} computations"
    if entry is None:
        sizes = [sum(spec.indexes.size for spec in request.outputs) for request, _ in entries]
        entry = sizes.index(max(sizes)) if sizes else 0
    if not 0 <= entry < len(entries):
        raise NnetkitError(f"{held}, so it has no entry {entry}")
    if len(entries) > 1:
        log.info(f"{held}; taking entry {entry}, counted from 0")
    request, computation = entries[entry]
    program = Program(model, request, computation, options=options)
    with located(f"{reader.source} is damaged, or was compiled for another model"):
        program.check()
    times = np.unique(ix.t_of(request.outputs[0].indexes))
    program.frame_subsampling_factor = int(np.gcd.reduce(np.diff(times))) or 1
    return program


def write_program_as_cache(program: Program, wxfilename: str, binary: bool = True) -> None:
    """Kaldi uses the cache only if it runs with the same options, and makes the same request."""
    options = program.options or OptimizeOptions(optimize=False)
    cache = kaldi_cache.Cache(options, [(program.request, program.computation)])
    with write_object(wxfilename, binary) as writer:
        kaldi_cache.write_cache(writer, cache)
