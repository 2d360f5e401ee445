"""Keeps CuPy's own matrix products in full float while nnetkit works.

Natural gradient and the orthonormal constraint multiply with CuPy's `@`. With CUPY_TF32=1, that
rounds its operands to 10 bits, whatever --precision says. CuPy has one such setting for the whole
process, so the first thread to enter saves the user's, and the last to leave puts it back.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_COMPUTE_TYPE_DEFAULT = 1  # CuPy's name for full float

_lock = threading.Lock()
_open_blocks = 0
_users_setting = _COMPUTE_TYPE_DEFAULT


@contextmanager
def full_float_products(cupy: Any) -> Iterator[None]:
    global _open_blocks, _users_setting
    with _lock:
        if not _open_blocks:
            _users_setting = cupy._core.get_compute_type(np.float32)
            cupy._core.set_compute_type(np.float32, _COMPUTE_TYPE_DEFAULT)
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                cupy._core.set_compute_type(np.float32, _users_setting)
