"""Tensor arrays: numbered slots that hold concrete values or variables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.seq2seq.decoders.array_steps import ArrayInBlock, Slots
from nnetkit.seq2seq.decoders.block import StepIndex, open_block
from nnetkit.seq2seq.errors import ArrayIndexError, SequenceError, VariableTypeError
from nnetkit.seq2seq.variables import Variable

_DTYPES = ("float32", "float64", "int32", "int64", "bool")


def _dtype(given: DTypeLike) -> np.dtype[Any]:
    try:
        if given is not None and np.dtype(given).name in _DTYPES:
            return np.dtype(given)
    except (TypeError, ValueError):
        pass
    raise VariableTypeError(f"the dtype {given} is not one of {', '.join(_DTYPES)}")


class TensorArray:
    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = _dtype(dtype)
        self.slots = Slots()
        self._made_in = open_block.get()
        self._use: ArrayInBlock | None = None

    def __repr__(self) -> str:
        return f"<tensor array of {self.dtype}, with {len(self.slots.items)} slots filled>"

    def at(self, index: int | StepIndex) -> Slots | ArrayInBlock:
        """An array from outside a block lasts through its steps. One made inside is new in each."""
        block = open_block.get()
        if isinstance(index, StepIndex) and index.block is not block:
            raise ArrayIndexError("a step_index works only inside its own decoder's block")
        if block is None:
            return self.slots
        if self._use is None or self._use.block is not block:
            self._use = ArrayInBlock(self.slots, block, lasting=block is not self._made_in)
        return self._use


def _index(i: Any) -> Any:
    if isinstance(i, StepIndex):
        return i
    array = np.asarray(None if isinstance(i, Variable) else i)
    if array.dtype.kind not in "iu":
        raise VariableTypeError(f"an index is a concrete integer or a step_index, not {i!r}")
    if array.shape not in ((), (1,)):
        raise ArrayIndexError(f"an index has the shape [1], not {list(array.shape)}")
    if array.item() < 0:
        raise ArrayIndexError(f"an index cannot be negative, but it is {array.item()}")
    return array.item()


def _checked(array: Any) -> TensorArray:
    if not isinstance(array, TensorArray):
        raise VariableTypeError(f"expected a tensor array, but got {type(array).__name__}")
    return array


def fill_constant(shape: Sequence[int], dtype: DTypeLike, value: Any) -> NDArray[Any]:
    sizes = np.asarray(shape)
    if sizes.size and (sizes.dtype.kind not in "iu" or sizes.ndim > 1 or sizes.min() < 0):
        raise SequenceError(f"a shape is a list of whole numbers from 0 up, not {shape!r}")
    return np.full(sizes.astype(int), value, _dtype(dtype))


def create_array(dtype: DTypeLike, initialized_list: Iterable[Any] | None = None) -> TensorArray:
    array = TensorArray(dtype)
    for number, x in enumerate(() if initialized_list is None else initialized_list):
        array_write(x, number, array)
    return array


def array_write(x: Any, i: Any, array: TensorArray | None = None) -> TensorArray:
    """Put a copy of `x` in slot `i`. The array grows to hold it, with empty slots in between."""
    index, item = _index(i), x if isinstance(x, Variable) else np.asarray(x)
    array = TensorArray(item.dtype) if array is None else _checked(array)
    if not np.can_cast(item.dtype, array.dtype, "same_kind"):
        raise VariableTypeError(f"an array of {array.dtype} cannot hold values of {item.dtype}")
    array.at(index).write(index, item if isinstance(item, Variable) else item.astype(array.dtype))
    return array


def array_read(array: TensorArray, i: Any) -> Any:
    """A copy of slot `i`. An empty slot, or one past the end, is an error."""
    array, index = _checked(array), _index(i)
    return array.at(index).read(index)


def array_length(array: TensorArray) -> Any:
    """int64 of shape [1]. After writes at a step_index it is a variable, as samples differ."""
    return _checked(array).at(0).length()
