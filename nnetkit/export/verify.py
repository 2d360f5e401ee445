"""Runs an exported model in ONNX Runtime, and compares it with our own output."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.export.rnn_state import RnnState

_LENGTHS = (1, 50, 131)
_TOLERANCE = 1e-3  # relative to the largest output; a wrong graph is far beyond it

Expected = Callable[[FloatArray, "FloatArray | None"], FloatArray]


def stored_states(session: Any) -> list[RnnState]:
    data, states = base64.b64decode(session.get_modelmeta().custom_metadata_map["rnn_states"]), []
    while data:
        states.append(RnnState())
        data = data[states[-1].merge_length_delimited(data) :]
    return states


def run_stream(session: Any, pieces: Sequence[FloatArray], more: dict[str, Any]) -> FloatArray:
    """Drive a streaming export from its metadata alone."""
    metadata, states = session.get_modelmeta().custom_metadata_map, stored_states(session)
    shapes = {each.name: each.shape for each in session.get_inputs()}
    feed = {s.state_array: np.zeros(s.size, "f").reshape(shapes[s.state_array]) for s in states}
    names, outputs = ["output", *(each.back_edge_source_array for each in states)], []
    ending = pieces[-1][-1:].repeat(int(metadata["lookahead"]), axis=0)
    for piece in filter(len, [*pieces, ending]):
        given = {"input": piece, **feed, **more}
        if metadata["nnetkit_format"] == "2":
            given["padding_frames"] = np.full((1, 1), len(ending) if piece is ending else 0, "f")
        output, *sources = session.run(names, given)
        feed = dict(zip(feed, sources))
        outputs.append(output)
    count = -(-sum(map(len, pieces)) // int(metadata["frame_subsampling_factor"]))
    return np.concatenate(outputs)[:count]


def largest_error(data: bytes, expected: Expected) -> float | None:
    """Relative to the largest output, on random frames. None without ONNX Runtime."""
    try:
        import onnxruntime
    except ImportError:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    dims, rng = (
        {each.name: each.shape[1] for each in session.get_inputs()},
        np.random.default_rng(0),
    )
    errors = [0.0]
    for length in _LENGTHS:
        frames = rng.standard_normal((length, dims["input"]), np.float32)
        ivector = (
            rng.standard_normal((1, dims["ivector"]), np.float32) if "ivector" in dims else None
        )
        more = {} if ivector is None else {"ivector": ivector}
        if "rnn_states" in session.get_modelmeta().custom_metadata_map:
            got = run_stream(session, np.split(frames, range(7, length, 7)), more)
        else:
            (got,) = session.run(None, {"input": frames, **more})
        wanted = expected(frames, ivector)
        error = np.inf
        if got.shape == wanted.shape:
            error = np.abs(got - wanted).max(initial=0) / max(np.abs(wanted).max(), 1)
        if not error <= _TOLERANCE:
            raise NnetkitError(
                f"on {length} frames ONNX Runtime differs from nnetkit by {error:.3g}"
            )
        errors.append(float(error))
    return max(errors)
