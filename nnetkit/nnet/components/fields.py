"""Help in reading, checking and initializing the fields of components."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer

T = TypeVar("T")

MAX_ELEMENTS = 1 << 28  # in one tensor that a config asks for


def read_field(reader: Reader, tag: str, read: Callable[[], T]) -> T:
    """The value after `tag`: read_field(reader, "<Dim>", reader.int)."""
    reader.expect(tag)
    return read()


def read_optional(reader: Reader, tag: str, read: Callable[[], T], default: T) -> T:
    return read() if reader.accept(tag) else default


def read_dim(reader: Reader, tag: str, default: int | None = None) -> int:
    """A size after `tag`, which may be absent if there is a default."""
    if default is not None and reader.peek_token() != tag:
        return default
    dim = read_field(reader, tag, reader.int)
    require(reader, 1 <= dim <= MAX_DIM, f"{tag} is {dim}, but must be from 1 to {MAX_DIM}")
    return dim


def write_fields(writer: Writer, **fields: bool | int | float | FloatArray) -> None:
    """Write `<Name> value` for each keyword, in the form that the value's type implies."""
    for name, value in fields.items():
        writer.token(f"<{name}>")
        if isinstance(value, np.ndarray):
            write_array = writer.matrix if value.ndim == 2 else writer.vector
            write_array(value.astype(np.float32, copy=False))
        elif isinstance(value, bool | np.bool_):
            writer.bool(bool(value))
        elif isinstance(value, int | np.integer):
            writer.int(int(value))
        else:
            writer.float(value)


def require(source: Reader | ConfigLine, condition: object, problem: str) -> None:
    """Refuse values that do not fit together. A reader adds the place."""
    if not condition:
        raise NnetkitError(problem) if isinstance(source, ConfigLine) else source.error(problem)


def require_multiple(source: Reader | ConfigLine, **two_sizes: int) -> None:
    """require_multiple(line, dim=10, block_dim=5)"""
    whole, part = two_sizes.values()
    if part <= 0 or whole % part:
        first, second = (f"{name.replace('_', '-')} {size}" for name, size in two_sizes.items())
        require(source, False, f"{first} is not a multiple of {second}")


def gaussian(
    rng: np.random.Generator, shape: tuple[int, ...], stddev: float, mean: float = 0.0
) -> FloatArray:
    if math.prod(shape) > MAX_ELEMENTS:
        size = " x ".join(map(str, shape))
        raise NnetkitError(f"{size} parameters are more than the limit of {MAX_ELEMENTS}")
    values = rng.standard_normal(shape, np.float32)
    values *= stddev
    values += mean
    return values


def tensor_from_file(line: ConfigLine, key: str, ndim: int) -> FloatArray:
    """The vector or matrix in the file that the option names."""
    from nnetkit.io.tokens import read_object

    with read_object(line.string(key)) as reader:
        values: FloatArray = reader.matrix() if ndim == 2 else reader.vector()
    if not values.size or not np.isfinite(values).all():
        raise line.bad_value(key, "a file that holds numbers, all of them finite")
    return values


def check_stated_dim(line: ConfigLine, key: str, actual: int) -> None:
    """Check a size that the line may state although a file decides it."""
    if line.int(key, actual) != actual:
        raise line.bad_value(key, f"{actual}, to match the file")
