"""Convolution over time and height, as one product that reads its patches where they lie."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.convolution_indexes import ConvolutionIndexes
from nnetkit.nnet.components.convolution_model import ConvolutionModel
from nnetkit.nnet.components.fields import (
    gaussian,
    read_end,
    read_field,
    read_tensor,
    require,
    require_fit,
    write_fields,
)
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.time_grid import SplicingComponent, spaced_rows
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class TimeHeightConvolutionComponent(SplicingComponent, UpdatableComponent):
    properties = (
        Property.UPDATABLE
        | Property.REORDERS_INDEXES
        | Property.BACKPROP_ADDS
        | Property.BACKPROP_NEEDS_INPUT
        | Property.INPUT_CONTIGUOUS
        | Property.OUTPUT_CONTIGUOUS
    )
    parameter_names = ("weights", "bias")
    max_memory_mb = 200.0  # bounds Kaldi's scratch matrix, which is not needed here
    use_natural_gradient = True
    num_minibatches_history = 4.0

    def __init__(self, model: ConvolutionModel, weights: FloatArray, bias: FloatArray) -> None:
        self.model = model
        self.weights = weights
        self.bias = bias

    @property
    def input_dim(self) -> int:
        return self.model.filters_in * self.model.height_in

    @property
    def output_dim(self) -> int:
        return self.model.filters_out * self.model.height_out

    @property
    def time_offsets(self) -> Sequence[int]:
        return self.model.time_offsets

    @property
    def required_time_offsets(self) -> Sequence[int]:
        return self.model.required_time_offsets

    @classmethod
    def from_config(
        cls, line: ConfigLine, rng: np.random.Generator
    ) -> TimeHeightConvolutionComponent:
        model = ConvolutionModel.from_config(line)
        rows, cols = model.filters_out, model.filters_in * len(model.offsets)
        stddev = line.float("param-stddev", -1.0)
        weights = gaussian(rng, (rows, cols), stddev if stddev >= 0 else cols**-0.5)
        if line.bool("init-unit", False):
            possible = rows == model.filters_in and (0, 0) in model.offsets
            require(line, possible, "init-unit needs the offset 0,0 and as many filters out as in")
            weights = np.eye(rows, cols, model.offsets.index((0, 0)) * rows, np.float32)
        self = cls(model, weights, gaussian(rng, (rows,), line.float("bias-stddev", 0.0)))
        self.configure_training(line)
        self.configure_ranks(line, 80, cols + 1, rows)
        self.max_memory_mb = line.float("max-memory-mb", 200.0, low=1e-9)
        self.use_natural_gradient = line.bool("use-natural-gradient", True)
        self.alpha_in = line.float("alpha-in", 4.0, low=0)
        self.alpha_out = line.float("alpha-out", 4.0, low=0)
        self.num_minibatches_history = line.float("num-minibatches-history", 4.0, low=1)
        return self

    @classmethod
    def read(cls, reader: Reader) -> TimeHeightConvolutionComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        reader.expect("<Model>")
        self.model = model = ConvolutionModel.read(reader)
        rows, cols = model.filters_out, model.filters_in * len(model.offsets)
        self.weights = read_tensor(reader, "<LinearParams>", rows, cols)
        self.bias = read_tensor(reader, "<BiasParams>", rows)
        self.max_memory_mb = read_field(reader, "<MaxMemoryMb>", reader.float)
        require(reader, self.max_memory_mb > 0, "<MaxMemoryMb> must be positive")
        self.use_natural_gradient = read_field(reader, "<UseNaturalGradient>", reader.bool)
        self.num_minibatches_history = read_field(reader, "<NumMinibatchesHistory>", reader.float)
        reader.expect("<AlphaInOut>")
        self.alpha_in, self.alpha_out = reader.float(), reader.float()
        self.read_ranks(reader)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        writer.token(f"<{self.type_name}>")
        write_fields(writer, **self.header_fields(), Model=())
        self.model.write(writer)
        write_fields(
            writer,
            LinearParams=self.weights,
            BiasParams=self.bias,
            MaxMemoryMb=float(self.max_memory_mb),
            UseNaturalGradient=self.use_natural_gradient,
            NumMinibatchesHistory=float(self.num_minibatches_history),
            AlphaInOut=(float(self.alpha_in), float(self.alpha_out)),
            RankInOut=(self.rank_in, self.rank_out),
        )
        writer.token(f"</{self.type_name}>")

    def info(self) -> str:
        text = f"{super().info()} {self.model.info()}"
        text += parameter_stats("filter-params", self.weights)
        text += parameter_stats("bias-params", self.bias, include_mean=True)
        text += settings(
            num_params=self.num_parameters,
            max_memory_mb=self.max_memory_mb,
            use_natural_gradient=int(self.use_natural_gradient),
        )
        if self.use_natural_gradient:
            text += settings(
                num_minibatches_history=self.num_minibatches_history,
                rank_in=self.rank_in,
                rank_out=self.rank_out,
                alpha=self.alpha_in,
            )
        return text

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> ConvolutionIndexes:
        return ConvolutionIndexes.make(self.model, self.grid(outputs), self.max_memory_mb)

    read_precomputed = ConvolutionIndexes.read

    def _frames(self, view: View, rows: int, indexes: Any) -> dict[int, View]:
        """The rows of the input, or of its derivative, at each time offset."""
        require_fit(isinstance(indexes, ConvolutionIndexes))
        step, firsts = indexes.input_rows(self.model)
        return {time: spaced_rows(view, first, rows, step) for time, first in firsts.items()}

    def _patches(self, b: Builder, x: View, rows: int, indexes: Any) -> list[View]:
        """The product's segments, with a row for each output height of each frame.

        Neighbouring height offsets are neighbouring columns, and so share a segment.
        """
        model, width = self.model, self.model.filters_in
        heights = [height for _, height in model.offsets]
        top = (model.height_out - 1) * model.height_subsample + max(heights) + 1
        below, above = max(-min(heights), 0), max(top - model.height_in, 0)
        if below or above:  # heights outside the input count as zero, so it is copied with a margin
            padded = b.temporary(x.rows, (below + above) * width + x.cols)
            col = 0
            for source, cols in ((0.0, below * width), (x, x.cols), (0.0, above * width)):
                if cols:
                    b.copy(padded.col_range(col, cols), source)
                col += cols
            x = padded
        frames, hop = self._frames(x, rows, indexes), model.height_subsample * width
        # Height minus position stays the same along a run of offsets with consecutive heights.
        run_keys = [(time, height - number) for number, (time, height) in enumerate(model.offsets)]
        segments, first_offset = [], 0
        for (time, _), run in itertools.groupby(run_keys):
            count, start = len(list(run)), (heights[first_offset] + below) * width
            segments.append(frames[time].windows(count * width, model.height_out, hop, start))
            first_offset += count
        return segments

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        patches, out = self._patches(b, x, y.rows, precomputed), y.split(self.model.filters_out)
        b.product(out, patches, b.parameter("weights"), bias=b.parameter("bias"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            self._input_gradient(b, self._frames(step.dx, step.dy.rows, step.precomputed), step.dy)
        if step.update and step.x:
            patches = self._patches(b, step.x, step.dy.rows, step.precomputed)
            b.affine_gradient(patches, step.dy.split(self.model.filters_out), "weights", "bias")

    def _input_gradient(self, b: Builder, frames: dict[int, View], dy: View) -> None:
        """One product for each offset, since a product cannot add to windows that overlap."""
        width, filters = self.model.filters_in, self.model.filters_out
        hop = self.model.height_subsample * width
        for number, (time, height) in enumerate(self.model.offsets):
            heights = self.model.heights_read(height)
            inside = np.flatnonzero(heights >= 0)
            first, count = int(inside[0]), len(inside)
            b.product(
                frames[time].windows(width, count, hop, int(heights[first]) * width),
                dy.windows(filters, count, filters, first * filters),
                b.parameter("weights").col_range(number * width, width),
                transposed=True,
                accumulate=True,
            )
