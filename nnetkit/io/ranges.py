"""The inclusive ranges that may end a script line: `feats.ark:17[0:9,3:5]`."""

from __future__ import annotations

import re

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted

# Segment times are rounded, so a range made from them may run this far past the last row.
_ROW_OVERRUN = 3
_SPAN = r"\s*(?:(\d{1,10})\s*:\s*(\d{1,10})|:)\s*"


def split_range(location: str) -> tuple[str, str | None]:
    """The file name, and the text between the brackets after it."""
    if location.endswith("]"):
        name, bracket, text = location[:-1].rpartition("[")
        if bracket and name:
            return name.rstrip(), text
    return location, None


def select_range(values: FloatArray, text: str, key: str) -> FloatArray:
    spans = [re.fullmatch(_SPAN, part) for part in text.split(",")]
    if len(spans) > values.ndim or not all(spans):
        forms = "[first:last]" if values.ndim == 1 else "[0:9], [0:9,2:4] or [:,2:4]"
        raise NnetkitError(f"bad range {quoted(f'[{text}]')}: expected a form such as {forms}")
    units = ("values",) if values.ndim == 1 else ("rows", "columns")
    slices = []
    for span, size, unit in zip(spans, values.shape, units):
        if span is None or span[1] is None:
            slices.append(slice(None))
            continue
        first, last = int(span[1]), int(span[2])
        if first > last:
            raise NnetkitError(f"the range [{text}] ends before it starts")
        if first >= size or last >= size + (0 if unit == "columns" else _ROW_OVERRUN):
            raise NnetkitError(
                f"the range [{text}] {'starts' if first >= size else 'ends'} past the end: there "
                f"are {size} {unit}, and ranges count from 0 and include their last number"
            )
        if last >= size:
            log.warn(f"{key}: the range [{text}] is cut to the {size} {unit} that are there")
        slices.append(slice(first, last + 1))
    return np.array(values[tuple(slices)])
