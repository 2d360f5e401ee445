"""The parts of sampleNMT other than its encoder. Parts of the same name share their weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.functions import attention, dropout, tanh
from nnetkit.seq2seq.network import Network
from nnetkit.seq2seq.variables import Variable


@dataclass
class Embedder:
    """The table's rows start with norm 1, to suit a tied projection; they are scaled up here."""

    size: int
    dim: int
    name: str = "embedding"

    def add_to_model(self, network: Network, ids: Any) -> Variable:
        return network.embedding(ids, self.size, self.dim, self.name) * self.dim**0.5

    def get_info(self) -> str:
        return f"Embedder, num inputs = {self.size}, num outputs = {self.dim}"


@dataclass
class LSTMDecoder:
    """One step of stacked LSTMs. Its states are each layer's hidden and cell state in turn."""

    num_units: int
    num_layers: int = 1
    dropout: float = 0.0  # between layers
    name: str = "decoder"

    def add_to_model(
        self, network: Network, x: Any, states: Sequence[Any]
    ) -> tuple[Variable, list[Variable]]:
        """Returns the output and the new states."""
        if len(states) != 2 * self.num_layers:
            raise SequenceError(f"the decoder has {2 * self.num_layers} states, not {len(states)}")
        following: list[Variable] = []
        for layer, (hidden, cell) in enumerate(zip(states[::2], states[1::2])):
            x = dropout(following[-2], self.dropout) if layer else x
            following += network.lstm(x, hidden, cell, f"{self.name}.{layer}")
        return following[-2], following

    def get_state_sizes(self) -> list[tuple[int, int]]:
        return [(1, self.num_units)] * (2 * self.num_layers)

    def get_info(self) -> str:
        return f"LSTM decoder, num layers = {self.num_layers}, num units = {self.num_units}"


@dataclass
class MultiplicativeAttention:
    query_dim: int
    output_dim: int
    name: str = "attention"

    def add_attention_keys(self, network: Network, memory: Any) -> Variable:
        return network.affine(memory, self.query_dim, f"{self.name}.keys", bias=False)

    def add_to_model(
        self, network: Network, query: Any, keys: Any, memory: Any
    ) -> tuple[Variable, Variable]:
        """Returns the attention vector, made from the query and its context, and the weights."""
        context, weights = attention(query, keys, memory)
        mixed = network.affine([query, context], self.output_dim, f"{self.name}.output", bias=False)
        return tanh(mixed), weights

    def get_info(self) -> str:
        return f"Multiplicative attention, keys = {self.query_dim}, outputs = {self.output_dim}"


@dataclass
class Projection:
    """To a logit for each word. `tied_to` names an embedding whose table serves as the weights."""

    size: int
    name: str = "projection"
    tied_to: str | None = None

    def add_to_model(self, network: Network, x: Any) -> Variable:
        if self.tied_to:
            return network.tied_projection(x, self.tied_to)
        return network.affine(x, self.size, self.name)

    def get_info(self) -> str:
        tied = f", tied to {self.tied_to}" if self.tied_to else ""
        return f"Projection, num outputs = {self.size}{tied}"
