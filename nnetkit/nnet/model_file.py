"""Kaldi's two model formats: a bare network (.raw), and an acoustic model (.mdl)."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.io.tokens import Reader, Writer
from nnetkit.nnet.components.registry import read_component
from nnetkit.nnet.config import add_nodes, config_lines
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.wrong_files import (
    check_network_follows,
    explaining_damage,
    not_a_model,
    starts_as_model,
)

if TYPE_CHECKING:
    from nnetkit.hmm.transitions import TransitionModel

MAX_COMPONENTS = 100_000


def no_priors() -> FloatArray:
    return np.zeros(0, np.float32)


@dataclass
class Acoustic:
    """What a .mdl file holds apart from the network."""

    transitions: TransitionModel
    priors: FloatArray = field(default_factory=no_priors)
    # Written for Kaldi's readers, which work it out again, as our compiler does.
    context: tuple[int, int] = (0, 0)


@dataclass
class StoredModel:
    nnet: Nnet
    acoustic: Acoustic | None = None

    @property
    def priors(self) -> FloatArray:
        """One for each pdf. It is empty in a raw model and in most chain models."""
        return self.acoustic.priors if self.acoustic else no_priors()

    def transitions_for_search(self) -> TransitionModel:
        """The transition model, once it is clear that the network scores each of its pdfs."""
        if self.acoustic is None:
            raise NnetkitError("this is a raw network; nnet-am-init adds the transition model")
        pdfs = self.acoustic.transitions.num_pdfs
        outputs = self.nnet.node_dim(self.nnet.node_index("output"))
        if outputs != pdfs:
            raise NnetkitError(f"its network has {outputs} outputs for {pdfs} pdfs")
        if self.priors.size not in (0, pdfs):
            raise NnetkitError(f"it has {self.priors.size} priors for {pdfs} pdfs")
        return self.acoustic.transitions


def read_model(reader: Reader) -> StoredModel:
    if not starts_as_model(reader):
        raise not_a_model(reader)
    with explaining_damage(reader):
        is_raw = reader.peek_token() == "<Nnet3>"
        return StoredModel(_read_nnet(reader)) if is_raw else _read_acoustic_model(reader)


def _read_acoustic_model(reader: Reader) -> StoredModel:
    from nnetkit.hmm.transitions import TransitionModel

    transitions = TransitionModel.read(reader)
    check_network_follows(reader)
    nnet = _read_nnet(reader)
    reader.expect("<LeftContext>")
    left = reader.int()
    reader.expect("<RightContext>")
    right = reader.int()
    reader.expect("<Priors>")
    return StoredModel(nnet, Acoustic(transitions, reader.vector(), (left, right)))


def write_model(writer: Writer, model: StoredModel) -> None:
    if model.acoustic:
        model.acoustic.transitions.write(writer)
    _write_nnet(writer, model.nnet)
    if model.acoustic:
        for token, frames in zip(("<LeftContext>", "<RightContext>"), model.acoustic.context):
            writer.token(token)
            writer.int(frames)
        writer.token("<Priors>")
        writer.vector(model.priors.astype(np.float32))


def _read_nnet(reader: Reader) -> Nnet:
    reader.expect("<Nnet3>")
    if reader.line().strip():
        raise reader.error("expected a new line after <Nnet3>")
    lines = []
    while line := reader.line().strip():  # the nodes are config lines, up to an empty one
        lines.append(line)
    reader.expect("<NumComponents>")
    count = reader.int()
    if not 0 <= count <= MAX_COMPONENTS:
        raise reader.error(f"the model claims {count} components; the limit is {MAX_COMPONENTS}")
    components = {}
    for _ in range(count):
        reader.expect("<ComponentName>")
        name = reader.token()
        if name in components:
            raise reader.error(f"two components are named {quoted(name)}")
        components[name] = read_component(reader)
    reader.expect("</Nnet3>")
    nnet = Nnet([], list(components.values()), list(components))
    with located(reader.source):
        add_nodes(nnet, lines)
    return nnet


def _write_nnet(writer: Writer, nnet: Nnet) -> None:
    writer.token("<Nnet3>")
    writer.bytes("\n".join(["", *config_lines(nnet), "\n"]).encode())
    writer.token("<NumComponents>")
    writer.int(len(nnet.components))
    writer.newline()
    for name, component in zip(nnet.component_names, nnet.components):
        writer.token("<ComponentName>", name)
        component.write(writer)
        writer.newline()
    writer.token("</Nnet3>")
