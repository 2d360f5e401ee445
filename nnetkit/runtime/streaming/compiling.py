"""Builds the looped program of a network."""

from __future__ import annotations

from dataclasses import replace

from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_segments
from nnetkit.compiler.looped import StreamLayout, chunk_requests
from nnetkit.compiler.time_use import with_ivector_period
from nnetkit.computation.program import Program
from nnetkit.nnet.model_file import Model
from nnetkit.optimize.looping import MAX_SEGMENTS, tie_loop


def compile_looped(model: Model, layout: StreamLayout, sequences: int = 1) -> Program:
    """Its matrices and their order do not depend on the number of sequences."""
    nnet = with_ivector_period(model.nnet, layout.chunk)
    count = 5
    while count <= MAX_SEGMENTS:
        requests = chunk_requests(nnet, layout, 2 * layout.warm_up + count, sequences)
        looped = tie_loop(nnet, compile_segments(nnet, requests), layout.warm_up + 1)
        if looped:
            return Program(replace(model, nnet=nnet), requests[0], looped, layout.subsampling)
        count *= 2
    raise NnetkitError(f"the network's chunks do not repeat within {MAX_SEGMENTS}; use longer ones")
