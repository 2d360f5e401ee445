"""Files as memory, for weights that are read once and then kept in another form."""

from __future__ import annotations

import mmap
from typing import Any, BinaryIO

import numpy as np


def mapped_file(stream: BinaryIO) -> mmap.mmap | None:
    """None unless the stream stands at the start of a regular file."""
    try:
        return None if stream.tell() else mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None


def release_pages(values: Any) -> None:
    """If the array is a view of a mapped file, give that memory back. It stays readable."""
    while isinstance(values, np.ndarray | memoryview):
        values = values.base if isinstance(values, np.ndarray) else values.obj
    if isinstance(values, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        values.madvise(mmap.MADV_DONTNEED)
