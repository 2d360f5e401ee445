"""Models from and to Kaldi-style file names: a path, `-`, a pipe or `file:offset`."""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.base.mapping import mapped_file
from nnetkit.base.stock import own_or_stock
from nnetkit.io.files import input_name, open_input
from nnetkit.io.text import decode_text
from nnetkit.io.tokens import Reader, read_object, write_object
from nnetkit.nnet.config import apply_config, random_generator
from nnetkit.nnet.model_file import StoredModel, read_model, write_model
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.validation import warn_of_orphans

MAX_CONFIG_BYTES = 1 << 24
_USUAL_CONFIG_BYTES = 1 << 16  # a read allocates all that it asks for


def load_model(rxfilename: str, allow_commands: bool = True) -> StoredModel:
    """A .raw or .mdl model, in text or binary."""
    with read_object(rxfilename, allow_commands) as reader:
        return read_model(reader)


def load_model_to_run(rxfilename: str) -> StoredModel:
    """Large weights are read-only views of the file, which spares a copy and its memory."""
    with open_input(rxfilename) as stream:
        reader = Reader(stream, False, input_name(rxfilename))
        reader.mapping = mapped_file(stream)
        reader.header()
        return read_model(reader)


def load_model_or_config(
    rxfilename: str, seed: int = 0, allow_commands: bool = True
) -> StoredModel:
    """A model, or a new one from a config or an xconfig."""
    rxfilename = own_or_stock(rxfilename)
    with open_input(rxfilename, allow_commands) as stream:
        reader = Reader(stream, False, input_name(rxfilename))
        reader.header()
        head = reader.peek(64).lstrip()
        if reader.binary or head[:1] in (b"<", b"") or head.startswith(b"version https:"):
            return read_model(reader)
        text = _config_text(reader)
    nnet = Nnet()
    _extend(nnet, text, reader.source, seed, stand_ins=True, allow_commands=allow_commands)
    return StoredModel(nnet)


def apply_config_file(nnet: Nnet, rxfilename: str, seed: int = 0) -> None:
    """Add the layers of a config or an xconfig to a network, which may be empty."""
    rxfilename = own_or_stock(rxfilename)
    with open_input(rxfilename) as stream:
        reader = Reader(stream, False, input_name(rxfilename))
        text = _config_text(reader)
    _extend(nnet, text, reader.source, seed)


def save_model(
    model: StoredModel, wxfilename: str, binary: bool, allow_commands: bool = True
) -> None:
    with write_object(wxfilename, binary, allow_commands) as writer:
        write_model(writer, model)


def _config_text(reader: Reader) -> str:
    from nnetkit.io.identify import HEAD_BYTES, identify_value

    what = identify_value(reader.peek(HEAD_BYTES))
    if what and not what.startswith("UTF-16"):
        raise NnetkitError(f"{reader.source}: expected a network's config, but this file is {what}")
    data = reader.peek(_USUAL_CONFIG_BYTES)
    if len(data) == _USUAL_CONFIG_BYTES:
        data = reader.peek(MAX_CONFIG_BYTES + 1)
    text = decode_text(data, reader.source, keep_bytes=True)
    if len(data) > MAX_CONFIG_BYTES:
        raise NnetkitError(f"{reader.source}: a config is limited to {MAX_CONFIG_BYTES} bytes")
    return text


def _extend(
    nnet: Nnet,
    text: str,
    source: str,
    seed: int,
    stand_ins: bool = False,
    allow_commands: bool = True,
) -> None:
    from nnetkit.xconfig.detect import is_xconfig

    if is_xconfig(text):
        from nnetkit.nnet.from_xconfig import apply_xconfig

        apply_xconfig(nnet, text, source, seed, stand_ins, allow_commands)
    else:
        apply_config(nnet, text, source, random_generator(seed), allow_commands)
    warn_of_orphans(nnet)
