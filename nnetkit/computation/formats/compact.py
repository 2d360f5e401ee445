"""A computation as a few arrays, which is how a binary program holds it.

Kaldi's form has a token for every number, and takes seconds to read for a recurrent network.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.computation.commands import CommandType
from nnetkit.computation.computation import NnetComputation, RowLabels
from nnetkit.computation.formats import fields
from nnetkit.computation.formats.kaldi_computation import (
    read_precomputed_entries,
    write_precomputed_entries,
)
from nnetkit.computation.packed import PackedComputation
from nnetkit.io.tokens import Reader, Writer

_INT32, _INT64, _FLOAT64 = "<i4", "<i8", "<f8"


def _write_array(writer: Writer, values: Any, dtype: str) -> None:
    array = np.ascontiguousarray(values, dtype)
    writer.int(len(array))
    writer.bytes(array.tobytes())


def _read_array(reader: Reader, dtype: str, what: str, *shape: int) -> NDArray[Any]:
    count = reader.count(what)
    return reader.array(dtype, count * int(np.prod(shape)), what).reshape(count, *shape)


def _write_lists(writer: Writer, tag: str, lists: Sequence[IntArray], dtype: str) -> None:
    """Equal lists are stored once: most layers' rows have the same labels."""
    numbers: dict[bytes, int] = {}
    sizes: list[int] = []
    chosen = []
    for each in lists:
        chosen.append(numbers.setdefault(np.asarray(each, dtype).tobytes(), len(sizes)))
        if chosen[-1] == len(sizes):
            sizes.append(len(each))
    writer.token(tag)
    _write_array(writer, chosen, _INT32)
    _write_array(writer, sizes, _INT32)
    writer.int(sum(sizes))
    writer.bytes(b"".join(numbers))


def _read_lists(reader: Reader, tag: str, dtype: str, *shape: int) -> list[IntArray]:
    reader.expect(tag)
    chosen, sizes = _read_array(reader, _INT32, tag), _read_array(reader, _INT32, tag)
    values = _read_array(reader, dtype, tag, *shape)
    known = (chosen >= 0) & (chosen < sizes.size)
    if (sizes < 0).any() or sizes.sum(dtype=np.int64) != len(values) or not known.all():
        raise reader.error(f"the sizes in {tag} do not agree; the file is damaged")
    ends = np.cumsum(sizes).tolist()
    distinct = [values[begin:end] for begin, end in zip([0, *ends], ends)]
    return [distinct[number] for number in chosen.tolist()]


def write_rows(writer: Writer, indexes: Indexes) -> None:
    _write_array(writer, indexes, _INT64)


def read_rows(reader: Reader) -> Indexes:
    return _valid_rows(reader, _read_array(reader, _INT64, "the rows of a request"))


def _valid_rows(reader: Reader, indexes: Indexes) -> Indexes:
    if indexes.min(initial=0) < 0:
        raise reader.error("a row label is out of range; the file is damaged")
    return indexes


def write_compact(writer: Writer, computation: NnetComputation) -> None:
    packed, labels = PackedComputation.of(computation), computation.row_labels
    writer.token("<CompactComputation>")
    for tag, values, dtype in (
        ("<Commands>", packed.commands, _INT32),
        ("<Alphas>", packed.alphas, _FLOAT64),
        ("<Matrices>", packed.matrices, _INT32),
        ("<SubMatrices>", packed.submatrices, _INT32),
        ("<IsDeriv>", [each.is_deriv for each in labels], _INT32),
    ):
        writer.token(tag)
        _write_array(writer, values, dtype)
    _write_lists(writer, "<RowNodes>", [each.nodes for each in labels], _INT32)
    _write_lists(writer, "<RowIndexes>", [each.indexes for each in labels], _INT64)
    write_precomputed_entries(writer, packed.precomputed)
    _write_lists(writer, "<Indexes>", packed.indexes, _INT32)
    _write_lists(writer, "<IndexesMulti>", packed.indexes_multi, _INT32)
    _write_lists(writer, "<IndexesRanges>", packed.indexes_ranges, _INT32)
    fields.write_bool(writer, "<NeedModelDerivative>", packed.need_model_derivative)
    writer.token("</CompactComputation>")


def read_compact(reader: Reader) -> NnetComputation:
    def table(tag: str, dtype: str, *shape: int) -> NDArray[Any]:
        reader.expect(tag)
        return _read_array(reader, dtype, tag, *shape)

    reader.expect("<CompactComputation>")
    commands, alphas = table("<Commands>", _INT32, 8), table("<Alphas>", _FLOAT64)
    if len(alphas) != len(commands):
        raise reader.error("there is not one constant for each command; the file is damaged")
    unknown = (commands[:, 0] < 0) | (commands[:, 0] >= len(CommandType))
    if unknown.any():
        position = unknown.argmax()
        raise reader.error(f"command c{position} has the unknown type {commands[position, 0]}")
    matrices, submatrices = table("<Matrices>", _INT32, 3), table("<SubMatrices>", _INT32, 5)
    is_deriv = (table("<IsDeriv>", _INT32) != 0).tolist()
    nodes = _read_lists(reader, "<RowNodes>", _INT32)
    indexes: list[Any] = _read_lists(reader, "<RowIndexes>", _INT64)
    for distinct in {id(each): each for each in indexes}.values():
        _valid_rows(reader, distinct)
    packed = PackedComputation(
        commands,
        alphas,
        matrices,
        submatrices,
        list(map(RowLabels, is_deriv, nodes, indexes)),
        read_precomputed_entries(reader),
        _read_lists(reader, "<Indexes>", _INT32),
        _read_lists(reader, "<IndexesMulti>", _INT32, 2),
        _read_lists(reader, "<IndexesRanges>", _INT32, 2),
        fields.read_bool(reader, "<NeedModelDerivative>"),
    )
    reader.expect("</CompactComputation>")
    return packed.unpack()
