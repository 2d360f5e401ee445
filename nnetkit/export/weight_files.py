"""Named weights as .npz or .safetensors. Neither can hold code."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.io.files import input_name, open_input

_ZIP = b"PK"


def encode_weights(weights: Mapping[str, FloatArray], form: str) -> bytes:
    arrays: dict[str, Any] = {k: np.ascontiguousarray(v, np.float32) for k, v in weights.items()}
    if form == "safetensors":
        return bytes(import_extra("safetensors.numpy", "export").save(arrays))
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def read_weights(rxfilename: str) -> dict[str, FloatArray]:
    """The content tells the format."""
    with open_input(rxfilename) as stream:
        data = stream.read()
    name, is_safetensors = input_name(rxfilename), data[8:9] == b"{"
    if not (is_safetensors or data.startswith(_ZIP)):
        raise NnetkitError(f"{name}: expected weights in .npz or .safetensors form")
    load = import_extra("safetensors.numpy", "export").load if is_safetensors else None
    try:
        return dict(load(data) if load else np.load(io.BytesIO(data), allow_pickle=False))
    except Exception as error:  # both libraries raise many kinds
        raise NnetkitError(f"{name}: the weights cannot be read: {error}") from None
