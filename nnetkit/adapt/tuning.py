"""Trains the network with LF-MMI, gently enough that it keeps most of what it knows."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from nnetkit.adapt.chunks import CHUNK_LENGTHS, CHUNKS_PER_MINIBATCH, Chunks
from nnetkit.adapt.corpus import Corpus, Take
from nnetkit.adapt.first_layer import first_trained_node, inputs_normalized
from nnetkit.adapt.graphs import UnitBigram, random_walks
from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.model import SpeechModel
from nnetkit.base import log
from nnetkit.fst.reading import load_fst
from nnetkit.nnet.edits import set_learning_rate
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.surgery import remove_orphan_components, with_output
from nnetkit.runtime.backends import chosen_backend
from nnetkit.runtime.inference import Inference
from nnetkit.runtime.planner import CompileOptions
from nnetkit.train.objectives.chain import ChainObjective, ChainOptions
from nnetkit.train.objectives.graph_sums import Denominator
from nnetkit.train.trainer import Trainer, TrainOptions
from nnetkit.train.updates.updaters import UpdateOptions

_USUAL_STEPS, _FEWEST_PASSES, _MOST_PASSES = 300, 10, 60  # a pass covers the audio once
_FIRST_LAYER_FACTOR = 5  # a new voice or channel is best undone where it comes in
_OBJECTIVE = ChainOptions(leaky_hmm_coefficient=0.1, l2_regularize=0.005)
# These three are shares of the run.
_REALIGNMENTS = (0.25, 0.5)
_WARM_UP = 0.1  # the learning rate rises until here, and then falls to zero
_FADING = 0.3  # the features start in the old channel, and the shift to it fades out until here


def usual_steps(takes: Sequence[Take]) -> int:
    frames = sum(len(take.alignment) for take in takes)
    steps_per_pass = frames / (CHUNKS_PER_MINIBATCH * CHUNK_LENGTHS[0])
    steps = np.clip(_USUAL_STEPS, _FEWEST_PASSES * steps_per_pass, _MOST_PASSES * steps_per_pass)
    return int(np.ceil(steps))


def tuned_network(
    model: SpeechModel,
    original: Nnet,
    corpus: Corpus,
    takes: Sequence[Take],
    steps: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> Nnet:
    """`original` is the model's network as its file has it. It is left as it is."""
    # Decoding does not use the cross-entropy branch.
    nnet = with_output(copy.deepcopy(original), "output")
    remove_orphan_components(nnet)
    # Batch norm keeps the statistics of the old data, and dropout is off.
    nnet.set_test_mode(True)
    set_learning_rate(nnet, 1)  # whatever it was left at, only a factor of 0 freezes a layer
    first_node = first_trained_node(nnet)
    with inputs_normalized(nnet, [take.inputs for take in takes], corpus.shift):
        for component in nnet.components:
            is_first = first_node is not None and component is nnet.component_at(first_node)
            _set_pace(component, _FIRST_LAYER_FACTOR if is_first else 1)
        _train(model, nnet, corpus, corpus.with_other_speeds(takes), steps, learning_rate, rng)
    return nnet


def _set_pace(component: Any, factor: float) -> None:
    """Adam's steps have no scale of their own, so they take that of the component's weights."""
    if component.is_trained:
        weights = max(map(component.tensor, component.parameter_names), key=np.size)
        component.learning_rate_factor = factor * float(np.sqrt(np.mean(np.square(weights))))
    if hasattr(component, "orthonormal_constraint"):
        component.orthonormal_constraint = 0  # it would undo a batch norm that was merged in


def _train(
    model: SpeechModel,
    nnet: Nnet,
    corpus: Corpus,
    takes: Sequence[Take],
    steps: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    assert isinstance(model.decoder, GraphDecoder)
    transitions = model.decoder.transitions
    graph = load_fst(str(model.folder.graph()), allow_commands=False)
    walks = random_walks(graph, transitions, rng)
    chunks = Chunks(model, takes, corpus.shift, rng)

    def current_graphs() -> tuple[UnitBigram, Denominator]:
        bigram = UnitBigram(transitions, [take.alignment for take in takes], walks)
        return bigram, Denominator(bigram.denominator())

    bigram, denominator = current_graphs()
    objective = ChainObjective(nnet, denominator, _OBJECTIVE)
    options = TrainOptions(
        UpdateOptions("adam", max_param_change=0),
        l2_regularize_factor=0,
        store_component_stats=False,
    )
    trainer = Trainer(nnet, objective, options)
    stages = sorted({0, steps, *(int(share * steps) for share in _REALIGNMENTS)})
    for first, end in pairwise(stages):
        if first:  # the network has got better, and so will the alignments
            backend = chosen_backend(nnet, model.device)
            inference = Inference(nnet, backend, model.inference.options, CompileOptions())
            corpus.realign(takes, inference, chunks.least_shift * corpus.shift)
            bigram, objective.denominator = current_graphs()
        minibatches = chunks.minibatches(bigram)
        for step in log.progress(range(first, end), "step", end - first):
            done = (step + 0.5) / steps
            trainer.set_learning_rate(learning_rate * np.interp(done, [0, _WARM_UP, 1], [0, 1, 0]))
            chunks.least_shift = max(1 - done / _FADING, 0)
            keys, minibatch = next(minibatches)
            trainer.step(minibatch, " ".join(keys))
        log.info(f"Done {end} of {steps} steps")


def blended(original: Nnet, tuned: Nnet, share: float) -> Nnet:
    """The original network, with its parameters moved this share of the way to the tuned ones."""
    nnet = copy.deepcopy(original)
    by_name = dict(zip(nnet.component_names, nnet.components))
    for name, component in zip(tuned.component_names, tuned.components):
        for tensor in component.parameter_names:
            old = by_name[name].tensor(tensor)
            by_name[name].set_tensor(tensor, old + share * (component.tensor(tensor) - old))
    return nnet
