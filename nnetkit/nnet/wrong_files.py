"""Says what a file is when it is given as a model, and is not an nnet3 one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.tokens import BINARY_HEADER, Reader, refuse_converted_line_endings

_GMM = "a GMM model; give the nnet3 model that was trained from its alignments"
_NNET1 = "an nnet1 model, which only Kaldi's nnet-forward runs"
_NNET2 = "an nnet2 model, which only Kaldi's nnet2 programs run"


def starts_as_model(reader: Reader) -> bool:
    return reader.peek_token() in ("<Nnet3>", "<TransitionModel>")


def describe_file(reader: Reader) -> str | None:
    """What a file is whose first token is not an nnet3 model's, if that can be told."""
    from nnetkit.io.identify import HEAD_BYTES, identify

    head = reader.peek(HEAD_BYTES)
    if head.startswith(b"<Nnet>"):
        return _NNET2 if b"<NumComponents>" in head[:32] else _NNET1
    return identify(BINARY_HEADER + head if reader.binary else head)


def not_a_model(reader: Reader) -> NnetkitError:
    what, first = describe_file(reader), reader.peek_token()
    if what is None and (first.startswith("#") or first in ("component", "input-node", "input")):
        what = "a config or other text; nnet-init makes a model from a config or an xconfig"
    found = f"this file is {what}" if what else f"this file starts with {quoted(first, 20)}"
    return NnetkitError(f"{reader.source}: expected an nnet3 model (.raw or .mdl), but {found}")


def check_network_follows(reader: Reader) -> None:
    """All of Kaldi's acoustic models start with a transition model; the rest tells them apart."""
    what = {
        "<DIMENSION>": _GMM,
        "<SGMM>": "an SGMM model",
        "<Nnet>": _NNET2,
        "": "only a transition model, or cut short; nnet-am-init joins one to a network",
    }.get(reader.peek_token())
    if what:
        raise NnetkitError(f"{reader.source}: expected an nnet3 model, but this file is {what}")


@contextmanager
def explaining_damage(reader: Reader) -> Iterator[None]:
    """Add the likely cause to an error in the middle of a model."""
    refuse_converted_line_endings(reader)
    try:
        yield
    except NnetkitError as error:
        is_unexpected_token = "found" in str(error) and "cut short" not in str(error)
        if not is_unexpected_token:
            raise
        if len(rest := reader.peek(64)) < 64 and not re.search(rb"[\s>]", rest):
            error.args = (f"{error}; the file ends here, so it was probably cut short",)
        elif ", byte " in str(error):  # the place in a binary file
            error.args = (
                f"{error}; unless a newer Kaldi wrote it, the file is damaged, as by a conversion "
                "of line endings",
            )
        raise
