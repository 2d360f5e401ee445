"""Bases for the two common ways in which a component's sizes are given."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from nnetkit.nnet.component import Component
from nnetkit.nnet.components.fields import read_dim, read_end, require_multiple, write_tagged
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer


R = TypeVar("R", bound="ReducingComponent")


class SameDimComponent(Component):
    """Its input and its output have `dim` columns."""

    dim: int

    @property
    def input_dim(self) -> int:
        return self.dim

    @property
    def output_dim(self) -> int:
        return self.dim


class ReducingComponent(Component):
    """Its input is `ratio` times as wide as its output."""

    input_dim = output_dim = 0

    def __init__(self, input_dim: int, output_dim: int) -> None:
        self.input_dim = input_dim
        self.output_dim = output_dim

    @property
    def ratio(self) -> int:
        return self.input_dim // self.output_dim

    @classmethod
    def from_config(cls: type[R], line: ConfigLine, rng: np.random.Generator) -> R:
        self = cls(line.dim("input-dim"), line.dim("output-dim"))
        require_multiple(line, input_dim=self.input_dim, output_dim=self.output_dim)
        return self

    @classmethod
    def read_dims(cls: type[R], reader: Reader) -> R:
        self = cls(read_dim(reader, "<InputDim>"), read_dim(reader, "<OutputDim>"))
        require_multiple(reader, input_dim=self.input_dim, output_dim=self.output_dim)
        return self

    @classmethod
    def read(cls: type[R], reader: Reader) -> R:
        return read_end(reader, cls.read_dims(reader))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, InputDim=self.input_dim, OutputDim=self.output_dim)
