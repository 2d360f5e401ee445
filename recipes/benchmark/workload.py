"""Makes the benchmark's models and inputs, each when it is first asked for."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timing

import nnetkit
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.io.tokens import write_object
from nnetkit.io.wav import Wave, wav_bytes
from nnetkit.lowering.lower import lower
from nnetkit.nnet.loading import load_model, load_model_or_config, save_model
from nnetkit.nnet.weights import get_weights, set_weights
from nnetkit.plan.flops import flops

CONF = Path(__file__).resolve().parents[2] / "conf"
IVECTOR_PERIOD = 10


def speech_lengths(frames: int) -> list[int]:
    """At least so many frames, in utterances of 2 to 15 seconds."""
    rng, lengths = np.random.default_rng(0), [0]
    while sum(lengths) < frames:
        lengths.append(int(rng.integers(200, 1500)))
    return lengths[1:]


LENGTHS = {
    "speech": speech_lengths(60_000),
    "five_minutes": speech_lengths(30_000),
    "two_minutes": speech_lengths(12_000),
    "check": [120, 333, 407],
    "short": [50] * 3000,
    "one": [300],
    "long": [60_000],
    "minute": [6_000],
    "few": [1000] * 6,
    "many": [1000] * 60,
    "training": [1200] * 48,
}


def kaldi(tool: str) -> str:
    return shlex.quote(os.path.join(os.environ["KALDI_BIN"], tool))


def once(path: str, make: Callable[[], object]) -> str:
    if not os.path.exists(path):
        make()
    return path


def features(name: str, dim: int = 40) -> str:
    """Random frames, since the values do not affect the speed."""
    path = f"{name}.{dim}.ark"

    def make() -> None:
        rng = np.random.default_rng(1)
        with nnetkit.TableWriter(path) as writer:
            for number, frames in enumerate(LENGTHS[name]):
                writer.write(f"u{number:05}", rng.standard_normal((frames, dim), np.float32))

    return "ark:" + once(path, make)


def online_ivectors(name: str, dim: int = 100) -> str:
    path = f"{name}.{dim}.ivectors"

    def make() -> None:
        rng = np.random.default_rng(2)
        with nnetkit.TableWriter(path) as writer:
            for number, frames in enumerate(LENGTHS[name]):
                rows = math.ceil(frames / IVECTOR_PERIOD)
                writer.write(f"u{number:05}", rng.standard_normal((rows, dim), np.float32))

    return "ark:" + once(path, make)


def audio() -> str:
    """An hour of noise at 16 kHz, as six minutes that are listed ten times."""

    def make() -> None:
        rng = np.random.default_rng(3)
        for number in range(36):
            noise = Wave(3277 * rng.standard_normal((1, 160_000)), 16_000)
            Path(f"noise{number}.wav").write_bytes(wav_bytes(noise))
        Path("wav.scp").write_text("".join(f"u{n:03} noise{n % 36}.wav\n" for n in range(360)))

    return "scp:" + once("wav.scp", make)


def model(name: str) -> str:
    """A fresh model has a zero output layer and no batch norm statistics, so both are drawn."""

    def make() -> None:
        rng = np.random.default_rng(4)
        with write_object("lda.mat", True) as writer:
            writer.matrix(rng.standard_normal((220, 221), np.float32) / 15)
        made = load_model_or_config(str(CONF / f"{name}.xconfig"))
        for key, values in get_weights(made.nnet).items():
            if values.ndim == 2 and not values.any():
                set_weights(made.nnet, {key: rng.normal(0, values.shape[1] ** -0.5, values.shape)})
        for component in made.nnet.components:
            if component.type_name == "BatchNormComponent":
                mean = rng.uniform(0, 0.8, component.output_dim)[: component.block_dim]
                component.count, component.stats_sum = 1.0, mean
                component.stats_sumsq = mean**2 + rng.uniform(1, 2, mean.size)
        save_model(made, f"{name}.raw", True)

    return once(f"{name}.raw", make)


def acoustic_model() -> str:
    """The TDNN-F with one phone for each pdf, beside a graph of one state, for Kaldi's decoders."""

    def make() -> None:
        Path("topology").write_text(
            f"<Topology> <TopologyEntry> <ForPhones> {' '.join(map(str, range(1, 2329)))} "
            "</ForPhones> <State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> "
            "<State> 1 </State> </TopologyEntry> </Topology>"
        )
        Path("loop.txt").write_text("0 0 1 0\n0\n")
        timing.run(f"{kaldi('fstcompile')} loop.txt loop.fst")
        timing.run(f"{kaldi('gmm-init-mono')} topology 1 phones.mdl tree")
        timing.run(f"{kaldi('nnet3-am-init')} phones.mdl {model('tdnnf')} tdnnf.mdl")

    return once("tdnnf.mdl", make)


def needed_gflop(name: str, data: str, subsampling: int) -> float:
    return gflop_of_file(model(name), data, subsampling)


def gflop_of_file(path: str, data: str, subsampling: int) -> float:
    """The products that the outputs need, with each utterance as one chunk."""
    nnet = load_model(path).nnet
    nnet.set_test_mode(True)

    def count(outputs: int) -> int:
        request = chunk_request(nnet, outputs * subsampling, 1, subsampling)
        plan = lower(nnet, compile_computation(nnet, request))
        return sum(map(flops, plan.sections[0].primitives))

    at_20, each = count(20), (count(40) - count(20)) / 20
    return sum(at_20 + each * (math.ceil(n / subsampling) - 20) for n in LENGTHS[data]) / 1e9
