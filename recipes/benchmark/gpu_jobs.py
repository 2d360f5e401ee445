"""Our side of each job on a GPU, and the same input in the form that its twin takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import training_data
import workload

import nnetkit
from nnetkit.base.devices import to_host
from nnetkit.compiler.requests import chunk_request
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.weights import get_weights
from nnetkit.plan.flops import flops
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.planner import CompileOptions, Planner
from nnetkit.train.egs.example import Example, timed_io
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.sparse import SparseMatrix
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.runner import RunOptions
from nnetkit.train.trainer import Trainer, TrainOptions
from nnetkit.train.updates.updaters import UpdateOptions

_STEP, _CHUNK, _EXTRA = 3, 150, 40
_TDNNF_CONTEXT, _LSTM_CONTEXT, _XVECTOR_CONTEXT = 28, 9, 7
_ROWS_COMPARED = 2000


class Setting(NamedTuple):
    device: str
    precision: str
    rounds: int
    data: str  # one of workload.LENGTHS
    minibatch: int


class Result(NamedTuple):
    seconds: float
    output: np.ndarray
    for_twin: dict[str, Any]


def best_seconds(work: Callable[[], object], setting: Setting) -> float:
    times = []
    for _ in range(setting.rounds + 2):  # one round compiles, and one captures the graphs
        start = time.perf_counter()
        work()
        if setting.device == "cuda":
            import cupy

            cupy.cuda.get_current_stream().synchronize()
        times.append(time.perf_counter() - start)
    return min(times[2:])


def _tensors(path: str) -> dict[str, Any]:
    nnet = load_model(path).nnet
    nnet.set_test_mode(True)
    tensors = get_weights(nnet)
    for name, each in zip(nnet.component_names, nnet.components):
        if each.type_name == "BatchNormComponent":
            tensors |= {f"{name}.scale": each.test_scale, f"{name}.offset": each.test_offset}
    return {name: np.asarray(values, np.float32) for name, values in tensors.items()}


def _layout(job: str, lengths: list[int]) -> dict[str, Any]:
    """The twin's sequences as frame numbers, and where each of our output rows is in its own."""
    starts, counts = np.cumsum([0, *lengths]), [-(-length // _STEP) for length in lengths]
    layout: dict[str, Any] = {"warm_up": _EXTRA // _STEP, "spans": np.zeros((0, 2), int)}

    def frames(number: int, first: int, end: int) -> np.ndarray:
        return starts[number] + np.arange(first, end).clip(0, lengths[number] - 1)

    if job == "xvector":
        spans = np.stack([starts[:-1], starts[1:] - 2 * _XVECTOR_CONTEXT], 1)
        index, rows = np.arange(starts[-1])[:, None], np.arange(len(lengths))
        return layout | {"index": index, "rows": rows, "spans": spans}
    if job == "tdnnf":
        left = _TDNNF_CONTEXT
        parts = [frames(n, -left, _STEP * (count - 1) + left + 1) for n, count in enumerate(counts)]
        firsts = np.cumsum([0, *map(len, parts)]) // _STEP
        rows = np.concatenate([first + np.arange(count) for first, count in zip(firsts, counts)])
        return layout | {"index": np.concatenate(parts)[:, None], "rows": rows}
    left, size = _LSTM_CONTEXT + _STEP * layout["warm_up"], _CHUNK // _STEP
    chunks = [(n, first) for n, count in enumerate(counts) for first in range(0, count, size)]
    ends = -left, _CHUNK - _STEP + _LSTM_CONTEXT + 1
    index = np.stack([frames(n, *(_STEP * first + end for end in ends)) for n, first in chunks], 1)
    places = [np.arange(min(size, counts[n] - first)) * len(chunks) for n, first in chunks]
    rows = np.concatenate([place + number for number, place in enumerate(places)])
    return layout | {"index": index, "rows": rows}


def inference(job: str, setting: Setting) -> Result:
    """Through the Python API, from features on the device to outputs on the device."""
    path = workload.model(job)
    model = nnetkit.load(path, device=setting.device, precision=setting.precision)
    given = features = [each for _, each in nnetkit.TableReader(workload.features(setting.data))]
    if setting.device == "cuda":
        import cupy

        given = list(map(cupy.asarray, features))
    chunks = {"frames_per_chunk": _CHUNK, "extra_left_context": _EXTRA} if job == "lstm" else {}

    def compute() -> list[Any]:
        if job == "xvector":
            return model.embed(given)
        return model(given, frame_subsampling_factor=_STEP, **chunks)

    seconds, output = best_seconds(compute, setting), np.vstack(list(map(to_host, compute())))
    layout, some = _layout(job, list(map(len, features))), len(output) // _ROWS_COMPARED + 1
    layout |= {"rows": layout["rows"][::some], "features": np.concatenate(features)}
    return Result(seconds, output[::some], _tensors(path) | layout)


def training(setting: Setting, optimizer: str) -> Result:
    """One step of cross-entropy training. The output is the score before it, and after it."""
    rng, path = np.random.default_rng(7), training_data.cross_entropy_model()
    span = _CHUNK - _STEP + 2 * _TDNNF_CONTEXT + 1
    features = rng.standard_normal((span, setting.minibatch, 40), np.float32)
    labels = rng.integers(training_data.PDFS, size=(_CHUNK // _STEP, setting.minibatch))

    def example(n: int) -> Example:
        rows = [[(label, 1.0)] for label in labels[:, n]]
        targets = timed_io("output", 0, SparseMatrix.from_rows(training_data.PDFS, rows), _STEP)
        return Example((timed_io("input", -_TDNNF_CONTEXT, features[:, n]), targets))

    minibatch, nnet = merge(list(map(example, range(setting.minibatch)))), load_model(path).nnet
    if optimizer == "adam":  # what the twin does not do
        for each in nnet.components:
            for name in ("orthonormal_constraint", "self_repair_scale", "max_change"):
                if hasattr(each, name):
                    setattr(each, name, 0.0)
    running = RunOptions("yes" if setting.device == "cuda" else "no", setting.precision)
    update = UpdateOptions(optimizer, max_param_change=0 if optimizer == "adam" else 2)
    trainer, scores = Trainer(nnet, FrameObjective(nnet), TrainOptions(update, running)), []
    trainer.set_learning_rate(1e-4)
    with trainer.holding():
        seconds = best_seconds(lambda: scores.append(trainer.step(minibatch)["output"]), setting)
    tensors = _tensors(path) | {"features": features, "labels": labels}
    return Result(seconds, np.array([each.mean for each in scores[:2]]), tensors)


def run(job: str, setting: Setting) -> Result:
    return training(setting, "adam") if job == "training" else inference(job, setting)


def cublas_gflops(setting: Setting, frames: int) -> float:
    """The rate of the calls to cuBLAS in one job of the TDNN-F, with nothing between them."""
    from nnetkit.backends.cuda.blas import Gemm
    from nnetkit.backends.cuda.sections import SectionRunner

    nnet = load_model(workload.model("tdnnf")).nnet
    nnet.set_test_mode(True)
    plan = Planner(nnet, CompileOptions()).plan(chunk_request(nnet, frames, 1, _STEP))
    executable: Any = make_backend(nnet, "cuda", setting.precision).load(plan)
    executable.run(0)
    calls = [step for each in executable.runner(0).steps for step in each if isinstance(step, Gemm)]
    seconds = best_seconds(SectionRunner([calls], executable.arena.workspace).run, setting)
    return sum(map(flops, plan.sections[0].primitives)) / seconds / 1e9


def square_gflops(setting: Setting, size: int) -> float:
    """The rate of cuBLAS on square matrices of float32, which is near the device's peak."""
    import cupy

    from nnetkit.backends.cuda.full_float import full_float_products

    matrix = cupy.asarray(np.random.default_rng(9).standard_normal((size, size), np.float32))
    with full_float_products(cupy):
        return 2 * size**3 / best_seconds(lambda: matrix @ matrix, setting) / 1e9
