"""Encoders: from an input sequence to a memory to attend to, and first states for a decoder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from nnetkit.seq2seq.decoders.cell import InitState, StateCell
from nnetkit.seq2seq.decoders.training import TrainingDecoder
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.functions import dropout
from nnetkit.seq2seq.network import Network, NnetOrPath, as_nnet
from nnetkit.seq2seq.sequences import fill_like, reverse, step_at, truncate
from nnetkit.seq2seq.variables import Variable, as_variable, concat

Encoded = tuple[Variable, list[Variable]]


class Encoder(ABC):
    @abstractmethod
    def add_to_model(
        self,
        network: Network,
        max_input_sequence_length: int | None,
        input_embedded_data: Any,
        actual_input_sequence_lengths: Any = None,
        input_states: Sequence[Any] | None = None,
    ) -> Encoded:
        """Returns the memory, a sequence, and the states at each sample's own last step.

        A sequence knows its lengths; they are given only for concrete data that is padded.
        """

    @abstractmethod
    def get_memory_states_size(self) -> int:
        """The memory's dim."""

    @abstractmethod
    def get_state_sizes(self) -> list[tuple[int, int]]:
        """(layers, units) for each state. A state's variable has its layers side by side."""

    @abstractmethod
    def get_info(self) -> str:
        """A description in one line."""


class LSTMEncoder(Encoder):
    """Its states are hidden and then cell. In each layer, the forward direction comes first."""

    def __init__(
        self,
        num_units: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
        name: str = "encoder",
    ) -> None:
        if min(num_units, num_layers) < 1:
            raise SequenceError("an LSTM encoder needs at least one unit and one layer")
        self.num_units, self.num_layers, self.name = num_units, num_layers, name
        self.directions = ("forward", "backward") if bidirectional else ("forward",)
        self.dropout = dropout  # between layers

    def add_to_model(
        self,
        network: Network,
        max_input_sequence_length: int | None,
        input_embedded_data: Any,
        actual_input_sequence_lengths: Any = None,
        input_states: Sequence[Any] | None = None,
    ) -> Encoded:
        x = truncate(input_embedded_data, actual_input_sequence_lengths, max_input_sequence_length)
        units, width = self.num_units, self.num_layers * self.get_memory_states_size()
        given = [as_variable(each) for each in (() if input_states is None else input_states)]
        if given and [each.dim for each in given] != [width, width]:
            raise SequenceError(f"the encoder takes two states of dim {width}, not {given}")
        last_states: list[list[Variable]] = []  # (hidden, cell) of each layer and direction
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout if layer else 0)
            outputs = []
            for direction in self.directions:
                start = len(last_states) * units
                first = [each[:, start : start + units] for each in given]
                first = first or [fill_like(x, units, 0)] * 2
                backwards, name = direction == "backward", f"{self.name}.{layer}.{direction}"
                hidden, cell = _lstm(network, reverse(x) if backwards else x, first, name)
                outputs.append(reverse(hidden) if backwards else hidden)
                last_states.append([step_at(hidden, -1), step_at(cell, -1)])
            x = concat(outputs)
        return x, [concat(parts) for parts in zip(*last_states)]

    def get_memory_states_size(self) -> int:
        return self.num_units * len(self.directions)

    def get_state_sizes(self) -> list[tuple[int, int]]:
        return [(self.num_layers, self.get_memory_states_size())] * 2

    def get_info(self) -> str:
        return (
            f"LSTM encoder, num layers = {self.num_layers}, num units = {self.num_units}, "
            f"directions = {len(self.directions)}"
        )


def _lstm(network: Network, x: Variable, first: list[Variable], name: str) -> list[Variable]:
    """The sequences of hidden and cell states."""
    cell = StateCell({"x": None}, dict(zip("hc", map(InitState, first))), "h")

    @cell.state_updater
    def update(cell: StateCell) -> None:
        states = network.lstm(cell.get_input("x"), cell.get_state("h"), cell.get_state("c"), name)
        for key, state in zip("hc", states):
            cell.set_state(key, state)

    decoder = TrainingDecoder(cell, name)
    with decoder.block():
        cell.compute_state({"x": decoder.step_input(x)})
        cell.update_states()
        decoder.output(cell.get_state("h"), cell.get_state("c"))
    return list(decoder())


class NnetEncoder(Encoder):
    """Any nnet3 network, such as a TDNN over audio features. It has no states."""

    def __init__(self, nnet: NnetOrPath, subsampling: int = 1, name: str = "network") -> None:
        self.nnet, self.subsampling, self.name = as_nnet(nnet), subsampling, name

    def add_to_model(
        self,
        network: Network,
        max_input_sequence_length: int | None,
        input_embedded_data: Any,
        actual_input_sequence_lengths: Any = None,
        input_states: Sequence[Any] | None = None,
    ) -> Encoded:
        if input_states is not None and len(input_states):
            raise SequenceError("this encoder has no states, so it takes none")
        x = truncate(input_embedded_data, actual_input_sequence_lengths, max_input_sequence_length)
        return network.subnetwork(x, self.nnet, self.name, self.subsampling), []

    def get_memory_states_size(self) -> int:
        return self.nnet.node_dim(self.nnet.node_index("output"))

    def get_state_sizes(self) -> list[tuple[int, int]]:
        return []

    def get_info(self) -> str:
        return (
            f"Nnet encoder, num components = {len(self.nnet.components)}, "
            f"num outputs = {self.get_memory_states_size()}, subsampling = {self.subsampling}"
        )
