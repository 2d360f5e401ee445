"""Examples for both objectives, with random labels, and a denominator graph of a usual size."""

from __future__ import annotations

import numpy as np
import timing
import workload

from nnetkit.fst.acceptor import Acceptor
from nnetkit.io.holders import POSTERIOR
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.nnet.config import apply_config
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.train.egs.example import Example, Supervision
from nnetkit.train.egs.formats import CHAIN_EXAMPLE, EXAMPLE

PDFS, CHUNK, MINIBATCH = 2328, 150, 64
_STATES, _ARCS_PER_STATE = 3000, 20
_CONTEXTS = {"tdnnf": (28, 28), "lstm": (9 + 40, 9)}  # the LSTM warms up on 40 frames
_LOG_SOFTMAX = f"""component name=log-softmax type=LogSoftmaxComponent dim={PDFS}
component-node name=log-softmax component=log-softmax input=output.affine
output-node name=output input=log-softmax"""


def cross_entropy_model(network: str = "tdnnf") -> str:
    path = f"{network}_softmax.raw"

    def make() -> None:
        model = load_model(workload.model(network))
        apply_config(model.nnet, _LOG_SOFTMAX, "the output layer", np.random.default_rng(0))
        save_model(model, path, True)

    return workload.once(path, make)


def _single_examples(network: str = "tdnnf") -> str:
    path, (left, right) = f"{network}_single.egs", _CONTEXTS[network]

    def make() -> None:
        rng = np.random.default_rng(5)
        with TableWriter("ark:labels.post", POSTERIOR) as writer:
            for number, frames in enumerate(workload.LENGTHS["training"]):
                labels = rng.integers(PDFS, size=frames // 3).tolist()
                writer.write(f"u{number:05}", [[(label, 1.0)] for label in labels])
        timing.run(
            f"nnet-get-egs --num-pdfs={PDFS} --left-context={left} --right-context={right} "
            f"--num-frames={CHUNK} --frame-subsampling-factor=3 {workload.features('training')} "
            f"ark:labels.post ark:{path}"
        )

    return "ark:" + workload.once(path, make)


def frame_examples(network: str) -> str:
    path = f"{network}_merged.egs"
    command = f"nnet-merge-egs --minibatch-size={MINIBATCH} {_single_examples(network)} ark:{path}"
    return "ark:" + workload.once(path, lambda: timing.run(command))


def _two_paths(labels: list[int]) -> Acceptor:
    """At each frame either the label or the next pdf, as a lattice with some slack has."""
    arcs = [
        (source, 2 * t + 1 + side, (label + side) % PDFS + 1, 3.0)
        for t, label in enumerate(labels)
        for source in ([2 * t - 1, 2 * t] if t else [0])
        for side in (0, 1)
    ]
    finals = np.where(np.arange(2 * len(labels) + 1) > 2 * len(labels) - 2, 0, np.inf)
    return Acceptor.from_arcs(0, finals, *np.array(arcs).T)


def chain_examples() -> str:
    def make() -> None:
        with TableWriter("ark:single.cegs", CHAIN_EXAMPLE) as writer:
            for key, example in TableReader(_single_examples(), EXAMPLE):
                features, output = example.ios
                frames, graph = CHUNK // 3, _two_paths(output.values.labels.tolist())
                weights = np.ones(frames, np.float32)
                shape = 1.0, 1, frames, PDFS, False
                supervision = Supervision("output", output.indexes, *shape, (graph,), weights)
                writer.write(key, Example((features,), (supervision,)))
        timing.run(
            f"nnet-chain-merge-egs --minibatch-size={MINIBATCH} ark:single.cegs ark:merged.cegs"
        )

    return "ark:" + workload.once("merged.cegs", make)


def denominator() -> str:
    def make() -> None:
        rng, phones = np.random.default_rng(6), PDFS // 2
        with open("den.txt", "w") as text:
            for state in range(_STATES):
                loop = 2 * (state % phones) + 2
                print(state, state, loop, loop, 0.7, file=text)
                for target in rng.choice(_STATES, _ARCS_PER_STATE - 1, replace=False):
                    label = 2 * (target % phones) + 1
                    print(state, target, label, label, 3.6, file=text)
                print(state, file=text)
        timing.run(f"{workload.kaldi('fstcompile')} den.txt den.fst")

    return workload.once("den.fst", make)
