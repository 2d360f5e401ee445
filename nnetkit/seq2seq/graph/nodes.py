"""The nodes of a model. Each becomes a node or a descriptor of an nnet3 network.

A node's `origin` says where its value comes from. A WeightedLayer, a Function, a Descriptor or a
DimRange works row by row, and is a line or a part of a line in a config. To the network that reads
it, a node of any other origin is an input-node. Those of loops are in `loops.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nnetkit.nnet.component import Component
from nnetkit.nnet.network import Nnet
from nnetkit.seq2seq.graph.values import Value, to_value
from nnetkit.seq2seq.graph.weights import Weights

N = TypeVar("N", bound="SeqNode")

OPEN = 0  # the `dim` of a node whose width follows from the lengths in a batch


class Level(Enum):
    SAMPLE = "one row for each sample"
    SEQUENCE = "a sequence of rows for each sample"
    STEP = "one row for each sample at each step of a decoder"


class WeightedLayer(NamedTuple):
    """A component with weights, on the Append of the node's inputs."""

    weights: Weights
    name: str
    tied: bool = False  # an embedding's table, used as the weights of a projection

    @property
    def component(self) -> Component:
        return self.weights.components[self.name]


class Function(NamedTuple):
    """A component without weights. Its config may hold the widths {first}, {last} and {total}."""

    config: str
    is_random: bool = False


class Descriptor(NamedTuple):
    """Such as `Sum({})`, where the names of the node's inputs take the place of the braces."""

    text: str


APPEND, SUM = Descriptor("Append({})"), Descriptor("Sum({})")
NO_OP = Function("NoOp dim={first}")  # gives a descriptor a name, which a dim-range-node needs


class DimRange(NamedTuple):
    offset: int


class Placeholder(NamedTuple):
    """The user feeds it, or in a step the loop does."""

    name: str


class Constant(NamedTuple):
    value: Value


class FromLengths(NamedTuple):
    """A function of the inputs' Values that looks only at their sizes, and so has no derivative."""

    function: Callable[..., Value]


class GatherRows:
    """A GatherRowsComponent, whose inputs are the values and a matrix of row numbers.

    The rows that one row of numbers names are put side by side.
    """


class Subnetwork(NamedTuple):
    """A user's own network, which may have context in time."""

    weights: Weights
    nnet: Nnet
    subsampling: int


@dataclass(eq=False, repr=False)
class SeqNode:
    origin: object
    inputs: tuple[SeqNode, ...]
    dim: int
    level: Level
    block: object = None  # the decoder, for a node of its step
    dtype: np.dtype[Any] = np.dtype(np.float32)
    vocabulary_size: int = 0  # if its last input holds word ids

    @classmethod
    def constant(cls: type[N], given: Any, sequence: bool = False) -> N:
        value, level = to_value(given, sequence), Level.SEQUENCE if sequence else Level.SAMPLE
        return cls(Constant(value), (), value.rows.shape[1], level, dtype=value.rows.dtype)

    @property
    def is_row_wise(self) -> bool:
        return isinstance(self.origin, WeightedLayer | Function | Descriptor | DimRange)

    @property
    def in_step(self) -> bool:
        return self.level is Level.STEP

    def __repr__(self) -> str:
        name = (
            f" '{self.origin.name}'" if isinstance(self.origin, Placeholder | WeightedLayer) else ""
        )
        return f"<{self.level.name.lower()} variable{name} of dim {self.dim or 'open'}>"


def in_order(
    roots: Iterable[SeqNode], follow: Callable[[SeqNode], bool] = lambda node: True
) -> list[SeqNode]:
    """The roots and what they are made from, each after its inputs.

    The inputs of a node that `follow` rejects are left out.
    """
    done: dict[SeqNode, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, inputs_are_done = pending.pop()
        if inputs_are_done or not follow(node):
            done.setdefault(node)
        elif node not in done:
            pending.append((node, True))
            pending += [(each, False) for each in reversed(node.inputs)]
    return list(done)
