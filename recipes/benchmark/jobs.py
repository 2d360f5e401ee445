"""The benchmark's jobs. Each side is a command, and the first side is ours."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx_graphs
import timing
import workload
from workload import kaldi

PYTHON = shlex.quote(sys.executable)
CHAIN = "--frame-subsampling-factor=3"


class Job(NamedTuple):
    """In a command, {features}, {ivectors} and {out} stand for tables.

    Sides whose label is in `unlike` compute something else, so their output is not compared.
    """

    sides: dict[str, str]
    data: str = "speech"
    gflop: float = 0
    tolerance: float = 1e-3
    unlike: tuple[str, ...] = ()
    kind: str = "matrix"  # of the output; "model" is a trained network in the file {out}
    untrained: str = ""  # the model that such a job starts from
    afterwards: str = ""  # a command that prints more figures
    avx2: bool = False  # whether `gflop` is set against the peak of AVX2, and not the core's own
    dims: tuple[int, int] = 40, 100  # of the features and the i-vectors


JOBS: dict[str, Callable[[], Job]] = {}


def job(make: Callable[[], Job]) -> Callable[[], Job]:
    JOBS[make.__name__.replace("_", "-")] = make
    return make


def _script(name: str) -> str:
    return f"{PYTHON} {shlex.quote(str(Path(__file__).with_name(name)))}"


def _onnx_runtime(path: str) -> str:
    return f"{_script('onnx_peer.py')} {path} {{features}} {{out}}"


def _ours(network: str, options: str = CHAIN) -> str:
    return f"nnet-compute {options} {workload.model(network)} {{features}} {{out}}"


def _kaldi(network: str, options: str, tool: str = "nnet3-compute") -> str:
    return f"{kaldi(tool)} --use-gpu=no {options} {workload.model(network)} {{features}} {{out}}"


def _chunk_sizes(network: str, options: str = CHAIN, sizes: str = "150 300 600") -> dict[str, str]:
    return {
        f"Kaldi, chunks of {size}": _kaldi(network, f"{options} --frames-per-chunk={size}")
        for size in sizes.split()
    }


@job
def tdnnf() -> Job:
    """The TDNN-F on ten minutes of speech"""
    sides = {"nnetkit": _ours("tdnnf"), **_chunk_sizes("tdnnf", sizes="51 150 300 600 1500")}
    sides["nnetkit, without pairs"] = f"NNETKIT_PAIR_ROWS=off {_ours('tdnnf')}"
    sides["ONNX Runtime, exported"] = _onnx_runtime(onnx_graphs.exported())
    sides["ONNX Runtime, Conv"] = _onnx_runtime(onnx_graphs.convolutional())
    return Job(sides, gflop=workload.needed_gflop("tdnnf", "speech", 3))


@job
def intel() -> Job:
    """The TDNN-F beside Intel's libraries: Kaldi on MKL, and OpenVINO"""
    sides = {"nnetkit": _ours("tdnnf")}
    for label, command in _chunk_sizes("tdnnf", sizes="300 600").items():
        on_mkl = command.replace(os.environ["KALDI_BIN"], os.environ["KALDI_MKL_BIN"], 1)
        sides[label.replace("Kaldi", "MKL")] = on_mkl
    graphs = {"exported": onnx_graphs.exported(), "Conv": onnx_graphs.convolutional()}
    for label, path in graphs.items():
        sides[f"OpenVINO, {label}"] = f"{_script('openvino_peer.py')} {path} {{features}} {{out}}"
    return Job(sides, gflop=workload.needed_gflop("tdnnf", "speech", 3))


def _with_ivectors(chunk: int) -> Job:
    options = f"{CHAIN} --online-ivectors={{ivectors}} --online-ivector-period=10"
    ours = _ours("tdnnf_ivector", f"{options} --frames-per-chunk={chunk}")
    sides = {"nnetkit": ours, **_chunk_sizes("tdnnf_ivector", options, str(chunk))}
    return Job(sides, gflop=workload.needed_gflop("tdnnf_ivector", "speech", 3))


@job
def ivectors_default() -> Job:
    """With online i-vectors and LDA, where the chunk size changes the output: 50 frames"""
    return _with_ivectors(50)


@job
def ivectors_300() -> Job:
    """The same in chunks of 300"""
    return _with_ivectors(300)


@job
def lstm() -> Job:
    """The LSTM, in chunks of 150 with 40 frames to warm up"""
    options = f"{CHAIN} --frames-per-chunk=150 --extra-left-context=40"
    batch = {
        f"Kaldi, batches of {size}": _kaldi(
            "lstm", f"{options} --minibatch-size={size}", "nnet3-compute-batch"
        )
        for size in (64, 128)
    }
    sides = {"nnetkit": _ours("lstm", options), "Kaldi": _kaldi("lstm", options), **batch}
    # nnet3-compute-batch overlaps its chunks differently, which changes a recurrence's output.
    return Job(sides, gflop=workload.needed_gflop("lstm", "speech", 3), unlike=tuple(batch))


@job
def xvector() -> Job:
    """The x-vector network"""
    arguments = f"{workload.model('xvector')} {{features}} {{out}}"
    sides = {
        "nnetkit": f"nnet-xvector-compute {arguments}",
        "Kaldi": f"{kaldi('nnet3-xvector-compute')} {arguments}",
    }
    return Job(sides, kind="vector")


@job
def cnn() -> Job:
    """The CNN-TDNN"""
    return Job({"nnetkit": _ours("cnn_tdnn"), **_chunk_sizes("cnn_tdnn", sizes="150 300")})


@job
def attention() -> Job:
    """The TDNN with attention"""
    return Job({"nnetkit": _ours("attention"), **_chunk_sizes("attention", sizes="300 600")})


@job
def short() -> Job:
    """The TDNN-F on 3,000 utterances of half a second"""
    return Job({"nnetkit": _ours("tdnnf"), "Kaldi": _kaldi("tdnnf", CHAIN)}, "short")


@job
def avx2() -> Job:
    """The TDNN-F with both sides held to AVX2"""
    peers = {k: f"OPENBLAS_CORETYPE=Haswell {v}" for k, v in _chunk_sizes("tdnnf").items()}
    sides = {"nnetkit": f"NNETKIT_ISA=avx2 {_ours('tdnnf')}", **peers}
    return Job(sides, gflop=workload.needed_gflop("tdnnf", "speech", 3), avx2=True)


def _at_precision(precision: str, tolerance: float) -> Job:
    ours = _ours("tdnnf", f"{CHAIN} --precision={precision}")
    return Job({"nnetkit": ours, **_chunk_sizes("tdnnf", sizes="300")}, tolerance=tolerance)


@job
def int8() -> Job:
    """The TDNN-F with --precision=int8"""
    made = _at_precision("int8", 0.1)
    made.sides["ONNX Runtime, int8"] = _onnx_runtime(onnx_graphs.quantized())
    return made._replace(tolerance=0.15)


@job
def bf16() -> Job:
    """The TDNN-F with --precision=bf16"""
    return _at_precision("bf16", 0.05)


def _on_two_threads(data: str) -> Job:
    two = _ours("tdnnf", f"{CHAIN} --num-threads=2")
    return Job({"nnetkit": two, "nnetkit, one thread": _ours("tdnnf")}, data, tolerance=0)


@job
def threads() -> Job:
    """Two threads on ten minutes of speech, and two processes on five each"""
    half = _ours("tdnnf").replace("{features}", workload.features("five_minutes"))
    made = _on_two_threads("speech")
    made.sides["two processes"] = f"sh -c '{half} & {half} && wait $!'"
    return made._replace(unlike=("two processes",))


@job
def threads_long() -> Job:
    """Two threads on one recording of ten minutes"""
    return _on_two_threads("long")


@job
def threads_short() -> Job:
    """Two threads on 3,000 short utterances"""
    return _on_two_threads("short")


def _ten_times(small: str, large: str) -> Job:
    larger = _ours("tdnnf").replace("{features}", workload.features(large))
    return Job({"nnetkit": _ours("tdnnf"), "ten times": larger}, small, unlike=("ten times",))


@job
def growth_many() -> Job:
    """The TDNN-F on 6 utterances of ten seconds, and on 60"""
    return _ten_times("few", "many")


@job
def growth_long() -> Job:
    """The TDNN-F on one recording of a minute, and one of ten"""
    return _ten_times("minute", "long")


@job
def stream() -> Job:
    """One stream of the TDNN-F in chunks of 21 frames"""
    options, model = f"{CHAIN} --frames-per-chunk=21", workload.acoustic_model()
    decoder = f"{kaldi('nnet3-latgen-faster-looped')} {options} --determinize-lattice=false"
    arguments = f"{options} {model} {{features}} {{out}}"
    live = "nnet-stream --share-steps=false"  # as if each chunk came only after the last was done
    sides = {
        "nnetkit": f"nnet-stream {arguments}",
        "nnetkit, chunk by chunk": f"{live} {arguments}",
        "the same in bf16": f"{live} --precision=bf16 {arguments}",
        "Kaldi, looped decoder": f"{decoder} {model} loop.fst {{features}} {{out}}",
        "nnetkit, offline": _ours("tdnnf"),
    }
    rates = f"{_script('stream_rates.py')} {model} {workload.features('speech')}"
    return Job(sides, unlike=("the same in bf16", "Kaldi, looped decoder"), afterwards=rates)


@job
def passes() -> Job:
    """The TDNN-F without the optimizer, and then a table of five jobs with each pass off"""
    plain = _ours("tdnnf", f"{CHAIN} --optimization.optimize=false")
    sides = {"nnetkit": _ours("tdnnf"), "nnetkit, no passes": plain}
    return Job(sides, "minute", afterwards=_script("passes.py"))


@job
def latency() -> Job:
    """One utterance of three seconds, with no plan cache"""
    sides = {
        "nnetkit": f"NNETKIT_CACHE=off {_ours('tdnnf')}",
        **_chunk_sizes("tdnnf", sizes="51 300"),
        "import numpy": f"{PYTHON} -c 'import numpy'",
    }
    return Job(sides, "one", unlike=("import numpy",))


@job
def start_up() -> Job:
    """A table tool on one small matrix"""
    sides = {
        "nnetkit": "copy-feats {features} {out}",
        "import numpy": f"{PYTHON} -c 'import numpy'",
    }
    return Job(sides, "one", unlike=("import numpy",))


@job
def mfcc() -> Job:
    """MFCCs of an hour of audio"""
    arguments = f"--dither=0 {workload.audio()} {{out}}"
    tool = "compute-mfcc-feats"
    return Job({"nnetkit": f"{tool} {arguments}", "Kaldi": f"{kaldi(tool)} {arguments}"})


@job
def compressed() -> Job:
    """Copying ten hours of compressed features"""
    source = workload.features("speech")
    timing.run(f"copy-feats --compress=true {source} ark,scp:compressed.ark,compressed.scp")
    with open("compressed.scp") as lines, open("repeated.scp", "w") as repeated:
        entries = list(lines)
        repeated.writelines(f"{copy}-{entry}" for copy in range(60) for entry in entries)
    arguments = "scp:repeated.scp {out}"
    return Job(
        {"nnetkit": f"copy-feats {arguments}", "Kaldi": f"{kaldi('copy-feats')} {arguments}"}
    )
