"""The precomputed indexes of a convolution over time and height, in Kaldi's form."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.nnet.components.convolution_model import ConvolutionModel
from nnetkit.nnet.components.fields import read_dim, read_field, require_fit, write_fields
from nnetkit.nnet.components.time_grid import TimeGrid

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer


class ConvolutionStep(NamedTuple):
    """The offsets that read one row of frames, which is `time_shift` after the first.

    `height_map` has the height that each of them reads, for each output height in turn.
    """

    time_shift: int
    first_weight_col: int
    height_map: IntArray


class ConvolutionIndexes(NamedTuple):
    """Where outputs skip frames, Kaldi sees interleaved input frames as one taller frame.

    It copies patches to a scratch matrix, whose size is only carried along here.
    """

    filters: tuple[int, int]  # each pair is for the input and the output
    heights: tuple[int, int]
    frames: tuple[int, int]
    num_images: int
    scratch_shape: tuple[int, int]
    steps: list[ConvolutionStep]

    @classmethod
    def make(
        cls, model: ConvolutionModel, grid: TimeGrid, max_memory_mb: float
    ) -> ConvolutionIndexes:
        maps: dict[int, list[IntArray]] = {}  # by time shift, the heights that each offset reads
        for time, height in model.offsets:
            frame = (grid.start_out + time - grid.start_in) // grid.step_in
            shift, place_in_group = divmod(frame, grid.interleave)
            heights = model.heights_read(height)
            heights[heights >= 0] += place_in_group * model.height_in
            maps.setdefault(shift, []).append(heights)
        steps, col = [], 0
        for shift, columns in maps.items():
            steps.append(ConvolutionStep(shift, col, np.stack(columns, axis=1).ravel()))
            col += len(columns) * model.filters_in

        height_in = model.height_in * grid.interleave
        # Kaldi copies the patches of each step that does not read the input as it lies. It does so
        # for a few frames at a time, to keep within `max_memory_mb` at 4 bytes a value.
        copied = [
            len(step.height_map) * model.filters_in
            for step in steps
            if not np.array_equal(step.height_map, np.arange(height_in))
        ]
        cols = max(copied, default=0)
        pieces = int(1 + 4e-6 * grid.num_out * grid.num_images * cols / max_memory_mb)
        rows = -(-grid.num_out // pieces) * grid.num_images if cols else 0
        return cls(
            (model.filters_in, model.filters_out),
            (height_in, model.height_out),
            (grid.num_in // grid.interleave, grid.num_out),
            grid.num_images,
            (rows, cols),
            steps,
        )

    def input_rows(self, model: ConvolutionModel) -> tuple[int, dict[int, int]]:
        """The step between the input rows of consecutive outputs, and each time's first row."""
        require_fit(self.filters == (model.filters_in, model.filters_out))
        interleave, rest = divmod(self.heights[0], model.height_in)
        require_fit(not rest and self.heights[1] == model.height_out)
        rows = []
        for shift, _, height_map in self.steps:
            require_fit(len(height_map) % model.height_out == 0)
            places_in_group = (
                height_map.reshape(model.height_out, -1).max(axis=0) // model.height_in
            )
            rows += [
                shift * interleave * self.num_images + each for each in places_in_group.tolist()
            ]
        require_fit(len(rows) == len(model.offsets))
        return interleave, {time: row for (time, _), row in zip(model.offsets, rows)}

    @classmethod
    def read(cls, reader: Reader) -> ConvolutionIndexes:
        def pair(tag: str) -> tuple[int, int]:
            return read_field(reader, tag, reader.int), reader.int()

        reader.expect("<Computation>", "<ConvComputation>")
        sizes = pair("<NumFiltersInOut>"), pair("<HeightInOut>"), pair("<NumTInOut>")
        num_images, scratch = read_dim(reader, "<NumImages>"), pair("<TempRowsCols>")
        steps = [
            ConvolutionStep(
                read_field(reader, "<TimeShift>", reader.int),
                read_field(reader, "<ParamsStartCol>", reader.int),
                read_field(reader, "<HeightMap>", reader.int_vector),
            )
            for _ in range(read_dim(reader, "<NumSteps>"))
        ]
        reader.expect("</ConvComputation>")
        return cls(*sizes, num_images, scratch, steps)

    def write(self, writer: Writer) -> None:
        tag = "TimeHeightConvolutionComponentPrecomputedIndexes"
        writer.token(f"<{tag}>", "<Computation>", "<ConvComputation>")
        write_fields(
            writer,
            NumFiltersInOut=self.filters,
            HeightInOut=self.heights,
            NumTInOut=self.frames,
            NumImages=self.num_images,
            TempRowsCols=self.scratch_shape,
            NumSteps=len(self.steps),
        )
        for shift, col, height_map in self.steps:
            write_fields(writer, TimeShift=shift, ParamsStartCol=col, HeightMap=height_map)
        writer.token("</ConvComputation>", f"</{tag}>")
