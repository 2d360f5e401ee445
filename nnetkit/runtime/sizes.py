"""Each new size of a batch costs a compilation, so batches are padded to one of a few sizes."""

from __future__ import annotations


def rounded_up(count: int, sizes_per_doubling: int) -> int:
    """With 4 sizes per doubling, the results go ..., 16, 20, 24, 28, 32, 40, 48, ..."""
    next_power_of_two = 1 << max(count, 1).bit_length()
    unit = max(1, next_power_of_two // (2 * sizes_per_doubling))
    return max(1, -(-count // unit)) * unit
