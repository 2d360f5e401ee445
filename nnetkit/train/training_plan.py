"""Lowers a training computation to a plan whose backward pass pauses at each layer's gradient.

A plan is a list of sections, and the caller runs them one at a time. Section 0 is the forward
pass. The backward pass is cut after each gradient, so that `gradients.py` can precondition it
while the layer's operands are still in the arena.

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
from nnetkit.lowering.accumulating import add_in_products
from nnetkit.lowering.arena import place_tightly
from nnetkit.lowering.in_place import write_in_place
from nnetkit.lowering.lower import improve
from nnetkit.lowering.recompute import recompute_cheap_values
from nnetkit.lowering.signs import drop_needless_signs
from nnetkit.lowering.translate import CommandTranslator
from nnetkit.nnet.component import Component, Property
from nnetkit.nnet.network import Nnet
from nnetkit.plan.builder import Builder
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.primitives import Op, Outer, Reduce, written_views
from nnetkit.plan.views import Role, View
from nnetkit.train.members import Key, members

REPAIR = "self_repair"  # the name of a tensor that the trainer supplies


class SampleKind(Enum):
    """The vectors whose covariance a component's natural gradient estimates."""

    NONE = 0  # the component takes the plain gradient
    FRAMES = 1  # each frame's input and output derivative, or its own gradient of a vector
    GRADIENT_ROWS = 2  # the rows of the minibatch's whole gradient
    GRADIENT_ROWS_AND_COLUMNS = 3


_SAMPLE_KINDS = {
    "LstmNonlinearityComponent": SampleKind.GRADIENT_ROWS,
    "NaturalGradientRepeatedAffineComponent": SampleKind.GRADIENT_ROWS,
    "TimeHeightConvolutionComponent": SampleKind.GRADIENT_ROWS_AND_COLUMNS,
}


def sample_kind(component: Any) -> SampleKind:
    if not getattr(component, "use_natural_gradient", False) or component.is_gradient:
        return SampleKind.NONE
    return _SAMPLE_KINDS.get(component.type_name, SampleKind.FRAMES)


class EstimatorSections(NamedTuple):
    """Two sections that multiply samples X, a layer's inputs or derivatives, by a basis B.

    A bias is the weight of an input that is always 1. That column of ones is not stored in X, so
    the last column of B and of the correlation have views of their own; they are None without it.
    """

    project_section: int  # reads `basis`, and writes the two sums of squares
    correlate_section: int  # writes `correlation`
    shape: tuple[int, int]  # of X, with the column of ones
    basis: View
    sample_squares: View  # summed over each column of X
    projection_squares: View  # summed over each column of X @ B.T
    correlation: View  # B @ X.T @ X
    bias_basis: View | None
    bias_correlation: View | None


class LayerGradient(NamedTuple):
    """After section `section` has run, `values` hold the gradients of the member's `tensors`.

    With `per_frame`, the one value has a row for each frame, and the gradient is their sum.
    """

    section: int
    member: Key
    tensors: tuple[str, ...]
    values: tuple[View, ...]
    estimators: dict[str, EstimatorSections]  # "in" for the inputs, "out" for the derivatives
    per_frame: bool = False

    @property
    def last_section(self) -> int:
        """The sections of its estimators come directly after its own."""
        return max([self.section, *(each.correlate_section for each in self.estimators.values())])


class TrainingPlan(NamedTuple):
    plan: Plan
    layer_gradients: list[LayerGradient]  # in the order of the backward pass
    derivs: dict[str, View]  # by output; the objective writes them


class _PausingBuilder(Builder):
    """Ends a section wherever a component asks for a gradient, and notes where that lies."""

    def __init__(self, nnet: Nnet, natural: bool, repaired: frozenset[Key]) -> None:
        super().__init__(nnet.tensor)
        self.layer_gradients: list[LayerGradient] = []
        self._members = members(nnet)
        self._natural = natural
        self._repaired = repaired

    @property
    def _member(self) -> Key:
        """The component whose primitives are being built."""
        return self.owner, self.prefix

    @property
    def _samples_frames(self) -> bool:
        return self._natural and sample_kind(self._members[self._member]) is SampleKind.FRAMES

    def repair(self, rows: int, cols: int) -> View | None:
        if self._member not in self._repaired:
            return None
        return self._bound(Role.PARAMETER, REPAIR, (rows, cols))

    def _end_section(self, *results: View) -> int:
        """Keep these views for the caller, start a new section, and return the old one's number."""
        self.sections[-1].outputs |= _named(results)
        self.sections.append(Section())
        return len(self.sections) - 2

    def sum(self, out: View, axis: int, a: View, b: View | None = None, **scaling: Any) -> View:
        """The gradient of a vector is a sum over frames. Natural gradient needs its terms."""
        buffer = self.buffers[out.buffer]
        if buffer.role != Role.GRADIENT or not self._samples_frames:
            return super().sum(out, axis, a, b, **scaling)
        terms = self.map(self.like(a), Op.MUL, a, b) if b else self.copy(self.like(a), a)
        tensor, section = buffer.name.removeprefix(self.prefix), self._end_section(terms)
        self.layer_gradients.append(
            LayerGradient(section, self._member, (tensor,), (terms,), {}, per_frame=True)
        )
        return out

    def affine_gradient(
        self, parts: View | Sequence[View], out_deriv: View, weights: str, bias: str | None = None
    ) -> None:
        parts = [parts] if isinstance(parts, View) else list(parts)
        gradients = {weights: self._outer(out_deriv, parts)}
        if bias:
            gradients[bias] = self._sum_early(out_deriv)
        deriv_squares = self._sum_early(out_deriv, out_deriv) if self._samples_frames else None
        section = self._end_section(*gradients.values())
        estimators = {}
        if self._samples_frames:
            member = self._members[self._member]
            for side, samples, has_bias, rank, squares in (
                ("in", parts, bool(bias), member.rank_in, None),
                ("out", [out_deriv], False, member.rank_out, deriv_squares),
            ):
                dim = sum(part.cols for part in samples) + has_bias
                if dim > 1:  # a single column has no directions to tell apart
                    rank = max(1, min(rank, dim - 1))
                    estimators[side] = self._estimator_sections(
                        samples, dim, has_bias, rank, squares
                    )
        tensors, values = tuple(gradients), tuple(gradients.values())
        self.layer_gradients.append(
            LayerGradient(section, self._member, tensors, values, estimators)
        )

    def _sum_early(self, a: View, b: View | None = None) -> View:
        """A sum down columns, next to the step that wrote them, to share its pass over memory."""
        section, out = self.sections[-1], self.temporary(1, a.cols)
        position = len(section.primitives)
        while position and not any(
            map(a.overlaps, written_views(section.primitives[position - 1]))
        ):
            position -= 1
        section.primitives.insert(position, Reduce(out, 0, a, b))
        section.labels.insert(position, self.label)
        return out

    def _outer(self, a: View, parts: Sequence[View]) -> View:
        """a.T @ [parts side by side]."""
        out = self.copy(self.temporary(a.cols, sum(part.cols for part in parts)), 0)
        col = 0
        for part in parts:
            self.emit(Outer(out.col_range(col, part.cols), a, part))
            col += part.cols
        return out

    def _estimator_sections(
        self, parts: Sequence[View], dim: int, has_bias: bool, rank: int, squares: View | None
    ) -> EstimatorSections:
        """The samples are the rows of the parts, side by side. Their `squares` may be summed."""
        rows, first_buffer = parts[0].height, len(self.buffers)
        basis = self.temporary(rank, dim - has_bias)
        bias_basis = self.temporary(1, rank) if has_bias else None
        projection = self.product(self.temporary(rows, rank), parts, basis, bias=bias_basis)
        projection_squares = self.sum(self.temporary(1, rank), 0, projection, projection)
        sample_squares, col = squares or self.temporary(1, basis.cols), 0
        for part in [] if squares else parts:
            self.sum(sample_squares.col_range(col, part.cols), 0, part, part)
            col += part.cols
        project_section = self._end_section(sample_squares, projection_squares)

        correlation = self._outer(projection, parts)
        bias_correlation = self.sum(self.temporary(1, rank), 0, projection) if has_bias else None
        # Both sections may run several times, so no other buffer may take their memory between.
        own_buffers = [
            View(number, 0, buffer.rows, 0, buffer.cols)
            for number, buffer in enumerate(self.buffers[first_buffer:], first_buffer)
        ]
        own_buffers.append(sample_squares)
        self.sections[project_section].inputs |= _named(own_buffers)
        return EstimatorSections(
            project_section,
            self._end_section(*own_buffers),
            (rows, dim),
            basis,
            sample_squares,
            projection_squares,
            correlation,
            bias_basis,
            bias_correlation,
        )


def _named(views: Sequence[View]) -> dict[str, View]:
    """As inputs or outputs of a section, which keeps their memory from being reused."""
    return {f"buffer {view.buffer}": view for view in views}


class _TrainingTranslator(CommandTranslator):
    def updates(self, command: Command, component: Component) -> bool:
        """For a component without parameters, this is whether it keeps statistics."""
        wanted = component.is_trained or Property.UPDATABLE not in component.properties
        return wanted and command.type is CommandType.BACKPROP


def lower_for_training(
    nnet: Nnet, computation: NnetComputation, natural: bool, repaired: frozenset[Key]
) -> TrainingPlan:
    """`natural` switches natural gradient on. `repaired` are the members that use self-repair."""
    translator = _TrainingTranslator(nnet, computation)
    builder = translator.builder = _PausingBuilder(nnet, natural, repaired)
    translator.translate(computation.commands)
    sections, derivs = builder.sections, {}
    if len(sections) > 1:
        forward, backward = sections[:2]
        derivs = dict(backward.inputs)
        # The objective reads the outputs while it writes the derivatives.
        backward.inputs |= _named(list(forward.outputs.values()))
    for gradient in builder.layer_gradients:  # it is read after its estimators have run
        sections[gradient.last_section].outputs |= _named(gradient.values)
    buffers = builder.buffers
    improve(buffers, sections)
    # These run as often as natural gradient needs them, which may be never.
    estimator_sections = {
        number
        for gradient in builder.layer_gradients
        for number in range(gradient.section + 1, gradient.last_section + 1)
    }
    add_in_products(buffers, sections)
    drop_needless_signs(buffers, sections)
    recompute_cheap_values(buffers, sections, estimator_sections)
    write_in_place(buffers, sections, estimator_sections)
    plan = Plan(
        buffers, sections, *place_tightly(buffers, sections), weights_change=len(sections) > 1
    )
    return TrainingPlan(plan, builder.layer_gradients, derivs)
