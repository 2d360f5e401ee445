"""The one-step readers and writers take only what is whole and plain."""

import struct

import numpy as np
import pytest

from nnetkit.io import _small_values as small
from nnetkit.io.compressed import compress

GRID = np.arange(60, dtype=np.float32).reshape(12, 5)
PACKED = compress(GRID, 2)
INTS = np.array([7, -1, 2**31 - 1], np.int32)
MATRIX = b"FM " + struct.pack("<BiBi", 4, 12, 4, 5) + GRID.tobytes()
VECTOR = b"FV " + struct.pack("<Bi", 4, 5) + GRID[0].tobytes()
INT_VECTOR = b"".join(struct.pack("<Bi", 4, each) for each in (3, *INTS))
COMPRESSED = b"CM " + struct.pack("<ffii", PACKED.low, PACKED.span, 12, 5) + PACKED.data.tobytes()


@pytest.mark.parametrize(
    ("read", "data", "expected"),
    [
        (small.read_key, b"utt-1 \0B", "utt-1"),
        (small.read_matrix, MATRIX, GRID),
        (small.read_matrix, COMPRESSED, PACKED.to_dense()),
        (small.read_vector, VECTOR, GRID[0]),
        (small.read_int_vector, INT_VECTOR, INTS),
    ],
    ids=range(5),
)
def test_only_a_whole_value_is_read(read, data, expected):
    np.testing.assert_equal(read(b"??" + data, 2), (expected, 2 + len(data)))
    for size in range(len(data)):
        assert read(b"??" + data[:size], 2) is None
    assert read(data, -1) is None and read(data, len(data) + 1) is None


@pytest.mark.parametrize("size", [-1, 0, 2**31 - 1])
def test_strange_sizes_are_left_to_python(size):
    one, padding = struct.pack("<Bi", 4, size), bytes(100)
    assert small.read_matrix(b"FM " + one + one + padding, 0) is None
    assert small.read_matrix(b"CM " + struct.pack("<ffii", 0, 1, size, size) + padding, 0) is None
    assert small.read_vector(b"FV " + one + padding, 0) is None
    assert small.read_int_vector(one + padding, 0) is None


def test_an_alignment_with_a_wrong_size_byte_is_left_to_python():
    assert small.read_int_vector(INT_VECTOR[:-5] + b"\10" + INT_VECTOR[-4:], 0) is None


def test_only_plain_keys_are_written():
    assert small.key_as_bytes("utt-1") == b"utt-1 "
    for other in ("", "a b", "a\x7f", "é", "k" * 5000, b"k", 1):
        assert small.key_as_bytes(other) is None


def test_only_plain_arrays_are_written():
    assert small.floats_as_bytes(GRID, 2) == MATRIX
    assert small.floats_as_bytes(GRID[0], 1) == VECTOR
    assert small.int_vector_as_bytes(INTS) == INT_VECTOR
    for other in (GRID.T, GRID[::2], GRID[:0], GRID[0], GRID.astype(">f4"), PACKED, [[1.0]]):
        assert small.floats_as_bytes(other, 2) is None
    for other in (INTS[::-1], INTS.astype(np.int64), INTS[None]):
        assert small.int_vector_as_bytes(other) is None
