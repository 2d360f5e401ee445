import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.formats.kaldi_cache import Cache, write_cache
from nnetkit.computation.formats.kaldi_labels import read_labels, write_labels
from nnetkit.computation.listing import listing
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.program import (
    program_from_cache,
    read_program,
    write_program,
    write_program_as_cache,
)
from nnetkit.computation.summary import PassEffect, size_of
from nnetkit.io.tokens import read_object, write_object
from nnetkit.nnet.loading import load_model


def assert_rewritten_exactly(model, path, copy):
    write_program_as_cache(program_from_cache(model, str(path)), str(copy), path.suffix == ".cache")
    assert copy.read_bytes() == path.read_bytes(), path


@pytest.mark.parametrize("name", ["unoptimized.cache", "default.cache", "default.txt"])
def test_kaldis_caches_are_written_byte_for_byte(data, model, name, tmp_path):
    assert_rewritten_exactly(model, data / name, tmp_path / "copy")


def test_the_shared_caches_are_written_byte_for_byte(shared, tmp_path):
    folder = shared / "kaldi-cases" / "computations"
    paths = [*folder.glob("*/*.cache"), *folder.glob("*/*.txt")]
    assert len(paths) == 18
    for path in paths:
        assert_rewritten_exactly(
            load_model(str(path.parent / "model.raw")), path, tmp_path / "copy"
        )


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("first", [124, -124, 125, ix.NO_TIME])
def test_row_labels_at_the_edges_of_the_short_forms(binary, first, tmp_path):
    nodes = np.array([3, 3, 3, 3, 124, 124, 0, 0], np.int32)
    n, t, x = [0, 0, 0, 1, 1, 0, 0, 0], [first, 0, 123, 123, -1, -1, ix.NO_TIME, 5], [0] * 7 + [2]
    with write_object(str(tmp_path / "labels"), binary) as writer:
        write_labels(writer, nodes, ix.pack(n, t, x))
    with read_object(str(tmp_path / "labels")) as reader:
        found = read_labels(reader)
    assert [each.tolist() for each in found] == [nodes.tolist(), ix.pack(n, t, x).tolist()]


@pytest.mark.parametrize("name", ["program.v1", "program.v1.txt"])
def test_frozen_programs(data, name, tmp_path):
    program = read_program(str(data / name))
    lines = list(listing(program.model.nnet, program.computation))
    assert lines == (data / "listing.txt").read_text().splitlines()
    assert program.options == OptimizeOptions()
    last = PassEffect("OptimizeMemoryCompression", 1, (89, 19, 904), (91, 19, 840))
    assert program.passes[-1] == last and program.gain is None
    write_program(program, str(tmp_path / "copy"), binary=name == "program.v1")
    upgraded = read_program(str(tmp_path / "copy"))
    assert list(listing(upgraded.model.nnet, upgraded.computation)) == lines
    assert (upgraded.passes, upgraded.options) == (program.passes, program.options)


@pytest.mark.parametrize("name", ["program.v2", "program.v2.txt"])
def test_frozen_programs_with_gains_and_notes(data, name, tmp_path):
    program = read_program(str(data / name))
    assert program.passes[-1].gain.on == program.gain.on
    assert (program.gain.on.commands, program.gain.on.peak_bytes) == size_of(program.computation)[
        ::2
    ]
    assert any(note.startswith("left ") for each in program.passes for note in each.notes)
    write_program(program, str(tmp_path / "copy"), binary=name == "program.v2")
    assert (tmp_path / "copy").read_bytes() == (data / name).read_bytes()


def test_a_cache_of_several_computations(program, model, tmp_path):
    path = str(tmp_path / "cache")
    short = chunk_request(model.nnet, 2)
    entries = [
        (short, compile_computation(model.nnet, short)),
        (program.request, program.computation),
    ]
    with write_object(path, True) as writer:
        write_cache(writer, Cache(program.options, entries))
    assert program_from_cache(model, path).computation.commands == program.computation.commands
    assert program_from_cache(model, path, 0).request.key() == short.key()
    with pytest.raises(NnetkitError, match="holds 2 computations, so it has no entry 2"):
        program_from_cache(model, path, 2)
