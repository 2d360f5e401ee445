"""Help in reading, checking and initializing the fields of components."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.nnet.component import Component

T = TypeVar("T")
C = TypeVar("C", bound="Component")

MAX_ELEMENTS = 1 << 28  # in one tensor that a config asks for
MAX_OFFSET = 1 << 20  # in time or height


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


def read_end(reader: Reader, component: C) -> C:
    """Read the component's closing tag."""
    reader.expect(f"</{component.type_name}>")
    return component


def read_tensor(
    reader: Reader, tag: str, *shape: int | None, dtype: Any = np.float32
) -> FloatArray:
    """A vector or matrix of the given shape, where None stands for any size but zero."""
    reader.expect(tag)
    values: FloatArray = reader.matrix(dtype) if len(shape) == 2 else reader.vector(dtype)
    require(reader, values.size, f"{tag} is empty")
    wanted = tuple(size or found for size, found in zip(shape, values.shape))
    if values.shape != wanted:
        found, expected = (" x ".join(map(str, each)) for each in (values.shape, wanted))
        raise reader.error(f"{tag} has {found} values, but the other fields call for {expected}")
    return values


class Double(float):
    """A number that files hold in 64 bits."""


def write_fields(writer: Writer, **fields: Any) -> None:
    """Write `<Name> value` for each keyword, in the form that the value's type implies.

    A tuple is several values after one tag, and None leaves the tag out.
    """
    for name, value in fields.items():
        if value is not None:
            writer.token(f"<{name}>")
            for each in value if isinstance(value, tuple) else (value,):
                _write_value(writer, each)


def _write_value(writer: Writer, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        (writer.matrix if value.ndim == 2 else writer.vector)(value.astype(np.float32, copy=False))
    elif isinstance(value, np.ndarray | list):
        (writer.int_pair_vector if np.ndim(value) == 2 else writer.int_vector)(value)
    elif isinstance(value, bool | np.bool_):
        writer.bool(value)
    elif isinstance(value, int | np.integer):
        writer.int(int(value))
    else:
        (writer.double if isinstance(value, Double) else writer.float)(value)


def write_tagged(writer: Writer, tag: str, **fields: Any) -> None:
    """Write the fields between `<tag>` and `</tag>`."""
    writer.token(f"<{tag}>")
    write_fields(writer, **fields)
    writer.token(f"</{tag}>")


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


def check_size(*shape: int) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        size = " x ".join(map(str, shape))
        raise NnetkitError(f"{size} values are more than the limit of {MAX_ELEMENTS}")


def gaussian(
    rng: np.random.Generator, shape: tuple[int, ...], stddev: float, mean: float = 0.0
) -> FloatArray:
    check_size(*shape)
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


def require_fit(condition: object) -> None:
    """Refuse precomputed indexes that were made for another component or other matrices."""
    if not condition:
        raise NnetkitError("the precomputed indexes do not fit the component and its matrices")
