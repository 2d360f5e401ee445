"""One file for a whole model: its settings, vocabularies and components, in Kaldi's binary form."""

from __future__ import annotations

import os
from dataclasses import asdict

from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.tokens import (
    Reader,
    Writer,
    read_object,
    refuse_converted_line_endings,
    write_object,
)
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.registry import read_component
from nnetkit.nnet.config import add_nodes, config_lines
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.wrong_files import describe_file
from nnetkit.seq2seq.models.model import Seq2SeqModel
from nnetkit.seq2seq.models.settings import ModelSettings
from nnetkit.seq2seq.models.vocabulary import Subwords, TokenVocabulary, Words
from nnetkit.seq2seq.network import Network

VERSION = 1

_TAG, _END_TAG = "<NnetkitSeq2Seq>", "</NnetkitSeq2Seq>"
_FRONT = "network."  # starts the names of that network's components


def _write_bytes(writer: Writer, tag: str, data: bytes) -> None:
    writer.token(tag)
    writer.int(len(data))
    writer.bytes(data)


def _read_bytes(reader: Reader, tag: str) -> bytes:
    reader.expect(tag)
    return bytes(reader.take(reader.count(tag), tag))


def _read_lines(reader: Reader, tag: str) -> list[str]:
    return _read_bytes(reader, tag).decode("utf-8", "replace").splitlines()


def save_model(
    model: Seq2SeqModel, wxfilename: str | os.PathLike[str], allow_commands: bool = False
) -> None:
    settings = asdict(model.settings) | {"network": "inside" if model.front else ""}
    vocabularies = {"<Target>": model.target_vocabulary, "<Source>": model.source_vocabulary}
    with write_object(os.fspath(wxfilename), True, allow_commands) as writer:
        writer.token(_TAG, "<Version>")
        writer.int(VERSION)
        lines = [f"--{name}={value}" for name, value in settings.items()]
        _write_bytes(writer, "<Settings>", "\n".join(lines).encode())
        for tag, vocabulary in vocabularies.items():
            if vocabulary is not None:
                writer.token(tag, vocabulary.kind)
                _write_bytes(writer, "<Data>", vocabulary.data)
        if model.front:
            _write_bytes(writer, "<Nodes>", "\n".join(config_lines(model.front)).encode())
        writer.token("<NumComponents>")
        writer.int(len(model.network.components))
        for name, component in model.network.components.items():
            writer.token("<ComponentName>", name)
            component.write(writer)
        writer.token(_END_TAG)


def load_model(rxfilename: str | os.PathLike[str], allow_commands: bool = False) -> Seq2SeqModel:
    with read_object(os.fspath(rxfilename), allow_commands) as reader:
        if not (reader.binary and reader.accept(_TAG)):
            what = describe_file(reader) or "something else"
            raise NnetkitError(
                f"{reader.source}: expected a model from nnet-seq-train, but this file is {what}"
            )
        refuse_converted_line_endings(reader)
        reader.expect("<Version>")
        if (version := reader.int()) != VERSION:
            raise reader.error(
                f"the model has format version {version}, and this nnetkit reads {VERSION}"
            )
        settings, lines = ModelSettings(), _read_lines(reader, "<Settings>")
        ConfFile.parse(lines, f"{reader.source}, settings").fill(settings)
        target = _read_vocabulary(reader, "<Target>")
        source = None if settings.network else _read_vocabulary(reader, "<Source>")
        nodes = _read_lines(reader, "<Nodes>") if settings.network else []
        components = _read_components(reader)
        reader.expect(_END_TAG)
    with located(reader.source):
        settings.check()
        front = _front(components, nodes) if settings.network else None
        network = Network(components=components, complete=True)
        model = Seq2SeqModel(settings, network, target, source, front)
        model.forced()  # it checks that the components fit the settings
    return model


def _read_vocabulary(reader: Reader, tag: str) -> TokenVocabulary:
    reader.expect(tag)
    kind = reader.token()
    if kind not in (Words.kind, Subwords.kind):
        raise reader.error(f"unknown kind of vocabulary {quoted(kind)}")
    data = _read_bytes(reader, "<Data>")
    with located(reader.source):
        return Words(data) if kind == Words.kind else Subwords(data)


def _read_components(reader: Reader) -> dict[str, Component]:
    components = {}
    reader.expect("<NumComponents>")
    for _ in range(reader.count("the list of components")):
        reader.expect("<ComponentName>")
        name = reader.token()
        components[name] = read_component(reader)
    return components


def _front(components: dict[str, Component], nodes: list[str]) -> Nnet:
    own = {n.removeprefix(_FRONT): each for n, each in components.items() if n.startswith(_FRONT)}
    nnet = Nnet([], list(own.values()), list(own))
    add_nodes(nnet, nodes)
    return nnet
