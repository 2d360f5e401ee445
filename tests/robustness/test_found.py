"""Inputs that the fuzzer found, which its quick round does not reach."""

from pathlib import Path

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.computation.program import read_program, write_program
from nnetkit.train.egs.example import Example, NnetIo, timed_io
from nnetkit.train.egs.formats import EXAMPLE
from tests.robustness.samples import RECURRENT
from tests.robustness.workspace import write_table


def test_a_number_too_small_for_a_model_is_zero(error_of):
    Path("x").write_text("component name=a type=NormalizeComponent dim=2 target-rms=1e-320")
    assert "target-rms" in error_of("nnet-init", "x", "out")


def test_a_stray_time_does_not_make_a_recurrence_run_up_to_it(tool, error_of):
    Path("x").write_text(RECURRENT)
    tool("nnet-init", "x", "net.raw")
    ones = np.ones((4, 2), "f4")
    ios = NnetIo("input", ix.grid([0, 1, 2, 2**24]), ones), timed_io("output", 0, ones[:2])
    write_table("ark:egs", EXAMPLE, Example(ios))
    assert "t=16777216, too far apart" in error_of("nnet-train", "net.raw", "ark:egs", "out")


def test_a_stray_time_in_a_program_allocates_nothing(files, error_of, memory_cap):
    program = read_program("program")
    program.request.outputs[0].indexes[-1] = ix.pack(0, ix.NO_TIME)[0]
    write_program(program, "x")
    assert "same run of frames" in error_of("nnet-run", "x", "scp:feats.scp", "ark:out")
