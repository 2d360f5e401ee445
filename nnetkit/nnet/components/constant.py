"""Components whose output is one vector, which may be learned."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import gaussian, read_dim, read_end, read_field, read_tensor
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


K = TypeVar("K", bound="_Constant")


class _Constant(UpdatableComponent):
    input_dim = 0
    has_input: bool
    is_updatable = True
    use_natural_gradient = True

    def __init__(self, output: FloatArray, input_dim: int | None = None) -> None:
        self.output = output
        self.input_dim = input_dim or len(output)

    @property
    def output_dim(self) -> int:
        return len(self.output)

    @property
    def properties(self) -> Property:
        return Property.UPDATABLE if self.is_updatable else Property(0)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ("output",) if self.is_updatable else ()

    @classmethod
    def from_config(cls: type[K], line: ConfigLine, rng: np.random.Generator) -> K:
        stddev, mean = line.float("output-stddev", 0.0), line.float("output-mean", 0.0)
        output = gaussian(rng, (line.dim("output-dim"),), stddev, mean)
        self = cls(output, line.dim("input-dim") if cls.has_input else None)
        self.configure_training(line)
        self.is_updatable = line.bool("is-updatable", True)
        self.use_natural_gradient = line.bool("use-natural-gradient", True)
        return self

    @classmethod
    def read(cls: type[K], reader: Reader) -> K:
        self = cls.__new__(cls)
        self.read_header(reader)
        input_dim = read_dim(reader, "<InputDim>") if cls.has_input else None
        self.output = read_tensor(reader, "<Output>", None)
        self.input_dim = input_dim or len(self.output)
        self.is_updatable = read_field(reader, "<IsUpdatable>", reader.bool)
        self.use_natural_gradient = read_field(reader, "<UseNaturalGradient>", reader.bool)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            InputDim=self.input_dim if self.has_input else None,
            Output=self.output,
            IsUpdatable=self.is_updatable,
            UseNaturalGradient=self.use_natural_gradient,
        )

    def info(self) -> str:
        text = f"{super().info()}, {self.type_name}"
        if self.has_input:
            text += settings(input_dim=self.input_dim)
        text += settings(
            output_dim=self.output_dim,
            is_updatable=self.is_updatable,
            use_natural_gradient=self.use_natural_gradient,
        )
        return text + parameter_stats("output", self.output, include_mean=True)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.copy(y, b.parameter("output"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.update and self.is_updatable:
            b.sum(b.gradient("output"), 0, step.dy, accumulate=True)


class ConstantComponent(_Constant):
    """It reads nothing, so its node may name itself as its input."""

    has_input = False

    def dependencies(self, outputs: Indexes) -> Indexes:
        return ix.EMPTY

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        return np.ones(outputs.size, bool)


class ConstantFunctionComponent(_Constant):
    """Its input must exist, although it is not read."""

    has_input = True

    @property
    def properties(self) -> Property:
        flags = super().properties | Property.SIMPLE | Property.BACKPROP_ADDS
        return flags | Property.PROPAGATE_IN_PLACE if self.input_dim == self.output_dim else flags
