"""Kaldi's `<ComputationRequest>`."""

from __future__ import annotations

from nnetkit.computation.formats import fields
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.io.index_vectors import read_indexes, write_indexes
from nnetkit.io.tokens import Reader, Writer

_SIDES = (("<NumInputs>", "<Inputs>"), ("<NumOutputs>", "<Outputs>"))


def read_request(reader: Reader) -> ComputationRequest:
    reader.expect("<ComputationRequest>")
    inputs, outputs = (
        [_read_specification(reader) for _ in fields.read_list_start(reader, *tags)]
        for tags in _SIDES
    )
    need_model_derivative = fields.read_bool(reader, "<NeedModelDerivative>")
    store_stats = fields.read_bool(reader, "<StoreComponentStats>")
    reader.expect("</ComputationRequest>")
    return ComputationRequest(inputs, outputs, need_model_derivative, store_stats)


def _read_specification(reader: Reader) -> IoSpecification:
    reader.expect("<IoSpecification>")
    name = reader.token()
    fields.read_list_start(reader, "<NumIndexes>", "<Indexes>")
    spec = IoSpecification(name, read_indexes(reader), fields.read_bool(reader, "<HasDeriv>"))
    reader.expect("</IoSpecification>")
    return spec


def write_request(writer: Writer, request: ComputationRequest) -> None:
    fields.write_line(writer, "<ComputationRequest>")
    for tags, specs in zip(_SIDES, (request.inputs, request.outputs)):
        fields.write_list_start(writer, *tags, len(specs), gap=True)
        for spec in specs:
            fields.write_line(writer, "<IoSpecification>")
            writer.token(spec.name)
            fields.write_list_start(writer, "<NumIndexes>", "<Indexes>", spec.indexes.size)
            write_indexes(writer, spec.indexes)
            fields.write_bool(writer, "<HasDeriv>", spec.has_deriv)
            writer.newline()
            fields.write_line(writer, "</IoSpecification>")
        writer.newline()
    fields.write_bool(writer, "<NeedModelDerivative>", request.need_model_derivative)
    fields.write_bool(writer, "<StoreComponentStats>", request.store_component_stats)
    fields.write_line(writer, "</ComputationRequest>")
