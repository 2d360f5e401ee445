"""Jobs for a small deployed model with online i-vectors, in chunks of 300 frames."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import workload
from jobs import CHAIN, Job, job

from nnetkit.nnet.loading import load_model
from nnetkit.runtime.inference import input_dims

folder: Path | None = None  # from --model; else a network of that shape gets random weights

_OPTIONS = (
    f"{CHAIN} --frames-per-chunk=300 --online-ivectors={{ivectors}} "
    f"--online-ivector-period={workload.IVECTOR_PERIOD}"
)


def _model() -> str:
    if folder is None:
        return workload.model("tdnnf_small")
    for path in (folder / "am/final.mdl", folder / "final.mdl"):
        if path.is_file():
            return str(path)
    sys.exit(f"ERROR (benchmark) --model: {folder} has neither am/final.mdl nor final.mdl")


def _deployed(data: str, int8: bool = False) -> Job:
    model = _model()
    dims = input_dims(load_model(model).nnet)
    if not dims[1]:
        sys.exit(f"ERROR (benchmark) --model: {model} takes no i-vectors")
    arguments = f"{_OPTIONS} {shlex.quote(model)} {{features}} {{out}}"
    sides = {
        "nnetkit": f"nnet-compute {arguments}",
        "Kaldi, chunks of 300": f"{workload.kaldi('nnet3-compute')} --use-gpu=no {arguments}",
    }
    if int8:
        sides = {"nnetkit, int8": f"nnet-compute --precision=int8 {arguments}", **sides}
        return Job(sides, data, tolerance=0.1, dims=dims)
    return Job(sides, data, workload.gflop_of_file(model, data, 3), dims=dims)


@job
def deployed() -> Job:
    """A small deployed TDNN-F with online i-vectors, on ten minutes of speech"""
    return _deployed("speech")


@job
def deployed_int8() -> Job:
    """The same with --precision=int8"""
    return _deployed("speech", int8=True)


@job
def deployed_avx2() -> Job:
    """The same in float, with both sides held to AVX2"""
    made = _deployed("speech")
    held = "NNETKIT_ISA=avx2 OPENBLAS_CORETYPE=Haswell"
    sides = {label: f"{held} {command}" for label, command in made.sides.items()}
    return made._replace(sides=sides, avx2=True)


@job
def deployed_short() -> Job:
    """The deployed model on two minutes of speech"""
    return _deployed("two_minutes")


@job
def deployed_short_int8() -> Job:
    """The same with --precision=int8"""
    return _deployed("two_minutes", int8=True)
