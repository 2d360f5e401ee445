"""Prints the CPU time and peak memory of whole commands with each optimizer pass off.

It runs in the current folder, and takes the number of rounds. `run.sh passes` starts it.
"""

from __future__ import annotations

import sys
from statistics import median
from typing import NamedTuple

import numpy as np
import timing
import workload

from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.request import ComputationRequest
from nnetkit.io.tables import TableWriter
from nnetkit.nnet.loading import load_model
from nnetkit.optimize.pipeline import PASSES, optimize
from nnetkit.runtime.planner import CompileOptions
from nnetkit.train.egs.example import Example, NnetIo
from nnetkit.train.egs.formats import EXAMPLE
from nnetkit.train.egs.sparse import SparseMatrix

_CHUNK = 150
_ALL_ON, _ALL_OFF = "none", "all"


class Work(NamedTuple):
    network: str
    subsampling: int
    chunks: int = 0  # in a minibatch; inference has none
    minibatches: int = 0


WORKS = {
    "Append, training": Work("append_tdnn", 1, 64, 4),
    "TDNN-F, training": Work("tdnnf", 3, 16, 2),
    "LSTM, training": Work("lstm", 3, 16, 2),
    "TDNN-F": Work("tdnnf", 3),
    "LSTM": Work("lstm", 3),
}


def examples(work: Work, request: ComputationRequest, pdfs: int) -> str:
    """Random frames and labels, in minibatches of the request's rows."""
    (given,), (wanted,) = request.inputs, request.outputs
    rng, table = np.random.default_rng(8), f"ark:passes-{work.network}.egs"
    with TableWriter(table, EXAMPLE) as writer:
        for number in range(work.minibatches):
            frames = rng.standard_normal((given.indexes.size, 40), np.float32)
            labels = [[(label, 1.0)] for label in rng.integers(pdfs, size=wanted.indexes.size)]
            targets = NnetIo("output", wanted.indexes, SparseMatrix.from_rows(pdfs, labels))
            writer.write(f"m{number}", Example((NnetIo("input", given.indexes, frames), targets)))
    return table


def commands(work: Work) -> dict[str, str]:
    """By the pass that is off. Those that would change nothing, or are off anyway, are left out."""
    path, training = workload.model(work.network), work.chunks > 0
    nnet = load_model(path).nnet
    nnet.set_test_mode(not training)
    request = chunk_request(nnet, _CHUNK, work.chunks or 2, work.subsampling, training)
    if training:
        pdfs = nnet.node_dim(nnet.node_index("output"))
        tool, arguments = "nnet-train", f"{path} {examples(work, request, pdfs)} /dev/null"
    else:
        tool = f"nnet-compute --frame-subsampling-factor=3 --frames-per-chunk={_CHUNK}"
        arguments = f"{path} {workload.features('minute')} ark:/dev/null"

    for spec in (*request.inputs, *request.outputs):  # frame by frame, as both tools compute
        spec.indexes = np.sort(spec.indexes)
    options = OptimizeOptions() if training else CompileOptions().optimization
    effects = optimize(nnet, compile_computation(nnet, request), options)
    active = {effect.name for effect in effects if effect.changes}
    switches = {each.name: each.switches for each in PASSES if each.name in active}
    switches = {_ALL_ON: (), **switches, _ALL_OFF: ("optimize", "memory_compression_level")}
    return {
        name: " ".join([tool, *map(_switched_off, names), arguments])
        for name, names in switches.items()
        if names or name == _ALL_ON
    }


def _switched_off(switch: str) -> str:
    value = "0" if switch.endswith("level") else "false"
    return f"--optimization.{switch.replace('_', '-')}={value}"


def column(work: Work, rounds: int) -> dict[str, str]:
    sides = commands(work)
    costs = [{name: timing.run(command) for name, command in sides.items()} for _ in range(rounds)]
    cells = {}
    for name in sides:
        seconds = median(each[name].cpu_seconds for each in costs)
        cells[name] = f"{seconds:.2f} s, {median(each[name].megabytes for each in costs):.0f} MB"
    return cells


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    columns = [column(work, rounds) for work in WORKS.values()]
    print(f"| Pass that is off | {' | '.join(WORKS)} |\n|---|{'--:|' * len(WORKS)}")
    for name in (_ALL_ON, *(each.name for each in PASSES), _ALL_OFF):
        if any(name in each for each in columns):
            print(f"| {name} | {' | '.join(each.get(name, '') for each in columns)} |")


if __name__ == "__main__":
    main()
