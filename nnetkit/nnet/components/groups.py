"""Components that combine several input columns into each output column, not by adding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import require
from nnetkit.nnet.components.shapes import ReducingComponent
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class PnormComponent(ReducingComponent):
    """The Euclidean norm of each group of neighbouring columns."""

    properties = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT | Property.BACKPROP_NEEDS_OUTPUT

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        groups = x.split(self.ratio)
        b.sum(y.split(1), 1, groups, groups)
        b.map(y, Op.SQRT, y)

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.x and step.y:
            scales = b.map(b.like(step.y), Op.DIV, step.dy, step.y)
            b.map(scales, Op.WHERE, step.y, scales, 0)
            b.map(step.dx.split(self.ratio), Op.MUL, step.x.split(self.ratio), scales.split(1))


class ElementwiseProductComponent(ReducingComponent):
    """The product of the input's blocks, each as wide as the output."""

    properties = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> ElementwiseProductComponent:
        self = super().from_config(line, rng)
        require(line, self.ratio > 1, "input-dim must be at least twice output-dim")
        return self

    def _blocks(self, view: View) -> list[View]:
        width = self.output_dim
        return [view.col_range(col, width) for col in range(0, self.input_dim, width)]

    @staticmethod
    def _multiply(b: Builder, out: View, factors: list[View]) -> None:
        result = factors[0]
        for factor in factors[1:]:
            result = b.map(out, Op.MUL, result, factor)
        b.copy(out, result)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        self._multiply(b, y, self._blocks(x))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.x:
            factors = self._blocks(step.x)
            for own, dx in enumerate(self._blocks(step.dx)):
                self._multiply(b, dx, [step.dy, *factors[:own], *factors[own + 1 :]])
