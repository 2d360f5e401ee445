"""Weights without a bias."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    check_stated_dim,
    gaussian,
    read_end,
    read_field,
    read_optional,
    read_tensor,
    tensor_from_file,
)
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class LinearComponent(UpdatableComponent):
    properties = (
        Property.SIMPLE
        | Property.UPDATABLE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.PROPAGATE_ADDS
        | Property.BACKPROP_ADDS
    )
    parameter_names = ("weights",)
    orthonormal_constraint = 0.0
    use_natural_gradient = True
    rank_in, rank_out, update_period = 40, 80, 4

    def __init__(self, weights: FloatArray) -> None:
        self.weights = weights

    @property
    def input_dim(self) -> int:
        return int(self.weights.shape[1])

    @property
    def output_dim(self) -> int:
        return len(self.weights)

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> LinearComponent:
        if line.has("matrix"):
            self = cls(tensor_from_file(line, "matrix", 2))
            check_stated_dim(line, "input-dim", self.input_dim)
            check_stated_dim(line, "output-dim", self.output_dim)
        else:
            cols, rows = line.dim("input-dim"), line.dim("output-dim")
            self = cls(gaussian(rng, (rows, cols), line.float("param-stddev", cols**-0.5, low=0)))
        self.configure_training(line)
        self.configure_ranks(line, 20, self.input_dim, self.output_dim)
        self.configure_history(line)
        self.configure_estimators(line, update_period=4)
        self.use_natural_gradient = line.bool("use-natural-gradient", True)
        self.orthonormal_constraint = line.float("orthonormal-constraint", 0.0)
        return self

    @classmethod
    def read(cls, reader: Reader) -> LinearComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.weights = read_tensor(reader, "<Params>", None, None)
        constraint = read_optional(reader, "<OrthonormalConstraint>", reader.float, 0.0)
        self.orthonormal_constraint = constraint
        self.use_natural_gradient = read_field(reader, "<UseNaturalGradient>", reader.bool)
        self.read_ranks(reader)
        self.alpha_in = self.alpha_out = read_field(reader, "<Alpha>", reader.float)
        self.num_samples_history = read_field(reader, "<NumSamplesHistory>", reader.float)
        self.update_period = read_field(reader, "<UpdatePeriod>", reader.int)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            Params=self.weights,
            OrthonormalConstraint=float(self.orthonormal_constraint) or None,
            UseNaturalGradient=self.use_natural_gradient,
            RankInOut=(self.rank_in, self.rank_out),
            Alpha=float(self.alpha_in),
            NumSamplesHistory=float(self.num_samples_history),
            UpdatePeriod=self.update_period,
        )

    def info(self) -> str:
        text = super().info() + parameter_stats("params", self.weights, include_norms=True)
        if self.orthonormal_constraint:
            text += settings(orthonormal_constraint=self.orthonormal_constraint)
        text += settings(use_natural_gradient=self.use_natural_gradient)
        return text + self.estimator_info() + settings(alpha=self.alpha_in)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.product(y, x, b.parameter("weights"), accumulate=True)

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.product(step.dx, step.dy, b.parameter("weights"), transposed=True, accumulate=True)
        if step.update and step.x:
            b.affine_gradient(step.x, step.dy, "weights")
