"""Components that copy, reorder or add up columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import (
    read_dim,
    read_end,
    read_field,
    read_optional,
    require,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.shapes import ReducingComponent, SameDimComponent
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine
from nnetkit.plan.primitives import Gather, Scatter, SumRanges

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class NoOpComponent(SameDimComponent):
    properties = Property.SIMPLE | Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE

    def __init__(self, dim: int, backprop_scale: float = 1.0) -> None:
        self.dim = dim
        self.backprop_scale = backprop_scale

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> NoOpComponent:
        return cls(line.dim("dim"), line.float("backprop-scale", 1.0))

    @classmethod
    def read(cls, reader: Reader) -> NoOpComponent:
        self = cls(read_dim(reader, "<Dim>"))
        if reader.peek_token() != "<ValueAvg>":
            self.backprop_scale = read_field(reader, "<BackpropScale>", reader.float)
            return read_end(reader, self)
        # Older files have the statistics of a nonlinearity.
        for tag in ("ValueAvg", "DerivAvg", "Count", "OderivRms", "OderivCount"):
            if reader.accept(f"<{tag}>"):
                (reader.double if tag.endswith("Count") else reader.vector)()
        for tag in ("<NumDimsSelfRepaired>", "<NumDimsProcessed>"):
            read_optional(reader, tag, reader.double, 0.0)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, Dim=self.dim, BackpropScale=float(self.backprop_scale))

    def info(self) -> str:
        scale = settings(backprop_scale=self.backprop_scale) if self.backprop_scale != 1 else ""
        return self.type_name + settings(dim=self.dim) + scale

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.copy(y, x)

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.copy(step.dx, step.dy, alpha=self.backprop_scale)


class PermuteComponent(SameDimComponent):
    """Output column i is input column `column_map[i]`."""

    properties = Property.SIMPLE

    def __init__(self, column_map: IntArray) -> None:
        self.column_map = column_map
        self.dim = len(column_map)

    def _check(self, source: Reader | ConfigLine) -> PermuteComponent:
        require(source, self.dim, "column-map is empty")
        complete = np.array_equal(np.sort(self.column_map), np.arange(self.dim))
        require(source, complete, f"column-map must hold each of 0 to {self.dim - 1} once")
        return self

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> PermuteComponent:
        return cls(np.array(line.int_list("column-map"), np.int32))._check(line)

    @classmethod
    def read(cls, reader: Reader) -> PermuteComponent:
        reader.expect("<ColumnMap>")
        if reader.binary and reader.peek(1) == b"F":
            # The oldest files hold floats, and Kaldi does not trust the last of them.
            column_map = (reader.vector() + 0.5).astype(np.int32)
            column_map[-1:] = len(column_map) - 1
        else:
            column_map = reader.int_vector()
        return read_end(reader, cls(column_map)._check(reader))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, ColumnMap=self.column_map)

    def info(self) -> str:
        first = " ".join(map(str, self.column_map[:5])) + (" ..." if self.dim > 5 else "")
        return f"{self.type_name}, dim={self.dim} , column-map=[ {first} ]"

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Gather(y, 1, x, self.column_map))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.emit(Gather(step.dx, 1, step.dy, np.argsort(self.column_map)))


class SumBlockComponent(ReducingComponent):
    """The sum of the input's blocks, each as wide as the output, times `block_scale`."""

    properties = Property.SIMPLE | Property.PROPAGATE_ADDS | Property.BACKPROP_ADDS
    block_scale = 1.0

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> SumBlockComponent:
        self = super().from_config(line, rng)
        self.block_scale = line.float("scale", 1.0)
        return self

    @classmethod
    def read(cls, reader: Reader) -> SumBlockComponent:
        self = cls.read_dims(reader)
        self.block_scale = read_field(reader, "<Scale>", reader.float)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            InputDim=self.input_dim,
            OutputDim=self.output_dim,
            Scale=float(self.block_scale),
        )

    def info(self) -> str:
        return super().info() + settings(scale=self.block_scale)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        ranges = (np.arange(y.height)[:, None] + np.arange(2)) * self.ratio
        b.emit(SumRanges(y, x.split(y.cols), ranges, self.block_scale, accumulate=True))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            dx, rows = step.dx.split(step.dy.cols), np.arange(step.dy.height).repeat(self.ratio)
            b.emit(Gather(dx, 0, step.dy, rows, self.block_scale, accumulate=True))


class SumGroupComponent(Component):
    """Output column i is the sum of the next `sizes[i]` input columns."""

    properties = Property.SIMPLE

    def __init__(self, sizes: IntArray) -> None:
        self.sizes = sizes

    @property
    def input_dim(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))

    @property
    def output_dim(self) -> int:
        return len(self.sizes)

    def _check(self, source: Reader | ConfigLine) -> SumGroupComponent:
        require(source, self.sizes.size and self.sizes.min() > 0, "sizes must all be positive")
        require(source, self.input_dim <= MAX_DIM, f"sizes add up to more than {MAX_DIM}")
        return self

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> SumGroupComponent:
        if line.has("sizes"):
            return cls(np.array(line.int_list("sizes"), np.int32))._check(line)
        input_dim, output_dim = line.dim("input-dim"), line.dim("output-dim")
        require_multiple(line, input_dim=input_dim, output_dim=output_dim)
        return cls(np.full(output_dim, input_dim // output_dim, np.int32))

    @classmethod
    def read(cls, reader: Reader) -> SumGroupComponent:
        self = cls(read_field(reader, "<Sizes>", reader.int_vector))._check(reader)
        # Older files end with the opening tag.
        return self if reader.accept(f"<{self.type_name}>") else read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, Sizes=self.sizes)

    def _group_of_column(self) -> IntArray:
        return np.arange(self.output_dim).repeat(self.sizes)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Scatter(b.copy(y, 0), 1, x, self._group_of_column(), accumulate=True))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.emit(Gather(step.dx, 1, step.dy, self._group_of_column()))
