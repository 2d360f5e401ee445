"""Requests for chunks of a network that has `input`, `output` and perhaps `ivector`."""

from __future__ import annotations

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.compiler.context import network_context
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.nnet.network import Nnet, NodeKind


def check_simple(nnet: Nnet) -> None:
    for name, kind in (("input", NodeKind.INPUT), ("output", NodeKind.OUTPUT)):
        if name not in nnet.names_of(kind):
            found = ", ".join(map(quoted, nnet.names_of(kind))) or "none"
            raise NnetkitError(f"the network needs an {name} node named '{name}', and has {found}")


def frames_request(
    nnet: Nnet, input_times: range, output_times: range, num_sequences: int = 1
) -> ComputationRequest:
    """Rows are frames with n varying fastest. Each sequence has one i-vector, at t=0."""

    def spec(name: str, times: range) -> IoSpecification:
        frames = np.arange(times.start, times.stop, times.step)
        return IoSpecification(name, ix.grid(frames, num_sequences))

    inputs = [spec("input", input_times)]
    if nnet.find_node("ivector") is not None:
        inputs.append(spec("ivector", range(1)))
    return ComputationRequest(inputs, [spec("output", output_times)])


def chunk_request(
    nnet: Nnet,
    num_frames: int,
    num_sequences: int = 1,
    subsampling: int = 1,
    training: bool = False,
    input_derivs: bool = False,
    extra_context: tuple[int, int] = (0, 0),
) -> ComputationRequest:
    """Every `subsampling`-th output of `num_frames` frames from t=0, with the input they need.

    For training, one sequence follows another, as in the minibatches that Kaldi's caches are for.
    """
    left, right = np.add(network_context(nnet), extra_context).tolist()
    outputs = range(0, num_frames, subsampling)
    request = frames_request(nnet, range(-left, outputs[-1] + right + 1), outputs, num_sequences)
    request.need_model_derivative = request.store_component_stats = training
    request.outputs[0].has_deriv = training or input_derivs
    for spec in request.inputs:
        spec.has_deriv = input_derivs
    if training:
        for spec in (*request.inputs, *request.outputs):
            spec.indexes = spec.indexes.reshape(-1, num_sequences).T.ravel()
    return request
