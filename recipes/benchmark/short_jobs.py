"""Times jobs that start-up and the cost of each utterance decide, beside Kaldi's in KALDI_BIN.

short_jobs.py words MODEL AUDIO    audio to words, on a folder of short WAV files. MODEL is a chain
                                   model: final.mdl, HCLG.fst, words.txt and mfcc.conf
short_jobs.py train tiny|tdnnf     steps/nnet3/train_raw_dnn.py from KALDI_ROOT, with its examples,
                                   diagnostics and combination, through `nnetkit shims --all`
"""

from __future__ import annotations

import argparse
import compileall
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import timing

import nnetkit

_FRAMES, _CLASSES = 300, 5  # of each utterance; a frame's label is the largest of its first values
_TINY = f"""input name=input dim=40
relu-batchnorm-layer name=tdnn1 dim=32 input=Append(-1,0,1)
relu-batchnorm-layer name=tdnn2 dim=32 input=Append(-1,0,1)
output-layer name=output dim={_CLASSES}
"""
_TDNNF = (Path(nnetkit.__file__).parent / "conf" / "tdnnf.xconfig").read_text()


class Training(NamedTuple):
    xconfig: str
    outputs: int
    utterances: int
    options: str


_TRAININGS = {
    # 10 iterations, and 15 jobs of 17 minibatches: about 200 processes.
    "tiny": Training(
        _TINY,
        _CLASSES,
        120,
        "--egs.frames-per-eg=8 --trainer.samples-per-iter=2400 --egs.opts='--nj 2 "
        "--num-utts-subset 5' --trainer.optimization.num-jobs-final=2",
    ),
    # 2 iterations, each a job of 16 minibatches.
    "tdnnf": Training(
        _TDNNF.replace("include-log-softmax=false", ""),
        2328,
        15,
        "--egs.frames-per-eg=1 --trainer.samples-per-iter=2400 --egs.opts='--nj 2 "
        "--num-utts-subset 1' --trainer.optimization.num-jobs-final=1",
    ),
}
_TRAIN = (
    "steps/nnet3/train_raw_dnn.py --cmd=run.pl --use-gpu=no --feat-dir=data --dir=exp --nj=2 "
    "--use-dense-targets=false --targets-scp=labels.scp --trainer.num-epochs=1 "
    "--trainer.optimization.minibatch-size=128 --trainer.optimization.num-jobs-initial=1 "
    "--trainer.optimization.initial-effective-lrate=0.002 "
    "--trainer.optimization.final-effective-lrate=0.001"
)


def in_shell(line: str, programs: str) -> timing.Cost:
    """With the folder `programs` first on the PATH."""
    path = f"{programs}:{os.getcwd()}/helpers:{os.getcwd()}/utils:{os.environ['PATH']}"
    return timing.run(shlex.join([f"PATH={path}", "bash", "-eo", "pipefail", "-c", line]))


def compare(sides: dict[str, Callable[[], timing.Cost]], rounds: int) -> None:
    """The first side is Kaldi."""
    costs: dict[str, list[timing.Cost]] = {label: [] for label in sides}
    for _ in range(rounds):
        for label, run in sides.items():
            costs[label].append(run())
    medians = {label: [*map(median, zip(*each))] for label, each in costs.items()}
    kaldis_wall, kaldis_cpu, _ = next(iter(medians.values()))
    print(f"{timing.cpu_name()}; median of {rounds}")
    print(f"{'':<34}{'CPU s':>8}{'speed-up':>10}{'wall s':>8}{'speed-up':>10}")
    for label, (wall, cpu, _) in medians.items():
        print(f"{label:<34}{cpu:8.2f}{kaldis_cpu / cpu:10.2f}{wall:8.2f}{kaldis_wall / wall:10.2f}")


def words(model: Path, audio: Path, rounds: int) -> None:
    Path("model").symlink_to(model)
    Path("wav.scp").write_text("".join(f"{x.stem} {x}\n" for x in sorted(audio.glob("*.wav"))))
    piped = (
        "compute-mfcc-feats --config=model/mfcc.conf scp:wav.scp ark:- | "
        "nnet3-compute --frame-subsampling-factor=3 model/final.mdl ark:- ark:- | "
        "latgen-faster-mapped --acoustic-scale=1 --beam=15 model/final.mdl model/HCLG.fst ark:- "
        "ark:/dev/null ark,t:-"
    )
    ours = os.path.abspath("shims")
    lines = {
        "Kaldi's three tools": (piped, os.environ["KALDI_BIN"]),
        "our three tools": (piped, ours),
        "nnet-transcribe, one thread": (_transcribe("--num-threads=1"), ours),
        "nnet-transcribe": (_transcribe(""), ours),
    }
    word_of = dict(line.split()[::-1] for line in (model / "words.txt").read_text().splitlines())
    expected = None
    for label, (line, programs) in lines.items():
        in_shell(f"{line} >words", programs)
        rows = [row.split() for row in Path("words").read_text().splitlines()]
        if line == piped:
            rows = [[key, *(word_of[each] for each in numbers)] for key, *numbers in rows]
        expected = expected or rows
        differing = sum(ours != kaldis for ours, kaldis in zip(rows, expected, strict=True))
        print(f"{label}: {differing} of {len(rows)} transcripts differ from Kaldi's")
    sides = {
        label: lambda line=line, programs=programs: in_shell(f"{line} >/dev/null", programs)
        for label, (line, programs) in lines.items()
    }
    compare(sides, rounds)


def _transcribe(options: str) -> str:
    return f"nnet-transcribe --beam=15 {options} model scp:wav.scp"


def _prepare_recipe(training: Training) -> None:
    for name in ("steps", "utils"):
        Path(name).symlink_to(Path(os.environ["KALDI_ROOT"], "egs/wsj/s5", name))
    for name in ("data", "helpers", "configs"):
        os.mkdir(name)
    # The scripts ask for `python`, and sleep to let a network's file system catch up.
    python = f'exec {shlex.quote(sys.executable)} "$@"'
    for name, body in (("python", python), ("python3", python), ("sleep", "")):
        Path("helpers", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("helpers", name).chmod(0o755)
    rng = np.random.default_rng(0)
    with (
        nnetkit.TableWriter("ark,scp:feats.ark,data/feats.scp") as features,
        nnetkit.TableWriter("ark,scp:labels.ark,labels.scp", "int-vector") as labels,
        open("data/utt2spk", "w") as speakers,
    ):
        for key in (f"u{number:03}" for number in range(training.utterances)):
            frames = rng.standard_normal((_FRAMES, 40), np.float32)
            features.write(key, frames)
            labels.write(key, frames[:, :_CLASSES].argmax(axis=1))
            print(key, key, file=speakers)
    Path("path.sh").write_text("export LC_ALL=C\n")
    Path("network.xconfig").write_text(training.xconfig)
    in_shell(
        "cp data/utt2spk data/spk2utt; "
        "compute-cmvn-stats scp:data/feats.scp ark,scp:cmvn.ark,data/cmvn.scp; "
        "steps/nnet3/xconfig_to_configs.py --xconfig-file network.xconfig --config-dir configs; "
        f"echo num_targets={training.outputs} >>configs/vars",
        os.environ["KALDI_BIN"],
    )


def train(training: Training, rounds: int) -> None:
    _prepare_recipe(training)

    def run(label: str, programs: str) -> timing.Cost:
        shutil.rmtree("exp", ignore_errors=True)
        shutil.copytree("configs", "exp/configs")
        cost = in_shell(f"{_TRAIN} {training.options}", programs)
        log = Path("exp/log/compute_prob_valid.final.log").read_text()
        (score,) = re.findall(r"log-likelihood for 'output' is (\S+)", log)
        print(f"{label} reached a log-likelihood of {score} on held-out frames", flush=True)
        return cost

    sides = {
        "Kaldi": lambda: run("Kaldi", os.environ["KALDI_BIN"]),
        "nnetkit": lambda: run("nnetkit", os.path.abspath("shims")),
    }
    compare(sides, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many counts")
    jobs = parser.add_subparsers(dest="job", required=True)
    folders = jobs.add_parser("words")
    for name in ("model", "audio"):
        folders.add_argument(name, type=lambda path: Path(path).resolve())
    jobs.add_parser("train").add_argument("network", choices=_TRAININGS)
    options = parser.parse_args()
    for variable in ["KALDI_BIN", "KALDI_ROOT"] if options.job == "train" else ["KALDI_BIN"]:
        if not os.path.isdir(os.environ.get(variable, "")):
            parser.error(f"{variable} must name a folder")
        os.environ[variable] = os.path.abspath(os.environ[variable])
    compileall.compile_dir(Path(nnetkit.__file__).parent, quiet=2)  # as pip does for a wheel
    for variable in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["NNETKIT_CACHE"] = os.path.abspath("plans")
        timing.run("nnetkit shims --all shims")
        if options.job == "words":
            words(options.model, options.audio, options.rounds)
        else:
            train(_TRAININGS[options.network], options.rounds)


if __name__ == "__main__":
    main()
