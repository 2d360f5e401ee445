"""Jobs that train, each on 6 minibatches of 64 chunks of 150 frames."""

from __future__ import annotations

from typing import NamedTuple

import timing
import training_data
import workload
from jobs import Job, job


class Training(NamedTuple):
    tool: str  # its name after nnet- or nnet3-
    model: str
    examples: str
    denominator: str = ""

    def command(self, program: str) -> str:
        inputs = f"{self.model} {self.denominator} {self.examples}{{check}}"
        return f"{program} --use-gpu=no {inputs} {{out}}"


def _cross_entropy(network: str) -> Training:
    model = training_data.cross_entropy_model(network)
    return Training("train", model, training_data.frame_examples(network))


def _chain() -> Training:
    examples, denominator = training_data.chain_examples(), training_data.denominator()
    return Training("chain-train", workload.model("tdnnf"), examples, denominator)


def _job(training: Training, programs: dict[str, str], tolerance: float) -> Job:
    """Only a single update is compared, as Kaldi applies its constraints at other random steps."""
    subset = training.tool.replace("train", "subset-egs")
    timing.run(f"nnet-{subset} --n=1 {training.examples} {training.examples}.check")
    sides = {label: training.command(program) for label, program in programs.items()}
    return Job(sides, kind="model", tolerance=tolerance, untrained=training.model)


def _beside_kaldi(training: Training) -> Job:
    kaldi = workload.kaldi(f"nnet3-{training.tool}")
    return _job(training, {"nnetkit": f"nnet-{training.tool}", "Kaldi": kaldi}, 0.05)


def _on_two_threads(training: Training) -> Job:
    ours = f"nnet-{training.tool}"
    return _job(training, {"nnetkit": f"{ours} --num-threads=2", "nnetkit, one thread": ours}, 0)


@job
def train() -> Job:
    """Cross-entropy training of the TDNN-F: 6 minibatches of 64 x 150 frames"""
    return _beside_kaldi(_cross_entropy("tdnnf"))


@job
def chain_train() -> Job:
    """The same with LF-MMI, and a denominator of 3,000 states and 60,000 arcs"""
    return _beside_kaldi(_chain())


@job
def lstm_train() -> Job:
    """Cross-entropy training of the LSTM, with 40 more frames to warm up"""
    return _beside_kaldi(_cross_entropy("lstm"))


@job
def threads_train() -> Job:
    """Two threads on the job train"""
    return _on_two_threads(_cross_entropy("tdnnf"))


@job
def threads_chain_train() -> Job:
    """Two threads on the job chain-train"""
    return _on_two_threads(_chain())


@job
def threads_lstm_train() -> Job:
    """Two threads on the job lstm-train"""
    return _on_two_threads(_cross_entropy("lstm"))
