"""How many frames around an output a network needs."""

from __future__ import annotations

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.computability import MAX_CONTEXT, Computability
from nnetkit.nnet.network import Nnet

MAX_MODULUS = 1_000
_WINDOWS = (640, 640 * 16)  # Kaldi's, which are 40 times a power of two


def network_context(nnet: Nnet) -> tuple[int, int]:
    """The frames of `input` that `output` needs on its left and on its right."""
    modulus = nnet.modulus
    if modulus > MAX_MODULUS:
        raise NnetkitError(f"the network's modulus is {modulus}; the limit is {MAX_MODULUS}")
    output, ivector = nnet.node_index("output"), nnet.find_node("ivector")
    shifts = np.arange(modulus)  # each shift in time is tried as a sequence of its own
    for window in _WINDOWS:
        frames = ix.pack(shifts, np.arange(window)[:, None] + shifts)
        inputs = {nnet.node_index("input"): ix.unique(frames)}
        if ivector is not None:
            times = np.arange(-modulus, window)[:, None] + shifts
            inputs[ivector] = ix.unique(ix.pack(shifts, times))
        computable = Computability(nnet, inputs).node(output, frames).reshape(window, modulus)
        if computable.any(axis=0).all():
            # The context is what is lost at each end of the first run of computable frames.
            first = computable.argmax(axis=0)
            gaps = ~computable & (np.arange(window)[:, None] > first)
            end = np.where(gaps.any(axis=0), gaps.argmax(axis=0), window)
            return int(first.max()), int(window - end.min())
    raise NnetkitError(
        f"the output cannot be computed from {MAX_CONTEXT} frames of input, which is the limit; "
        "is an offset too large, or does a recurrence lack IfDefined?"
    )
