"""The feature files of HTK and Sphinx."""

from __future__ import annotations

import struct

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tokens import Reader, Writer

# HTK's parameter kinds, and the qualifiers that are added to them
HTK_MFCC, HTK_FBANK, HTK_USER = 6, 7, 9
HTK_ENERGY, HTK_C0 = 0o100, 0o20000

_HTK_HEADER = struct.Struct(">iihH")
_HTK_BASE_KIND, _HTK_COMPRESSED, _HTK_CHECKSUM, _HTK_QUANTIZED = 0o77, 0o2000, 0o10000, 0o40000
_HTK_INTEGER_KINDS = (0, 5, 10)
_HTK_PERIOD = 100_000  # 10 ms; Kaldi writes this whatever the frame shift is
_SPHINX_DIM = 13


def _read_htk(reader: Reader) -> FloatArray:
    reader.binary = True
    rows, _, row_bytes, kind = _HTK_HEADER.unpack(reader.take(_HTK_HEADER.size, "an HTK header"))
    if rows < 0 or row_bytes < 0 or row_bytes % 4 or (rows and not row_bytes):
        raise reader.error("this is not an HTK file of floats")
    if kind & (_HTK_COMPRESSED | _HTK_QUANTIZED) or kind & _HTK_BASE_KIND in _HTK_INTEGER_KINDS:
        raise reader.error("the HTK file is compressed or holds integers; convert it with HCopy")
    values = reader.array(">f4", rows * (row_bytes // 4), "HTK features")
    if kind & _HTK_CHECKSUM:
        reader.take(2, "an HTK checksum")
    return values.reshape(rows, row_bytes // 4).astype(np.float32)


def htk_holder(kind: int = HTK_USER) -> ObjectHolder[FloatArray]:
    """`kind` goes into the header of what is written."""

    def write(writer: Writer, features: FloatArray) -> None:
        if not writer.binary:
            raise NnetkitError("HTK files have no text form; remove the table option 't'")
        rows, cols = features.shape if features.size else (0, 0)
        writer.bytes(_HTK_HEADER.pack(rows, _HTK_PERIOD, 4 * cols, kind))
        writer.bytes(features.astype(">f4").tobytes())

    return ObjectHolder(_read_htk, write, marked=False, has_ranges=True)


def _read_sphinx(reader: Reader) -> FloatArray:
    """The file has its writer's byte order: the one in which the count is plausible."""
    reader.binary = True
    head = reader.take(4, "a Sphinx header")
    counts = [(struct.unpack(order + "I", head)[0], order) for order in "<>"]
    count, order = min(counts, key=lambda each: (each[0] % _SPHINX_DIM, each[0]))
    if count % _SPHINX_DIM:
        raise reader.error(f"this is not a Sphinx file of {_SPHINX_DIM} values for each frame")
    values = reader.array(order + "f4", count, "Sphinx features")
    return values.reshape(-1, _SPHINX_DIM).astype(np.float32)


def _write_sphinx(writer: Writer, features: FloatArray) -> None:
    writer.bytes(struct.pack("<I", features.size) + features.astype("<f4").tobytes())


SPHINX = ObjectHolder(_read_sphinx, _write_sphinx, marked=False, has_ranges=True)
