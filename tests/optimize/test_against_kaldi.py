"""Kaldi's own optimizer is the measure of ours, and Kaldi runs what ours makes."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

from nnetkit.compiler.compile import compile_computation
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.program import program_from_cache, read_program, write_program
from nnetkit.computation.summary import size_of
from nnetkit.nnet.loading import load_model
from tests.support.differential import Trial, optimized

FIXTURE = Path(__file__).parent.parent / "computation" / "data"


@pytest.fixture(params=["fixture", "tdnn", "tdnnf", "lstm"])
def folder(request):
    if request.param == "fixture":
        return FIXTURE
    return request.getfixturevalue("shared") / "kaldi-cases" / "computations" / request.param


def from_cache(folder, setting):
    return program_from_cache(
        load_model(str(folder / "model.raw")), str(folder / f"{setting}.cache")
    )


@pytest.mark.parametrize("our_compiler", [False, True])
def test_no_more_commands_or_bytes_than_kaldi(folder, our_compiler):
    program = from_cache(folder, "unoptimized")
    nnet = program.model.nnet
    start = compile_computation(nnet, program.request) if our_compiler else program.computation
    for setting in ("default", "no_extend")[: 1 if folder == FIXTURE else 2]:
        options = OptimizeOptions(extend_matrices=setting == "default")
        ours = size_of(optimized(nnet, start, options))
        theirs = size_of(from_cache(folder, setting).computation)
        assert ours.commands <= theirs.commands
        assert ours.peak_bytes <= theirs.peak_bytes


def test_sizes_are_counted_as_kaldi_counts_them(shared):
    folder = shared / "kaldi-cases" / "computations"
    rows = list(csv.DictReader((folder / "summary.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) == 9
    for row in rows:
        size = size_of(from_cache(folder / row["network"], row["setting"]).computation)
        assert size == tuple(int(row[name]) for name in size._fields)


def test_kaldis_computations_give_the_results_of_ours(folder):
    program = from_cache(folder, "unoptimized")
    trial = Trial(program.model.nnet, program.request)
    assert not trial.fault_of(from_cache(folder, "default").computation, "reference64")
    assert not trial.fault_of(from_cache(folder, "default").computation, "cpu")
    trial.compiled = program.computation
    trial.run()


def test_nnet_compile_makes_the_request_of_kaldis_trainer(tool):
    shape = ["--num-frames=4", "--num-sequences=2"]
    tool("nnet-compile", "--training", *shape, FIXTURE / "model.raw", "program")
    assert read_program("program").request.key() == from_cache(FIXTURE, "default").request.key()


@pytest.mark.parametrize(
    ("flags", "our_compiler", "binary"),
    [
        ("", False, "true"),
        ("", True, "false"),
        ("--min-deriv-time=1 --max-deriv-time-relative=-1", False, "true"),
        ("--min-deriv-time=2", True, "true"),
    ],
)
def test_kaldi_trains_from_our_cache(folder, flags, our_compiler, binary, kaldi, tool, tmp_path):
    program = from_cache(folder, "unoptimized")
    if our_compiler:
        program.computation = compile_computation(program.model.nnet, program.request)
    write_program(program, "program")
    cache = ["--write-cache=cache", f"--binary-write-cache={binary}"]
    tool("nnet-optimize", *cache, *flags.split(), "program", "/dev/null")

    egs = f"'ark:cat {folder}/egs.ark {folder}/egs.ark {folder}/egs.ark |'"
    train = f"nnet3-train --use-gpu=no {flags.replace('--', '--optimization.')}"
    kaldi(f"{train} {folder}/model.raw {egs} theirs.raw")
    # From this verbosity on, Kaldi puts a cache through its own checker.
    log = kaldi(f"{train} --verbose=2 --read-cache=cache {folder}/model.raw {egs} ours.raw").stderr
    assert re.search(r"breakdown: 0 compilation, 0 optimization, 0 shortcut", log), log

    start = program.model.nnet.components
    ours, theirs = (
        load_model(str(tmp_path / f)).nnet.components for f in ("ours.raw", "theirs.raw")
    )
    moved = 0.0
    for before, mine, other in zip(start, ours, theirs, strict=True):
        for name in before.parameter_names:
            step = other.tensor(name) - before.tensor(name)
            moved = max(moved, np.abs(step).max())
            np.testing.assert_allclose(mine.tensor(name), other.tensor(name), rtol=1e-6, atol=1e-7)
    assert moved > 1e-4
