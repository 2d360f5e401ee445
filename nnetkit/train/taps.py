"""Lowers a training computation so that the backward pass stops at each layer's gradient.

Natural gradient multiplies a layer's inputs X and output derivatives Y by two matrices. The same
gradient comes from multiplying the much smaller Y.T @ X by them, so X and Y are only read: for
their projections on the estimators' bases, which extra sections of the plan compute.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import NnetComputation
from nnetkit.lowering.lower import finish
from nnetkit.lowering.translate import Translator
from nnetkit.nnet.component import Component, Property
from nnetkit.nnet.network import Nnet
from nnetkit.plan.builder import Builder
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.primitives import Op, Outer
from nnetkit.plan.views import Role, View
from nnetkit.train.members import Key, members

REPAIR = "self_repair"  # the name of a tensor that the trainer supplies


class Method(Enum):
    """What a component's estimators take as samples."""

    PLAIN = 0
    FRAMES = 1  # each frame's input and output derivative, or its own gradient of a vector
    ROWS = 2  # the rows of the whole gradient
    ROWS_AND_COLUMNS = 3


_WHOLE_GRADIENT = {
    "LstmNonlinearityComponent": Method.ROWS,
    "NaturalGradientRepeatedAffineComponent": Method.ROWS,
    "TimeHeightConvolutionComponent": Method.ROWS_AND_COLUMNS,
}


def method_of(component: Any) -> Method:
    if not getattr(component, "use_natural_gradient", False) or component.is_gradient:
        return Method.PLAIN
    return _WHOLE_GRADIENT.get(component.type_name, Method.FRAMES)


class Side(NamedTuple):
    """The two sections that serve one estimator, with what they read and write."""

    section: int  # projects; the next one correlates
    shape: tuple[int, int]
    basis: View
    energy: View
    along: View
    correlation: View
    # Where the samples end in a column of ones: that column of the basis and of the correlation.
    basis_of_ones: View | None
    correlation_of_ones: View | None


class Tap(NamedTuple):
    """After section `section`, `values` hold the gradients of the member's `tensors`.

    With `per_frame`, the one value has a row for each frame, and the gradient is their sum.
    """

    section: int
    member: Key
    tensors: tuple[str, ...]
    values: tuple[View, ...]
    sides: dict[str, Side]
    per_frame: bool = False


class TrainingPlan(NamedTuple):
    plan: Plan
    taps: list[Tap]
    derivs: dict[str, View]  # where the objective puts them


class _TappingBuilder(Builder):
    def __init__(self, nnet: Nnet, natural: bool, repaired: frozenset[Key]) -> None:
        super().__init__(nnet.tensor)
        self.taps: list[Tap] = []
        self._members, self._natural, self._repaired = members(nnet), natural, repaired

    @property
    def _member(self) -> Key:
        return self.owner, self.prefix

    @property
    def _wants_frames(self) -> bool:
        return self._natural and method_of(self._members[self._member]) is Method.FRAMES

    def repair(self, rows: int, cols: int) -> View | None:
        if self._member not in self._repaired:
            return None
        return self._bound(Role.PARAMETER, REPAIR, (rows, cols))

    def _next_section(self, *results: View | None) -> int:
        """End the section, keeping some views for the caller, and return its number."""
        self.sections[-1].outputs |= _named(results)
        self.sections.append(Section())
        return len(self.sections) - 2

    def sum(self, out: View, axis: int, a: View, b: View | None = None, **scaling: Any) -> View:
        buffer = self.buffers[out.buffer]
        if buffer.role != Role.GRADIENT or not self._wants_frames:
            return super().sum(out, axis, a, b, **scaling)
        rows = self.map(self.like(a), Op.MUL, a, b) if b else self.copy(self.like(a), a)
        tensors = (buffer.name.removeprefix(self.prefix),)
        self.taps.append(Tap(self._next_section(rows), self._member, tensors, (rows,), {}, True))
        return out

    def affine_gradient(
        self, parts: View | Sequence[View], out_deriv: View, weights: str, bias: str | None = None
    ) -> None:
        parts = [parts] if isinstance(parts, View) else list(parts)
        values = [self._outer(out_deriv, parts)]
        if bias:
            values.append(self.sum(self.temporary(1, out_deriv.cols), 0, out_deriv))
        section, sides = self._next_section(*values), {}
        if self._wants_frames:
            member = self._members[self._member]
            for name, samples, ones, rank in (
                ("in", parts, bool(bias), member.rank_in),
                ("out", [out_deriv], False, member.rank_out),
            ):
                dim = sum(part.cols for part in samples) + ones
                if dim > 1:
                    sides[name] = self._side(samples, dim, ones, max(1, min(rank, dim - 1)))
        tensors = (weights, bias) if bias else (weights,)
        self.taps.append(Tap(section, self._member, tensors, tuple(values), sides))

    def _outer(self, a: View, parts: Sequence[View]) -> View:
        """a.T @ [parts side by side]."""
        out, col = self.copy(self.temporary(a.cols, sum(part.cols for part in parts)), 0), 0
        for part in parts:
            self.emit(Outer(out.col_range(col, part.cols), a, part))
            col += part.cols
        return out

    def _side(self, parts: Sequence[View], dim: int, ones: bool, rank: int) -> Side:
        first, rows = self.sections[-1], parts[0].height
        known = len(self.buffers)
        basis, basis_of_ones = self.temporary(rank, dim - ones), None
        if ones:
            basis_of_ones = self.temporary(1, rank)
        projected = self.product(self.temporary(rows, rank), parts, basis, bias=basis_of_ones)
        along = self.sum(self.temporary(1, rank), 0, projected, projected)
        energy, col = self.temporary(1, basis.cols), 0
        for part in parts:
            self.sum(energy.col_range(col, part.cols), 0, part, part)
            col += part.cols
        section = self._next_section(energy, along)
        correlation = self._outer(projected, parts)
        of_ones = self.sum(self.temporary(1, rank), 0, projected) if ones else None
        # Both sections may run again, so all their buffers are held from first to last.
        own = [View(n, 0, b.rows, 0, b.cols) for n, b in enumerate(self.buffers) if n >= known]
        first.inputs |= _named(own)
        self._next_section(*own)
        return Side(section, (rows, dim), basis, energy, along, correlation, basis_of_ones, of_ones)


def _named(views: Sequence[View | None]) -> dict[str, View]:
    return {f"buffer {view.buffer}": view for view in views if view}


class _TrainingTranslator(Translator):
    def updates(self, command: Command, component: Component) -> bool:
        """For a component without parameters, this is whether it keeps statistics."""
        wanted = component.is_trained or Property.UPDATABLE not in component.properties
        return wanted and command.type is CommandType.BACKPROP


def lower_for_training(
    nnet: Nnet, computation: NnetComputation, natural: bool, repaired: frozenset[Key]
) -> TrainingPlan:
    translator = _TrainingTranslator(nnet, computation)
    builder = translator.builder = _TappingBuilder(nnet, natural, repaired)
    translator.translate(computation.commands)
    sections, derivs = builder.sections, {}
    if len(sections) > 1:
        derivs = dict(sections[1].inputs)
        # The objective reads the outputs while it writes the derivatives.
        sections[1].inputs |= _named(list(sections[0].outputs.values()))
    for tap in builder.taps:  # its gradients are read after its estimators have run
        last = max((side.section + 1 for side in tap.sides.values()), default=tap.section)
        sections[last].outputs |= _named(tap.values)
    return TrainingPlan(finish(builder.buffers, sections), builder.taps, derivs)
