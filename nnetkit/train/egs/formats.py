"""Reads and writes plain and chain examples: the holders EXAMPLE and CHAIN_EXAMPLE."""

from __future__ import annotations

import io
from functools import lru_cache, partial

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.indexes import Indexes
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.index_vectors import read_indexes, write_indexes
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer
from nnetkit.train.egs import _parts
from nnetkit.train.egs.example import SHAPES_REMEMBERED, Example, NnetIo, Supervision
from nnetkit.train.egs.values import read_values, write_values

_PLAIN, _CHAIN = "<Nnet3Eg>", "<Nnet3ChainEg>"
_INDEX_HEAD_BYTES = 11  # the tag and the count

# An archive repeats a few lists of indexes, so these are known by their bytes.
_known_indexes: dict[bytes, tuple[bytes, Indexes]] = {}


@lru_cache(SHAPES_REMEMBERED)
def _encoded_indexes(packed: bytes, binary: bool) -> bytes:
    stream = io.BytesIO()
    write_indexes(Writer(stream, binary), np.frombuffer(packed, np.int64))
    return stream.getvalue()


@lru_cache(SHAPES_REMEMBERED)
def _decoded_indexes(data: bytes) -> Indexes | None:
    """None if they are not fit for an example; the slow way then says why."""
    try:
        indexes = read_indexes(Reader(io.BytesIO(data), True, ""))
    except NnetkitError:
        return None
    indexes.flags.writeable = False
    return indexes if indexes.size and not ix.is_blank(indexes).any() else None


_quick_io = partial(_parts.read_io, _decoded_indexes)
_quick_plain = partial(_parts.read_plain_example, _decoded_indexes)


def _read_indexes(reader: Reader) -> Indexes:
    if not reader.binary:
        return read_indexes(reader)
    head = reader.peek(_INDEX_HEAD_BYTES)
    if head in _known_indexes:
        data, indexes = _known_indexes[head]
        if reader.peek(len(data)) == data:
            reader.skip(len(data))
            return indexes
    indexes = read_indexes(reader)
    indexes.flags.writeable = False
    if len(_known_indexes) >= SHAPES_REMEMBERED:
        _known_indexes.clear()
    _known_indexes[head] = _encoded_indexes(indexes.tobytes(), True), indexes
    return indexes


def _read_head(reader: Reader, tag: str) -> tuple[str, Indexes]:
    reader.expect(tag)
    name, indexes = reader.token(), _read_indexes(reader)
    if not indexes.size or ix.is_blank(indexes).any():
        raise reader.error(f"{quoted(name)} has no rows, or rows without a time")
    return name, indexes


def _write_head(writer: Writer, tag: str, part: NnetIo | Supervision) -> None:
    writer.bytes(_encoded_head(tag, part.name, part.indexes.tobytes(), writer.binary))


@lru_cache(SHAPES_REMEMBERED)
def _encoded_head(tag: str, name: str, packed_indexes: bytes, binary: bool) -> bytes:
    stream = io.BytesIO()
    Writer(stream, binary).token(tag, name)
    return stream.getvalue() + _encoded_indexes(packed_indexes, binary)


def _read_io(reader: Reader) -> NnetIo:
    if reader.binary and (part := reader.parsed(_quick_io)):
        return part
    name, indexes = _read_head(reader, "<NnetIo>")
    values = read_values(reader)
    if values.shape[0] != len(indexes):
        raise reader.error(f"{quoted(name)} has {len(indexes)} indexes but {values.shape[0]} rows")
    reader.expect("</NnetIo>")
    return NnetIo(name, indexes, values)


def _write_io(writer: Writer, part: NnetIo) -> None:
    _write_head(writer, "<NnetIo>", part)
    write_values(writer, part.values)
    writer.bytes(b"</NnetIo> ")


def _read_size(reader: Reader, tag: str) -> int:
    reader.expect(tag)
    size = reader.int()
    if size < 1:
        raise reader.error(f"{tag} is {size}, but must be positive")
    return size


def _read_deriv_weights(reader: Reader) -> FloatArray:
    if reader.accept("<DW2>"):
        return reader.vector()
    if not reader.accept("<DW>"):
        return np.zeros(0, np.float32)
    if not reader.binary:
        return reader.vector()
    what = "derivative weights"  # older files have one byte for each
    count = int.from_bytes(reader.take(5, what)[1:], "little")
    return reader.array(np.uint8, count, what) * np.float32(1 / 255)


def _read_supervision(reader: Reader) -> Supervision:
    from nnetkit.fst.acceptor import EPSILON
    from nnetkit.fst.acceptor_file import read_acceptor

    name, indexes = _read_head(reader, "<NnetChainSup>")
    reader.expect("<Supervision>", "<Weight>")
    weight = reader.float()
    sequences, frames, pdfs = (
        _read_size(reader, tag) for tag in ("<NumSequences>", "<FramesPerSeq>", "<LabelDim>")
    )
    if len(indexes) != sequences * frames or not np.array_equal(
        indexes, ix.grid(ix.t_of(indexes[::sequences]), sequences)
    ):
        raise reader.error(f"the rows of {quoted(name)} are not {frames} x {sequences} frames")
    end_to_end = reader.accept("<End2End>") and reader.bool()
    if end_to_end:
        reader.expect("<Fsts>")
    graphs = tuple(read_acceptor(reader) for _ in range(sequences if end_to_end else 1))
    if end_to_end:
        reader.expect("</Fsts>")
    if not all(graph.has_labels_within(EPSILON, pdfs) for graph in graphs):
        raise reader.error(f"a graph of {quoted(name)} has a label that is not from 0 to {pdfs}")
    alignment = tuple(reader.int_vector().tolist()) if reader.accept("<AlignmentPdfs>") else ()
    reader.expect("</Supervision>")
    weights = _read_deriv_weights(reader)
    if weights.size not in (0, len(indexes)):
        raise reader.error(f"{quoted(name)} has {len(indexes)} rows but {weights.size} weights")
    reader.expect("</NnetChainSup>")
    return Supervision(
        name, indexes, weight, sequences, frames, pdfs, end_to_end, graphs, weights, alignment
    )


def _write_supervision(writer: Writer, part: Supervision) -> None:
    from nnetkit.fst.acceptor_file import write_acceptor

    _write_head(writer, "<NnetChainSup>", part)
    writer.token("<Supervision>", "<Weight>")
    writer.float(part.weight)
    for tag, size in (
        ("<NumSequences>", part.num_sequences),
        ("<FramesPerSeq>", part.num_frames),
        ("<LabelDim>", part.num_pdfs),
    ):
        writer.token(tag)
        writer.int(size)
    writer.token("<End2End>")
    writer.bool(part.end_to_end)
    if part.end_to_end:
        writer.token("<Fsts>")
    for graph in part.graphs:
        write_acceptor(writer, graph)
    if part.end_to_end:
        writer.token("</Fsts>")
    if part.alignment:
        writer.token("<AlignmentPdfs>")
        writer.int_vector(part.alignment)
    writer.token("</Supervision>", "<DW2>")
    writer.vector(part.deriv_weights)
    writer.token("</NnetChainSup>")


def _expect_kind(reader: Reader, tag: str) -> None:
    found = reader.peek_token()
    if found == _CHAIN != tag:
        raise reader.error("these are chain examples; use the nnet-chain- tools")
    if found == _PLAIN != tag:
        raise reader.error("these are not chain examples; use the tool without 'chain' in its name")
    if not reader.accept(tag):
        raise unexpected(reader, "an example")


def _read_plain(reader: Reader) -> Example:
    if reader.binary and (example := reader.parsed(_quick_plain)):
        return example
    _expect_kind(reader, _PLAIN)
    ios = tuple(_read_io(reader) for _ in range(_read_size(reader, "<NumIo>")))
    reader.expect("</Nnet3Eg>")
    return Example(ios)


def _write_plain(writer: Writer, example: Example) -> None:
    writer.bytes(b"<Nnet3Eg> <NumIo> ")
    writer.int(len(example.ios))
    for part in example.ios:
        _write_io(writer, part)
    writer.bytes(b"</Nnet3Eg> ")


def _read_chain(reader: Reader) -> Example:
    _expect_kind(reader, _CHAIN)
    ios = tuple(_read_io(reader) for _ in range(_read_size(reader, "<NumInputs>")))
    outputs = tuple(_read_supervision(reader) for _ in range(_read_size(reader, "<NumOutputs>")))
    reader.expect("</Nnet3ChainEg>")
    return Example(ios, outputs)


def _write_chain(writer: Writer, example: Example) -> None:
    writer.token(_CHAIN)
    for tag, parts in (("<NumInputs>", example.ios), ("<NumOutputs>", example.supervisions)):
        writer.token(tag)
        writer.int(len(parts))
        writer.newline()
        for part in parts:
            if isinstance(part, NnetIo):
                _write_io(writer, part)
            else:
                _write_supervision(writer, part)
            writer.newline()
    writer.token("</Nnet3ChainEg>")


EXAMPLE = ObjectHolder(_read_plain, _write_plain, awaited=False)
CHAIN_EXAMPLE = ObjectHolder(_read_chain, _write_chain, awaited=False)
