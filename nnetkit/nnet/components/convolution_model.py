"""The geometry of a convolution over time and height."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import IntArray
from nnetkit.nnet.components.fields import (
    MAX_OFFSET,
    check_size,
    read_dim,
    read_field,
    require,
    write_tagged,
)
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer


_TAGS = ("NumFiltersIn", "NumFiltersOut", "HeightIn", "HeightOut", "HeightSubsampleOut")
_OPTIONS = ("num-filters-in", "num-filters-out", "height-in", "height-out", "height-subsample-out")


def _increasing(line: ConfigLine, key: str) -> list[int]:
    values = line.int_list(key)
    if not values or values != sorted(set(values)):
        raise line.bad_value(key, "integers in increasing order")
    return values


def _listed_offsets(line: ConfigLine) -> list[tuple[int, int]]:
    try:
        pairs = [item.split(",") for item in line.string("offsets").split(";")]
        return sorted((int(time), int(height)) for time, height in pairs)
    except ValueError:
        raise line.bad_value("offsets", "time,height pairs such as -1,0;0,0;0,1") from None


class ConvolutionModel(NamedTuple):
    """A row holds the filters of each height in turn.

    The weights have a block of `filters_in` columns for each (time, height) offset. Heights
    outside the input count as zero, and so do absent frames at offsets that are not required.
    """

    filters_in: int
    filters_out: int
    height_in: int
    height_out: int
    height_subsample: int
    offsets: list[tuple[int, int]]
    required_time_offsets: list[int]

    @property
    def time_offsets(self) -> list[int]:
        return sorted({time for time, _ in self.offsets})

    def heights_read(self, height_offset: int) -> IntArray:
        """The input height of each output height, or -1 where that lies outside."""
        heights = np.arange(self.height_out) * self.height_subsample + height_offset
        return np.where((heights >= 0) & (heights < self.height_in), heights, -1)

    def _check(self, source: Reader | ConfigLine) -> ConvolutionModel:
        offsets, required = self.offsets, set(self.required_time_offsets)
        widest = max(self.filters_in * self.height_in, self.filters_out * self.height_out)
        require(source, widest <= MAX_DIM, f"filters times heights is more than {MAX_DIM}")
        check_size(len(offsets), self.height_out)
        require(
            source,
            offsets and offsets == sorted(set(offsets)),
            "the offsets are absent, repeated or out of order",
        )
        near = max(abs(each) for pair in offsets for each in pair) <= MAX_OFFSET
        require(source, near, f"an offset is beyond the limit of {MAX_OFFSET}")
        among = required and required <= set(self.time_offsets)
        require(source, among, "required-time-offsets must be some of the time offsets")
        served = np.zeros(self.height_out, bool)  # the output heights that read a required input
        for time, height in offsets:
            inside = self.heights_read(height) >= 0
            require(source, inside.any(), f"height offset {height} never meets the input")
            served |= inside & (time in required)
        problem = (
            f"output height {served.argmin()} reads no required input; is height-out too large?"
        )
        require(source, served.all(), problem)
        return self

    @classmethod
    def from_config(cls, line: ConfigLine) -> ConvolutionModel:
        filters_in, filters_out, height_in, height_out = map(line.dim, _OPTIONS[:4])
        subsample = line.dim("height-subsample-out", 1)
        if line.has("offsets"):
            offsets = _listed_offsets(line)
        else:
            heights = _increasing(line, "height-offsets")
            offsets = list(itertools.product(_increasing(line, "time-offsets"), heights))
        if line.string("required-time-offsets", "undef") == "undef":
            required = sorted({time for time, _ in offsets})
        else:
            required = _increasing(line, "required-time-offsets")
        self = cls(filters_in, filters_out, height_in, height_out, subsample, offsets, required)
        self._check(line)
        used = np.concatenate([self.heights_read(height) for _, height in offsets])
        if unused := height_in - len(np.unique(used[used >= 0])):
            log.warn(f"a convolution never reads {unused} of its {height_in} input heights")
        return self

    @classmethod
    def read(cls, reader: Reader) -> ConvolutionModel:
        reader.accept("<ConvolutionModel>")
        filters_in, filters_out, height_in, height_out, subsample = (
            read_dim(reader, f"<{tag}>") for tag in _TAGS
        )
        pairs = read_field(reader, "<Offsets>", reader.int_pair_vector).tolist()
        required = read_field(reader, "<RequiredTimeOffsets>", reader.int_vector).tolist()
        reader.expect("</ConvolutionModel>")
        offsets, required = [(time, height) for time, height in pairs], sorted(set(required))
        self = cls(filters_in, filters_out, height_in, height_out, subsample, offsets, required)
        return self._check(reader)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            "ConvolutionModel",
            **dict(zip(_TAGS, self)),
            Offsets=self.offsets,
            RequiredTimeOffsets=self.required_time_offsets,
        )

    def info(self) -> str:
        offsets = " ".join(f"{time},{height}" for time, height in self.offsets)
        text = settings(**dict(zip(_OPTIONS, self))) + f", {{time,height}}-offsets=[{offsets}]"
        return text.removeprefix(", ") + settings(
            required_time_offsets=f"[{','.join(map(str, self.required_time_offsets))}]",
            input_dim=self.filters_in * self.height_in,
            output_dim=self.filters_out * self.height_out,
        )
