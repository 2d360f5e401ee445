"""A chain of row-wise components that acts as one, and keeps no values between the passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import read_dim, read_end, read_field, require, write_fields
from nnetkit.nnet.components.registry import new_component, read_component
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_FROM_FIRST = Property.BACKPROP_ADDS | Property.INPUT_CONTIGUOUS
_FROM_LAST = Property.PROPAGATE_ADDS | Property.BACKPROP_NEEDS_OUTPUT | Property.OUTPUT_CONTIGUOUS
_NO_NESTING = "a CompositeComponent cannot hold another"


class CompositeComponent(UpdatableComponent):
    """The tensors of its members are named `component1.weights` and so on.

    As in Kaldi, test mode does not reach the members.
    """

    def __init__(self, components: Sequence[Component], max_rows_process: int = 4096) -> None:
        self.components = list(components)
        self.max_rows_process = max_rows_process

    @property
    def input_dim(self) -> int:
        return self.components[0].input_dim

    @property
    def output_dim(self) -> int:
        return self.components[-1].output_dim

    @property
    def properties(self) -> Property:
        first, last = self.components[0].properties, self.components[-1].properties
        flags = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT
        flags |= first & _FROM_FIRST | last & _FROM_LAST
        if any(each.properties & Property.UPDATABLE for each in self.components):
            flags |= Property.UPDATABLE
        return flags | Property.BACKPROP_NEEDS_OUTPUT if last & Property.STORES_STATS else flags

    @property
    def reach(self) -> tuple[int, int] | None:
        return (0, 0) if all(each.reach for each in self.components) else None

    def _check(self, source: Reader | ConfigLine) -> CompositeComponent:
        dim = self.input_dim
        for number, each in enumerate(self.components, 1):
            name = f"component{number} ({each.type_name})"
            flags = each.properties & (Property.SIMPLE | Property.RANDOM)
            require(source, flags == Property.SIMPLE, f"{name} is random or not row-wise")
            problem = f"{name} takes {each.input_dim} columns, but the one before gives {dim}"
            require(source, each.input_dim == dim, problem)
            dim = each.output_dim
        return self

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> CompositeComponent:
        components = []
        for number in range(1, line.dim("num-components") + 1):
            text = line.string(f"component{number}")
            with located(f"component{number}"):
                inner = ConfigLine(text)
                require(line, not inner.first_token, "expected key=value pairs only")
                require(line, inner.string("type") != cls.__name__, _NO_NESTING)
                components.append(new_component(inner, rng))
        return cls(components, line.int("max-rows-process", 4096))._check(line)

    @classmethod
    def read(cls, reader: Reader) -> CompositeComponent:
        self = cls([])
        self.read_header(reader)
        self.max_rows_process = read_field(reader, "<MaxRowsProcess>", reader.int)
        for _ in range(read_dim(reader, "<NumComponents>")):
            require(reader, reader.peek_token() != f"<{cls.__name__}>", _NO_NESTING)
            self.components.append(read_component(reader))
        return read_end(reader, self._check(reader))

    def write(self, writer: Writer) -> None:
        writer.token(f"<{self.type_name}>")
        write_fields(writer, **self.header_fields())
        write_fields(
            writer, MaxRowsProcess=self.max_rows_process, NumComponents=len(self.components)
        )
        for each in self.components:
            each.write(writer)
        writer.token(f"</{self.type_name}>")

    def info(self) -> str:
        members = enumerate(self.components, 1)
        parts = (f"sub-component{number} = {{ {each.info()} }}" for number, each in members)
        return f"{self.type_name} {', '.join(parts)}"

    @property
    def parameter_names(self) -> tuple[str, ...]:
        members = enumerate(self.components, 1)
        return tuple(f"component{n}.{name}" for n, each in members for name in each.parameter_names)

    def _member_and_name(self, name: str) -> tuple[Component, str]:
        member, _, own_name = name.partition(".")
        return self.components[int(member.removeprefix("component")) - 1], own_name

    def tensor(self, name: str) -> FloatArray:
        member, name = self._member_and_name(name)
        return member.tensor(name)

    def set_tensor(self, name: str, values: FloatArray) -> None:
        member, name = self._member_and_name(name)
        member.set_tensor(name, values)

    def absorb_stats(self, sums: Mapping[str, FloatArray]) -> None:
        for name, values in sums.items():
            member, own_name = self._member_and_name(name)
            member.absorb_stats({own_name: values})

    def set_learning_rate(self, rate: float) -> None:
        super().set_learning_rate(rate)
        for each in self.components:
            if isinstance(each, UpdatableComponent) and each.parameter_names:
                each.set_learning_rate(self.learning_rate)

    def scale(self, factor: float) -> None:
        for each in self.components:
            each.scale(factor)

    def add(self, factor: float, other: Any) -> None:
        if [*map(type, self.components)] != [*map(type, other.components)]:
            raise NnetkitError("the two CompositeComponents hold different types")
        for own, theirs in zip(self.components, other.components):
            own.add(factor, theirs)

    def zero_stats(self) -> None:
        for each in self.components:
            each.zero_stats()

    @contextmanager
    def _inside(self, b: Builder, position: int) -> Iterator[Component]:
        """Within the block, the builder's tensor names are those of one member."""
        outer, b.prefix = b.prefix, f"{b.prefix}component{position + 1}."
        try:
            yield self.components[position]
        finally:
            b.prefix = outer

    def _pieces(self, rows: int) -> list[tuple[int, int]]:
        """The first row and the size of each piece of at most `max_rows_process` rows."""
        most = self.max_rows_process if self.max_rows_process > 0 else rows
        return [(start, min(most, rows - start)) for start in range(0, rows, most)]

    def _run(self, b: Builder, x: View, y: View | None, count: int) -> tuple[list[View], list[Any]]:
        """The input and the outputs of the first `count` members, and their memos."""
        values, memos = [x], []
        for position in range(count):
            with self._inside(b, position) as member:
                if y and position == count - 1:
                    out = y
                else:
                    out = b.temporary(x.rows, member.output_dim)
                    if member.properties & Property.PROPAGATE_ADDS:
                        b.copy(out, 0)
                memos.append(member.forward(b, values[-1], out, None))
                values.append(out)
        return values, memos

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        for piece in self._pieces(x.rows):
            self._run(b, x.row_range(*piece), y.row_range(*piece), len(self.components))

    def backward(self, b: Builder, step: Backward) -> None:
        for piece in self._pieces(step.dy.rows):
            x, y, dx = (each and each.row_range(*piece) for each in (step.x, step.y, step.dx))
            if x:
                self._backward_piece(b, x, y, step.dy.row_range(*piece), dx, step.update)

    def _backward_piece(
        self, b: Builder, x: View, y: View | None, dy: View, dx: View | None, update: bool
    ) -> None:
        """The forward pass kept nothing, so it runs again. The last output is given as `y`."""
        count = len(self.components)
        last_needs_memo = Property.USES_MEMO in self.components[-1].properties
        values, memos = self._run(b, x, None, count if last_needs_memo else count - 1)
        outputs, memos = [*values[1:], y], [*memos, None]
        for position in reversed(range(count)):
            with self._inside(b, position) as member:
                source, out, memo = values[position], outputs[position], memos[position]
                if update and out and member.properties & Property.STORES_STATS:
                    member.store_stats(b, source, out, memo)
                source_deriv = b.like(source) if position else dx
                if position and source_deriv and member.properties & Property.BACKPROP_ADDS:
                    b.copy(source_deriv, 0)
                member.backward(b, Backward(source, out, dy, source_deriv, None, memo, update))
                dy = source_deriv or dy
