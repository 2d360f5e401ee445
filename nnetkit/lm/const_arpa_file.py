"""Reads and writes G.carpa. Kaldi has no text form of it."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.errors import NnetkitError
from nnetkit.base.mapping import mapped_file
from nnetkit.io.files import input_name, open_input
from nnetkit.io.identify import HEAD_BYTES, identify
from nnetkit.io.tokens import Reader, write_object
from nnetkit.lm.const_arpa import NO_UNK, ConstArpa
from nnetkit.lm.ngrams import MAX_ORDER

_WHAT = "the language model"
_INT64 = struct.Struct("<bq")  # as with all of Kaldi's integers, its size comes first


def write_const_arpa(wxfilename: str, model: ConstArpa) -> None:
    with write_object(wxfilename, binary=True) as writer:
        writer.token("<ConstArpaLm>", "<LmInfo>")
        for number in (model.bos, model.eos, model.unk, model.order):
            writer.int(number)
        writer.token("</LmInfo>", "<LmStates>")
        writer.bytes(_INT64.pack(8, len(model.nodes)))
        writer.bytes(model.nodes.view(np.uint8).data)
        writer.token("</LmStates>")
        for name, table in (("LmUnigram", model.unigram_nodes), ("LmOverflow", model.far_nodes)):
            writer.token(f"<{name}>")
            writer.int(len(table))
            writer.bytes(table.view(np.uint8).data)
            writer.token(f"</{name}>")
        writer.token("</ConstArpaLm>")


def read_const_arpa(rxfilename: str, allow_commands: bool = True) -> ConstArpa:
    """A regular file is mapped, and only what is looked up in it is ever read."""
    with open_input(rxfilename, allow_commands) as stream:
        reader = Reader(stream, True, input_name(rxfilename))
        reader.mapping = mapped_file(stream)
        head = reader.peek(HEAD_BYTES)
        reader.header()
        if head.startswith(b"\0B<ConstArpaLm>"):
            model = _read(reader)
        elif head.startswith(b"\0B\4"):
            model = _read_old_form(reader)
        else:
            is_arpa = b"\\data\\" in head
            what = "an ARPA file (see arpa-to-const-arpa)" if is_arpa else identify(head)
            raise NnetkitError(
                f"{reader.source}: expected a const-arpa language model, "
                f"but this file is {what or 'something else'}"
            )
    _check_header(model)
    return model


def _read(reader: Reader) -> ConstArpa:
    reader.expect("<ConstArpaLm>", "<LmInfo>")
    bos, eos, unk, order = (reader.int() for _ in range(4))
    reader.expect("</LmInfo>", "<LmStates>")
    size, count = _INT64.unpack(reader.take(_INT64.size, _WHAT))
    if size != 8:
        raise reader.error(f"the size of {_WHAT} is damaged")
    nodes = reader.array(np.int32, count, _WHAT)
    reader.expect("</LmStates>", "<LmUnigram>")
    unigram_nodes = reader.array(np.int64, reader.count(_WHAT), _WHAT)
    reader.expect("</LmUnigram>", "<LmOverflow>")
    far_nodes = reader.array(np.int64, reader.count(_WHAT), _WHAT)
    reader.expect("</LmOverflow>", "</ConstArpaLm>")
    return ConstArpa(bos, eos, unk, order, nodes, unigram_nodes, far_nodes, reader.source)


def _read_old_form(reader: Reader) -> ConstArpa:
    """Kaldi's first form of the file has no tokens, and a size before every single value."""

    def values(dtype: str) -> NDArray[Any]:
        items = reader.array([("size", "i1"), ("value", dtype)], reader.count(_WHAT), _WHAT)
        if (items["size"] != np.dtype(dtype).itemsize).any():
            raise reader.error(f"{_WHAT} is damaged, or this is another kind of file")
        return np.ascontiguousarray(items["value"])

    bos, eos, unk, order = (reader.int() for _ in range(4))
    nodes, unigram_nodes, far_nodes = values("<i4"), values("<i8"), values("<i8")
    return ConstArpa(bos, eos, unk, order, nodes, unigram_nodes, far_nodes, reader.source)


def _check_header(model: ConstArpa) -> None:
    if not 1 <= model.order <= MAX_ORDER:
        raise NnetkitError(f"{model.source} is damaged: it claims the order {model.order}")
    special = [model.bos, model.eos] + ([] if model.unk == NO_UNK else [model.unk])
    for word in special:
        if not 0 < word < len(model.unigram_nodes):
            raise NnetkitError(
                f"{model.source} is damaged: its <s>, </s> or unknown word is {word}, "
                f"but its words end at {len(model.unigram_nodes) - 1}"
            )
