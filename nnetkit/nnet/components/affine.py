"""Weights and a bias: plain, with natural gradient, or fixed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import (
    check_stated_dim,
    gaussian,
    read_end,
    read_field,
    read_optional,
    read_tensor,
    tensor_from_file,
    write_tagged,
)
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


A = TypeVar("A", bound="AffineComponent")


def weights_and_bias_from_file(line: ConfigLine) -> tuple[FloatArray, FloatArray]:
    """The file of the option `matrix`, whose last column is the bias."""
    matrix = tensor_from_file(line, "matrix", 2)
    if matrix.shape[1] < 2:
        raise line.bad_value("matrix", "a matrix of weights followed by one column of biases")
    return matrix[:, :-1].copy(), matrix[:, -1].copy()


def read_weights_and_bias(
    reader: Reader, tag: str = "<LinearParams>"
) -> tuple[FloatArray, FloatArray]:
    weights = read_tensor(reader, tag, None, None)
    return weights, read_tensor(reader, "<BiasParams>", len(weights))


class _Affine(Component):
    def __init__(self, weights: FloatArray, bias: FloatArray) -> None:
        self.weights = weights
        self.bias = bias

    @property
    def input_dim(self) -> int:
        return int(self.weights.shape[1])

    @property
    def output_dim(self) -> int:
        return len(self.weights)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.product(y, x, b.parameter("weights"), bias=b.parameter("bias"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.product(step.dx, step.dy, b.parameter("weights"), transposed=True, accumulate=True)
        if step.update and step.x and self.parameter_names:
            b.affine_gradient(step.x, step.dy, "weights", "bias")


class FixedAffineComponent(_Affine):
    properties = Property.SIMPLE | Property.BACKPROP_ADDS

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> FixedAffineComponent:
        if line.has("matrix"):
            return cls(*weights_and_bias_from_file(line))
        cols, rows = line.dim("input-dim"), line.dim("output-dim")
        return cls(gaussian(rng, (rows, cols), 1), gaussian(rng, (rows,), 1))

    @classmethod
    def read(cls, reader: Reader) -> FixedAffineComponent:
        return read_end(reader, cls(*read_weights_and_bias(reader)))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, LinearParams=self.weights, BiasParams=self.bias)

    def info(self) -> str:
        weights = parameter_stats("linear-params", self.weights)
        return super().info() + weights + parameter_stats("bias", self.bias, include_mean=True)


class AffineComponent(_Affine, UpdatableComponent):
    properties = (
        Property.SIMPLE
        | Property.UPDATABLE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.BACKPROP_ADDS
    )
    parameter_names = ("weights", "bias")
    orthonormal_constraint = 0.0

    @classmethod
    def from_config(cls: type[A], line: ConfigLine, rng: np.random.Generator) -> A:
        if line.has("matrix"):
            self = cls(*weights_and_bias_from_file(line))
            check_stated_dim(line, "input-dim", self.input_dim)
            check_stated_dim(line, "output-dim", self.output_dim)
        else:
            cols, rows = line.dim("input-dim"), line.dim("output-dim")
            weights = gaussian(rng, (rows, cols), line.float("param-stddev", cols**-0.5, low=0))
            mean = line.float("bias-mean", 0.0) if cls.use_natural_gradient else 0.0
            self = cls(weights, gaussian(rng, (rows,), line.float("bias-stddev", 1.0), mean))
        self.configure_training(line)
        self.orthonormal_constraint = line.float("orthonormal-constraint", 0.0)
        return self

    @classmethod
    def _read_parameters(cls: type[A], reader: Reader) -> A:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.weights, self.bias = read_weights_and_bias(reader)
        return self

    def _read_constraint(self, reader: Reader) -> None:
        tag = "<OrthonormalConstraint>"
        self.orthonormal_constraint = read_optional(reader, tag, reader.float, 0.0)

    @classmethod
    def read(cls, reader: Reader) -> AffineComponent:
        self = cls._read_parameters(reader)
        self.read_late_is_gradient(reader)
        self._read_constraint(reader)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            LinearParams=self.weights,
            BiasParams=self.bias,
            OrthonormalConstraint=float(self.orthonormal_constraint) or None,
        )

    def info(self) -> str:
        text = super().info()
        if self.orthonormal_constraint:
            text += settings(orthonormal_constraint=self.orthonormal_constraint)
        text += parameter_stats("linear-params", self.weights, include_norms=True)
        return text + parameter_stats("bias", self.bias, include_mean=True)


class NaturalGradientAffineComponent(AffineComponent):
    use_natural_gradient = True
    rank_in, rank_out, update_period = 20, 80, 4

    @classmethod
    def from_config(cls: type[A], line: ConfigLine, rng: np.random.Generator) -> A:
        self: A = super().from_config(line, rng)
        self.configure_ranks(line, 20, self.input_dim, self.output_dim)
        self.configure_history(line)
        self.configure_estimators(line, update_period=4)
        return self

    @classmethod
    def read(cls, reader: Reader) -> NaturalGradientAffineComponent:
        self = cls._read_parameters(reader)
        self.rank_in = read_field(reader, "<RankIn>", reader.int)
        self.rank_out = read_field(reader, "<RankOut>", reader.int)
        self._read_constraint(reader)
        self.update_period = read_field(reader, "<UpdatePeriod>", reader.int)
        self.num_samples_history = read_field(reader, "<NumSamplesHistory>", reader.float)
        self.alpha_in = self.alpha_out = read_field(reader, "<Alpha>", reader.float)
        # Older files have fields that mean nothing, and may end with the opening tag.
        read_optional(reader, "<MaxChangePerSample>", reader.float, 0.0)
        self.read_late_is_gradient(reader)
        for tag in ("<UpdateCount>", "<ActiveScalingCount>", "<MaxChangeScaleStats>"):
            read_optional(reader, tag, reader.double, 0.0)
        return self if reader.accept(f"<{self.type_name}>") else read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            LinearParams=self.weights,
            BiasParams=self.bias,
            RankIn=self.rank_in,
            RankOut=self.rank_out,
            OrthonormalConstraint=float(self.orthonormal_constraint) or None,
            UpdatePeriod=self.update_period,
            NumSamplesHistory=float(self.num_samples_history),
            Alpha=float(self.alpha_in),
        )

    def info(self) -> str:
        return super().info() + self.estimator_info() + settings(alpha=self.alpha_in)
