"""The one reader of FSTs with standard arcs, in all the forms that Kaldi and Vosk store."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.mapping import mapped_file
from nnetkit.fst import _scan
from nnetkit.fst.fst import ARC, STATE, Fst
from nnetkit.fst.header import ADD_ON_MAGIC, MAGIC, Header, read_header
from nnetkit.fst.ngram import read_ngram
from nnetkit.fst.reach import read_reach_sets
from nnetkit.fst.records import RecordLayout, read_records
from nnetkit.fst.writing import write_text_fst, write_vector_fst
from nnetkit.io.files import input_name, open_input
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.identify import HEAD_BYTES, identify
from nnetkit.io.numbers import shown
from nnetkit.io.tokens import Reader, Writer

MAX_TEXT_STATES = 1 << 24
COMPACT_ARC = np.dtype([("label", "<i4"), ("cost", "<f4"), ("target", "<i4")])
COMPACT_FINAL = -1  # the label and target of a compact arc that stands for a final cost

_WHAT = "the FST"
_VERSIONS = {
    "vector": (2,),
    "const": (1, 2),
    "compact_acceptor": (1, 2),
    "olabel_lookahead": (1,),
    "ngram": (4,),
}
_VECTOR_STATE = RecordLayout(head=12, counter=8, item=ARC.itemsize, tail=0)  # final cost, arcs
_ALIGNMENT = 16


def load_fst(rxfilename: str, allow_commands: bool = True) -> Fst:
    """A file that OpenFst wrote, such as HCLG.fst. A regular file is mapped, not copied."""
    with open_input(rxfilename, allow_commands) as stream:
        reader = Reader(stream, True, input_name(rxfilename))
        reader.mapping = mapped_file(stream)
        if not (head := reader.peek(HEAD_BYTES)).startswith(MAGIC):
            what = identify(head) or "something else (fstcompile converts a graph in text form)"
            raise NnetkitError(f"{reader.source}: expected an FST, but this file is {what}")
        return read_fst(reader)


def read_fst(reader: Reader) -> Fst:
    """An FST that is checked and has a start state."""
    fst = _read_binary(reader) if reader.binary else _read_text(reader)
    with located(reader.source):
        fst.check()
    if fst.start < 0:
        raise reader.error("the FST is empty, or has no start state")
    return fst


def _read_table_entry(reader: Reader) -> Fst:
    reader.binary = reader.peek(1) == MAGIC[:1]  # an FST has no binary mark of Kaldi's
    return read_fst(reader)


def _write_table_entry(writer: Writer, fst: Fst) -> None:
    (write_vector_fst if writer.binary else write_text_fst)(writer, fst)


FST = ObjectHolder(_read_table_entry, _write_table_entry, marked=False)


def _read_binary(reader: Reader) -> Fst:
    header = _read_known_header(reader)
    match header.fst_type:
        case "vector":
            fst = _read_vector(reader, header)
        case "const":
            fst = _read_const(reader, header)
        case "compact_acceptor":
            fst = _read_compact(reader, header)
        case "ngram":
            fst = read_ngram(reader)
        case _:
            return _read_lookahead(reader)
    return replace(fst, output_symbols=header.output_symbols)


def _read_known_header(reader: Reader) -> Header:
    header = read_header(reader)
    if header.fst_type not in _VERSIONS or header.arc_type != "standard":
        raise reader.error(
            f"the FST has type {quoted(header.fst_type)} with {quoted(header.arc_type)} arcs; "
            f"expected standard arcs, and one of {', '.join(_VERSIONS)} (see fstconvert)"
        )
    if header.version not in _VERSIONS[header.fst_type]:
        raise reader.error(f"the FST has the unknown format version {header.version}")
    return header


def _read_vector(reader: Reader, header: Header) -> Fst:
    records = read_records(reader, header.num_states, _VECTOR_STATE, _WHAT)
    if len(records.data) >= 1 << 34:
        raise reader.error("a vector FST must be under 16 GB (fstconvert makes a const FST)")
    states = np.empty(len(records.bounds) - 1, STATE)
    _scan.index_vector_states(records.data, records.bounds, states.view(np.uint8))
    return Fst(header.start, states, records.data, arc_step=4)


def _read_const(reader: Reader, header: Header) -> Fst:
    _skip_padding(reader, header)
    states = reader.array(STATE, header.num_states, _WHAT)
    _skip_padding(reader, header)
    return Fst(header.start, states, reader.array(np.uint8, header.num_arcs * ARC.itemsize, _WHAT))


def _skip_padding(reader: Reader, header: Header) -> None:
    if header.is_aligned or header.version == 1:
        reader.take(-reader.offset % _ALIGNMENT, _WHAT)


def _read_lookahead(reader: Reader) -> Fst:
    """A const FST with a header of its own, and then the words that each state can reach."""
    has_magic = reader.take(len(ADD_ON_MAGIC), _WHAT) == ADD_ON_MAGIC
    if not has_magic or (header := _read_known_header(reader)).fst_type != "const":
        raise reader.error("the header of the lookahead FST is damaged")
    fst = _read_const(reader, header)
    reach = read_reach_sets(reader, len(fst.states))
    return replace(fst, reach=reach, output_symbols=header.output_symbols)


def _read_compact(reader: Reader, header: Header) -> Fst:
    _skip_padding(reader, header)
    starts = reader.array(np.uint32, max(header.num_states, 0) + 1, _WHAT).astype(np.int64)
    counts = np.diff(starts)
    if starts[0] or (counts < 0).any():
        raise reader.error("the FST's table of states is damaged")
    _skip_padding(reader, header)
    items = reader.array(COMPACT_ARC, int(starts[-1]), _WHAT)
    sources, is_final = np.arange(len(counts)).repeat(counts), items["label"] == COMPACT_FINAL
    final_costs = np.full(len(counts), np.inf, np.float32)
    final_costs[sources[is_final]] = items["cost"][is_final]
    items = items[~is_final]
    arcs = np.empty(len(items), ARC)
    arcs["input"] = arcs["output"] = items["label"]
    arcs["cost"], arcs["target"] = items["cost"], items["target"]
    fst = Fst.from_arcs(header.start, final_costs, sources[~is_final], arcs)
    return replace(fst, properties=header.properties)


def _read_text(reader: Reader) -> Fst:
    """Lines of `source target input output [cost]` or `state [cost]`, up to an empty one."""
    sources, arcs, finals, states = [], [], {}, []
    reader.skip_space()
    while words := (line := reader.until(b"\n")[0]).split():
        try:
            size = 4 if len(words) > 2 else 1
            numbers = [int(word) for word in words[:size]]
            (cost,) = [float(word) for word in words[size:]] or [0.0]
            if len(numbers) != size or not 0 <= min(numbers) <= max(numbers) < MAX_TEXT_STATES:
                raise ValueError
        except ValueError:
            raise reader.error(f"expected a line of an FST, found {shown(line)}") from None
        states += numbers[:2]
        if size == 1:
            finals[numbers[0]] = cost
        else:
            source, target, input_label, output_label = numbers
            sources.append(source)
            arcs.append((input_label, output_label, cost, target))
    if not states:
        raise reader.ended("an FST")
    final_costs = np.full(max(states) + 1, np.inf)
    final_costs[list(finals)] = list(finals.values())
    with np.errstate(over="ignore"):
        return Fst.from_arcs(states[0], final_costs, sources, np.array(arcs, ARC))
