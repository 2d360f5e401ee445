"""Plain dropout, and the base of all random components."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import (
    read_dim,
    read_end,
    read_field,
    read_optional,
    require,
    write_tagged,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class RandomComponent(Component):
    """A sampler reads the component's proportion as it draws, so a plan follows a schedule.

    But a plan that was made while `is_random` was false draws nothing.
    """

    test_mode = False

    @property
    def is_random(self) -> bool:
        raise NotImplementedError

    def set_test_mode(self, enabled: bool) -> None:
        self.test_mode = enabled


def read_proportion(reader: Reader, tag: str) -> float:
    value = read_field(reader, tag, reader.float)
    require(reader, 0 <= value <= 1, f"{tag} is {value:g}, but must be from 0 to 1")
    return value


def kept_mask(rng: np.random.Generator, shape: tuple[int, int], proportion: float) -> FloatArray:
    """Zero with that probability, and otherwise one."""
    return (rng.random(shape, np.float32) >= proportion).astype(np.float32)


def continuous_mask(rng: np.random.Generator, shape: tuple[int, int], p: float) -> FloatArray:
    """Uniform from 1 - 2p to 1 + 2p."""
    return rng.uniform(1 - 2 * p, 1 + 2 * p, shape).astype(np.float32)


class ProportionalDropout(RandomComponent, SameDimComponent):
    """It is random unless its proportion is 0."""

    def __init__(self, dim: int, dropout_proportion: float) -> None:
        self.dim = dim
        self.dropout_proportion = dropout_proportion

    @property
    def is_random(self) -> bool:
        return not self.test_mode and self.dropout_proportion != 0


class DropoutComponent(ProportionalDropout):
    """Kept values are not scaled up; test mode scales all values down instead."""

    properties = (
        Property.SIMPLE
        | Property.RANDOM
        | Property.BACKPROP_IN_PLACE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.BACKPROP_NEEDS_OUTPUT
    )
    dropout_per_frame = False

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> DropoutComponent:
        self = cls(line.dim("dim"), line.float("dropout-proportion", low=0, high=1))
        self.dropout_per_frame = line.bool("dropout-per-frame", False)
        self.test_mode = line.bool("test-mode", False)
        return self

    @classmethod
    def read(cls, reader: Reader) -> DropoutComponent:
        self = cls(read_dim(reader, "<Dim>"), read_proportion(reader, "<DropoutProportion>"))
        self.dropout_per_frame = read_optional(reader, "<DropoutPerFrame>", reader.bool, False)
        self.test_mode = read_optional(reader, "<TestMode>", reader.bool, False)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            DropoutProportion=float(self.dropout_proportion),
            DropoutPerFrame=self.dropout_per_frame,
            TestMode=self.test_mode,
        )

    def info(self) -> str:
        return self.type_name + settings(
            dim=self.dim,
            dropout_proportion=self.dropout_proportion,
            dropout_per_frame=self.dropout_per_frame,
        )

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        if not self.is_random:
            b.copy(y, x, alpha=1 - self.dropout_proportion)
            return
        shape = (x.height, 1 if self.dropout_per_frame else x.cols)
        mask = b.noise(*shape, lambda rng: kept_mask(rng, shape, self.dropout_proportion))
        b.map(y, Op.MUL, x, mask)

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.dx and step.x and step.y):
            return
        if not self.is_random:
            b.copy(step.dx, step.dy, alpha=1 - self.dropout_proportion)
            return
        # There is no memo, so a value counts as kept if it came through unchanged.
        b.map(step.dx, Op.MUL, step.dy, b.map(b.like(step.x), Op.EQUAL, step.x, step.y))
