"""Kaldi's `<ComputationRequest>`."""

from __future__ import annotations

from collections.abc import Callable

from nnetkit.base.indexes import Indexes
from nnetkit.computation.formats import fields
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.io.index_vectors import read_indexes, write_indexes
from nnetkit.io.tokens import Reader, Writer

RowReader = Callable[[Reader], Indexes]
RowWriter = Callable[[Writer, Indexes], None]

_SIDES = (("<NumInputs>", "<Inputs>"), ("<NumOutputs>", "<Outputs>"))


def read_request(reader: Reader, read_rows: RowReader = read_indexes) -> ComputationRequest:
    reader.expect("<ComputationRequest>")
    inputs, outputs = (
        [_read_specification(reader, read_rows) for _ in fields.read_list_start(reader, *tags)]
        for tags in _SIDES
    )
    need_model_derivative = fields.read_bool(reader, "<NeedModelDerivative>")
    store_stats = fields.read_bool(reader, "<StoreComponentStats>")
    reader.expect("</ComputationRequest>")
    return ComputationRequest(inputs, outputs, need_model_derivative, store_stats)


def _read_specification(reader: Reader, read_rows: RowReader) -> IoSpecification:
    reader.expect("<IoSpecification>")
    name = reader.token()
    fields.read_list_start(reader, "<NumIndexes>", "<Indexes>")
    spec = IoSpecification(name, read_rows(reader), fields.read_bool(reader, "<HasDeriv>"))
    reader.expect("</IoSpecification>")
    return spec


def write_request(
    writer: Writer, request: ComputationRequest, write_rows: RowWriter = write_indexes
) -> None:
    fields.write_line(writer, "<ComputationRequest>")
    for tags, specs in zip(_SIDES, (request.inputs, request.outputs)):
        fields.write_list_start(writer, *tags, len(specs), gap=True)
        for spec in specs:
            fields.write_line(writer, "<IoSpecification>")
            writer.token(spec.name)
            fields.write_list_start(writer, "<NumIndexes>", "<Indexes>", spec.indexes.size)
            write_rows(writer, spec.indexes)
            fields.write_bool(writer, "<HasDeriv>", spec.has_deriv)
            writer.newline()
            fields.write_line(writer, "</IoSpecification>")
        writer.newline()
    fields.write_bool(writer, "<NeedModelDerivative>", request.need_model_derivative)
    fields.write_bool(writer, "<StoreComponentStats>", request.store_component_stats)
    fields.write_line(writer, "</ComputationRequest>")
