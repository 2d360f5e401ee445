"""What the trainer asks of an objective."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.train.egs.example import Example, NnetIo

Matrices = Mapping[str, FloatArray]


@dataclass(frozen=True)
class Score:
    """An objective's value, where higher is better, summed over `weight` frames."""

    total: float = 0.0
    weight: float = 0.0
    penalty: float = 0.0  # a regularizer's part, which is not in `total`

    def __add__(self, other: Score) -> Score:
        return Score(
            self.total + other.total, self.weight + other.weight, self.penalty + other.penalty
        )

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else 0.0

    def __str__(self) -> str:
        if not (self.penalty and self.weight):
            return f"{self.mean:g}"
        penalty = self.penalty / self.weight
        return f"{self.mean:g} + {penalty:g} = {self.mean + penalty:g}"


class Objective(Protocol):
    """The rows of a minibatch are sorted when it gets here: by time, with n varying fastest."""

    def outputs(self, minibatch: Example) -> dict[str, Indexes]:
        """The output nodes to compute, with their rows."""

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        """Score the outputs, and fill each matrix in `derivs`, which may have none."""


def check_dim(nnet: Nnet, name: str, dim: int) -> None:
    own = nnet.node_dim(nnet.node_index(name))
    if own != dim:
        raise NnetkitError(
            f"{quoted(name)} has dimension {dim} in the examples, but {own} in the network"
        )


def targets_of(nnet: Nnet, minibatch: Example) -> list[NnetIo]:
    """The parts of a plain example that belong to output nodes."""
    names = nnet.names_of(NodeKind.OUTPUT)
    return [part for part in minibatch.ios if part.name in names]


def inner(a: FloatArray, b: FloatArray) -> float:
    """The sum of a * b, without a temporary of their size."""
    return float(np.einsum("ij,ij->i", a, b).sum(dtype=np.float64))
