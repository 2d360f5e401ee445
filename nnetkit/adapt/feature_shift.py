"""How far a new microphone or room has moved the features from those that the model knows.

A channel adds a constant to each cepstral coefficient. A large one leaves the model unable even to
align the transcripts, so it is estimated first, without them. The old audio is gone, but batch norm
and nonlinearities store their mean over it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.components.nonlinear import NonlinearComponent
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.nnet.surgery import remove_orphan_components, with_output
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.inference import ChunkOptions, Inference
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.train.members import is_batch_norm

_MOST_UTTERANCES, _MOST_FRAMES, _FRAME_STEP = 64, 16000, 12
_ITERATIONS = 5
_PROBE = 0.1  # for finite differences, in standard deviations of a feature
_DAMPING = 1e-3


def layers_over_features(nnet: Nnet) -> list[int]:
    """The component nodes that the features reach, nearest first. Others see only the i-vector."""
    sources = [nnet.sources_of(index) for index in range(len(nnet.nodes))]
    reached = [nnet.node_index("input")]
    for node in reached:
        reached += [i for i, its in enumerate(sources) if node in its and i not in reached]
    return [index for index in reached if nnet.nodes[index].kind is NodeKind.COMPONENT]


def _first_stored_mean(nnet: Nnet) -> tuple[str, FloatArray] | None:
    """The first node whose mean output in training is known, and that mean."""
    for index in layers_over_features(nnet):
        name, component = nnet.nodes[index].name, nnet.component_at(index)
        if is_batch_norm(component) and component.tensor("count"):
            return name, np.zeros_like(component.tensor("stats_sum"))
        if isinstance(component, NonlinearComponent) and component.value_sum.any():
            return name, component.value_sum / component.count
    return None


class Probe:
    """Gives the values of one node, at enough frames of the audio for a mean."""

    def __init__(self, nnet: Nnet, node_name: str, utterances: Sequence[UtteranceIo]) -> None:
        bottom = with_output(nnet, node_name)
        remove_orphan_components(bottom)
        backend = chosen_backend(bottom, DeviceOptions())
        self._inference = Inference(bottom, backend, ChunkOptions(_FRAME_STEP), CompileOptions())
        chosen = utterances[:: -(-len(utterances) // _MOST_UTTERANCES)]
        self._excerpts = []  # features, with one i-vector
        for utterance in chosen:
            features = utterance.features[: _MOST_FRAMES // len(chosen)]
            ivector = utterance.ivector_at(len(features) // 2)
            self._excerpts.append((features, None if ivector is None else ivector[None]))

    def values(self, shift: FloatArray) -> FloatArray:
        """With `shift` added to the features."""
        shift = shift.astype(np.float32)
        moved = (UtteranceIo("", features + shift, ivector) for features, ivector in self._excerpts)
        return np.concatenate([each.output for each in self._inference.compute(moved)])


def shift_to_old_channel(nnet: Nnet, utterances: Sequence[UtteranceIo]) -> FloatArray:
    """What to add to these features, so that the stored mean is met. Zeros if none is stored."""
    deviations = np.concatenate([each.features[::_FRAME_STEP] for each in utterances]).std(axis=0)
    if not (stored := _first_stored_mean(nnet)):
        return np.zeros_like(deviations)
    node_name, old_mean = stored
    probe = Probe(nnet, node_name, utterances)

    def misfit(shift: FloatArray) -> FloatArray:
        """`shift` is in standard deviations."""
        values = probe.values(shift * deviations).reshape(-1, len(old_mean))
        difference: FloatArray = values.mean(0, np.float64) - old_mean
        return difference

    # Gauss-Newton steps. The damping keeps still the directions that the layer hardly sees.
    directions = np.eye(len(deviations))
    shift = np.zeros(len(deviations))
    current = misfit(shift)
    for _ in range(_ITERATIONS):
        slopes = np.array([misfit(shift + _PROBE * each) - current for each in directions]) / _PROBE
        curvature = slopes @ slopes.T
        curvature += _DAMPING * curvature.diagonal().mean() * directions
        tried = shift - np.linalg.lstsq(curvature, slopes @ current, rcond=None)[0]
        if not np.linalg.norm(remaining := misfit(tried)) < np.linalg.norm(current):
            break
        shift, current = tried, remaining
    return (shift * deviations).astype(np.float32)
