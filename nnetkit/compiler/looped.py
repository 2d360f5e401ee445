"""Compiles consecutive chunks of a stream, each reusing what the earlier ones computed."""

from __future__ import annotations

import math
from typing import NamedTuple

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.compiler.context import network_context
from nnetkit.compiler.requests import check_simple, frames_request
from nnetkit.compiler.time_use import time_use
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.network import Nnet

MAX_LOOKAHEAD = 500  # frames that a stream waits for beyond those that the network requires
MAX_CHUNK = 100_000


class StreamLayout(NamedTuple):
    """How a network streams. Frames are counted at the input's rate."""

    chunk: int
    subsampling: int
    left: int  # copies of the first frame that the stream starts with
    right: int  # frames that an output waits for
    required_right: int  # less than `right` where some of the lookahead is optional
    history: float  # how far back an output can reach
    warm_up: int  # chunks after which every optional input is there


def stream_layout(nnet: Nnet, frames: int, subsampling: int, extra_left: int = 0) -> StreamLayout:
    """A chunk is `frames` rounded up to what the subsampling and the network's modulus allow."""
    check_simple(nnet)
    if not (
        1 <= frames <= MAX_CHUNK and 1 <= subsampling <= MAX_CHUNK and 0 <= extra_left <= MAX_CHUNK
    ):
        raise NnetkitError(
            f"the chunk and the subsampling must be from 1 to {MAX_CHUNK}, and the extra context "
            f"from 0 to {MAX_CHUNK}"
        )
    use, (left, right) = time_use(nnet), network_context(nnet)
    refusal = f"the network cannot stream: node {quoted(use.furthest_ahead)} looks to"
    if use.right == math.inf:
        raise NnetkitError(f"{refusal} the end of the utterance")
    if use.right > right + MAX_LOOKAHEAD:
        raise NnetkitError(f"{refusal} frames far ahead")
    if use.right > right and use.left == math.inf:
        raise NnetkitError(f"{refusal} optional frames ahead, in a network with a recurrence")
    unit = math.lcm(subsampling, nnet.modulus)
    chunk, left = -(-frames // unit) * unit, left + extra_left
    warm_up = -(-max(int(use.left_once) - left, 0) // chunk)
    return StreamLayout(
        chunk, subsampling, left, int(max(use.right, right)), right, use.left, warm_up
    )


def chunk_requests(
    nnet: Nnet, layout: StreamLayout, count: int, sequences: int
) -> list[ComputationRequest]:
    """The first takes the context too; each later one takes one chunk of new frames."""
    requests, chunk, start = [], layout.chunk, -layout.left
    for number in range(count):
        end = (number + 1) * chunk + layout.right
        outputs = range(number * chunk, (number + 1) * chunk, layout.subsampling)
        request = frames_request(nnet, range(start, end), outputs, sequences)
        if len(request.inputs) > 1:  # an i-vector at each multiple of the chunk that is new
            first = -(-start // chunk) if number else start // chunk
            request.inputs[1].indexes = ix.grid(range(first * chunk, end, chunk), sequences)
        requests.append(request)
        start = end
    return requests
