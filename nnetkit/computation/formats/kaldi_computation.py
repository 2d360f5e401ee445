"""Kaldi's `<NnetComputation>`, version 5. What is read has not been checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from nnetkit.base.errors import quoted
from nnetkit.computation.commands import KALDI_NAMES, Command, CommandType
from nnetkit.computation.computation import (
    Matrix,
    NnetComputation,
    PrecomputedEntry,
    RowLabels,
    SubMatrix,
)
from nnetkit.computation.formats import fields
from nnetkit.computation.formats.kaldi_labels import read_labels, write_labels
from nnetkit.io.index_vectors import read_indexes, write_indexes
from nnetkit.io.tokens import Reader, Writer
from nnetkit.nnet.components.registry import read_precomputed

T = TypeVar("T")

VERSION = 5

_NUM_ARGUMENTS = 7
_SUBMATRIX_TAGS = ("<MatrixIndex>", "<RowOffset>", "<NumRows>", "<ColOffset>", "<NumCols>")
_PRECOMPUTED_TAGS = ("<NumComponentPrecomputedIndexes>", "<PrecomputedIndexesInfo>")


def read_computation(reader: Reader) -> NnetComputation:
    reader.expect("<NnetComputation>")
    version = reader.int() if reader.accept("<Version>") else 1
    if version != VERSION:
        raise reader.error(
            f"the computation has version {version}, and only {VERSION} can be read; "
            "compile it again"
        )

    def items(name: str) -> range:
        return fields.read_list_start(reader, f"<Num{name}>", f"<{name}>")

    computation = NnetComputation(
        [_read_matrix(reader) for _ in items("Matrices")],
        [_read_row_labels(reader) for _ in items("MatrixDebugInfo")],
        [_read_submatrix(reader) for _ in items("SubMatrices")],
        read_precomputed_entries(reader),
        [reader.int_vector() for _ in items("Indexes")],
        [reader.int_pair_vector() for _ in items("IndexesMulti")],
        [reader.int_pair_vector() for _ in items("IndexesRanges")],
        [_read_command(reader) for _ in items("Commands")],
        fields.read_bool(reader, "<NeedModelDerivative>"),
    )
    reader.expect("</NnetComputation>")
    return computation


def write_computation(writer: Writer, computation: NnetComputation) -> None:
    writer.token("<NnetComputation>")
    fields.write_int(writer, "<Version>", VERSION)

    def write_list(name: str, items: Sequence[T], write_item: Callable[[Writer, T], None]) -> None:
        fields.write_list_start(writer, f"<Num{name}>", f"<{name}>", len(items))
        for item in items:
            write_item(writer, item)
        writer.newline()

    write_list("Matrices", computation.matrices, _write_matrix)
    write_list("MatrixDebugInfo", computation.row_labels, _write_row_labels)
    write_list("SubMatrices", computation.submatrices, _write_submatrix)
    write_precomputed_entries(writer, computation.precomputed)
    write_list("Indexes", computation.indexes, Writer.int_vector)
    write_list("IndexesMulti", computation.indexes_multi, Writer.int_pair_vector)
    write_list("IndexesRanges", computation.indexes_ranges, Writer.int_pair_vector)
    write_list("Commands", computation.commands, _write_command)
    fields.write_bool(writer, "<NeedModelDerivative>", computation.need_model_derivative)
    fields.write_line(writer, "</NnetComputation>")


def _read_matrix(reader: Reader) -> Matrix:
    reader.expect("<MatrixInfo>")
    rows, cols = fields.read_int(reader, "<NumRows>"), fields.read_int(reader, "<NumCols>")
    matrix = Matrix(rows, cols, reader.accept("<StrideEqualNumCols>"))
    reader.expect("</MatrixInfo>")
    return matrix


def _write_matrix(writer: Writer, matrix: Matrix) -> None:
    fields.write_line(writer, "<MatrixInfo>")
    fields.write_int(writer, "<NumRows>", matrix.rows)
    fields.write_int(writer, "<NumCols>", matrix.cols)
    if matrix.contiguous:
        writer.token("<StrideEqualNumCols>")
    writer.newline()
    fields.write_line(writer, "</MatrixInfo>")


def _read_row_labels(reader: Reader) -> RowLabels:
    reader.expect("<MatrixDebugInfo>")
    is_deriv = fields.read_bool(reader, "<IsDeriv>")
    reader.expect("<Cindexes>")
    labels = RowLabels(is_deriv, *read_labels(reader))
    reader.expect("</MatrixDebugInfo>")
    return labels


def _write_row_labels(writer: Writer, labels: RowLabels) -> None:
    fields.write_line(writer, "<MatrixDebugInfo>")
    fields.write_bool(writer, "<IsDeriv>", labels.is_deriv)
    writer.newline()
    writer.token("<Cindexes>")
    write_labels(writer, labels.nodes, labels.indexes)
    writer.newline()
    fields.write_line(writer, "</MatrixDebugInfo>")


def _read_submatrix(reader: Reader) -> SubMatrix:
    reader.expect("<SubMatrixInfo>")
    part = SubMatrix._make([fields.read_int(reader, tag) for tag in _SUBMATRIX_TAGS])
    reader.expect("</SubMatrixInfo>")
    return part


def _write_submatrix(writer: Writer, part: SubMatrix) -> None:
    fields.write_line(writer, "<SubMatrixInfo>")
    for tag, value in zip(_SUBMATRIX_TAGS, part):
        fields.write_int(writer, tag, value)
    writer.newline()
    fields.write_line(writer, "</SubMatrixInfo>")


def read_precomputed_entries(reader: Reader) -> list[PrecomputedEntry]:
    return [PrecomputedEntry(None)] + [
        PrecomputedEntry(read_precomputed(reader), read_indexes(reader), read_indexes(reader))
        for _ in fields.read_list_start(reader, *_PRECOMPUTED_TAGS)[1:]
    ]


def write_precomputed_entries(writer: Writer, entries: list[PrecomputedEntry]) -> None:
    fields.write_list_start(writer, *_PRECOMPUTED_TAGS, len(entries))
    for data, inputs, outputs, _ in entries:
        if data is not None:
            data.write(writer)
            write_indexes(writer, inputs)
            write_indexes(writer, outputs)
    writer.newline()


def _read_command(reader: Reader) -> Command:
    reader.expect("<Cmd>")
    if reader.binary:
        kind, alpha, arguments = reader.int(), reader.float(), reader.int_vector().tolist()
        if not 0 <= kind < len(KALDI_NAMES) or len(arguments) > _NUM_ARGUMENTS:
            raise reader.error(f"no command has type {kind} and {len(arguments)} arguments")
    else:
        name = reader.token()
        if name not in KALDI_NAMES:
            raise reader.error(f"unknown command {quoted(name)}")
        reader.expect("<Alpha>")
        kind, alpha = KALDI_NAMES.index(name), reader.float()
        reader.expect("<Args>")
        arguments = [reader.int() for _ in range(_NUM_ARGUMENTS)]
    reader.expect("</Cmd>")
    padding = [-1] * (_NUM_ARGUMENTS - len(arguments))
    return Command._make([CommandType(kind), *arguments, *padding, alpha])


def _write_command(writer: Writer, command: Command) -> None:
    writer.token("<Cmd>")
    arguments = list(command[1 : 1 + _NUM_ARGUMENTS])
    if writer.binary:
        while arguments and arguments[-1] == -1:
            arguments.pop()
        writer.int(command.type)
        writer.float(command.alpha)
        writer.int_vector(arguments)
    else:
        writer.bytes(KALDI_NAMES[command.type].encode() + b"\n")
        writer.token("<Alpha>")
        writer.float(command.alpha)
        writer.token("<Args>", *(f"{argument:d}" for argument in map(int, arguments)))
    writer.token("</Cmd>")
