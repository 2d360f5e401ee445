"""Lays out the plan of one step so that a loop can run it many times in one arena."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from nnetkit.lowering.arena import place
from nnetkit.lowering.forwarding import as_copy
from nnetkit.lowering.regions import box_of, fills_box
from nnetkit.plan.plan import Placement, Plan, Section
from nnetkit.plan.primitives import Map, Op, read_views, written_views
from nnetkit.plan.views import View
from nnetkit.runtime.steps.padded_runs import BACKWARD, FORWARD
from nnetkit.runtime.steps.weight_gradients import PostponedGradients, postpone_gradients


class StepPlan:
    """Takes over a plan, and changes it. The arena then has three parts:

    1. scratch space, which every step overwrites;
    2. what lasts through all steps: static inputs, and the sums of their derivatives;
    3. in training, a frame for each step, with what its backward pass needs from its forward pass.
    """

    def __init__(self, plan: Plan, static_inputs: Collection[str]) -> None:
        self._plan = plan
        self.postponed: PostponedGradients | None = None
        self.summed_derivs: list[View] = []
        has_backward = len(plan.sections) > BACKWARD
        if has_backward:
            self.postponed = postpone_gradients(plan)
            derivs = plan.sections[BACKWARD].outputs
            self.summed_derivs = [_sum_over_steps(plan, n) for n in static_inputs if n in derivs]
        self.fed_once = unchanged_inputs(plan, static_inputs)

        lasting = [view.buffer for view in (*self.summed_derivs, *self.fed_once.values())]
        self._shared, scratch_size = place(plan.buffers, plan.sections)
        placements, self._frames_start = self._one_after_another(lasting, scratch_size)
        self._shared |= placements

        saved: set[int] = set()
        if has_backward:
            in_both = _buffers_used(plan.sections[FORWARD]) & _buffers_used(plan.sections[BACKWARD])
            saved = (in_both & self._shared.keys()) - set(lasting)
        self._in_frame, self._frame_size = self._one_after_another(sorted(saved), 0)

    def _one_after_another(
        self, buffers: Iterable[int], offset: int
    ) -> tuple[dict[int, Placement], int]:
        """Placements from `offset` on that do not overlap, and where they end."""
        placements = {}
        for number in buffers:
            stride = self._shared[number].stride
            placements[number] = Placement(offset, stride)
            offset += stride * self._plan.buffers[number].rows
        return placements, offset

    def for_frame(self, frame: int) -> Plan:
        start = self._frames_start + frame * self._frame_size
        placements = dict(self._shared)
        for number, (offset, stride) in self._in_frame.items():
            placements[number] = Placement(start + offset, stride)
        return Plan(self._plan.buffers, self._plan.sections, placements, start + self._frame_size)


def unchanged_inputs(plan: Plan, names: Collection[str]) -> dict[str, View]:
    """Those of the named inputs that the plan does not overwrite by working in place."""
    primitives = [each for section in plan.sections for each in section.primitives]
    written = {view.buffer for each in primitives for view in written_views(each)}
    inputs = plan.sections[FORWARD].inputs
    return {name: inputs[name] for name in names if inputs[name].buffer not in written}


def _buffers_used(section: Section) -> set[int]:
    views = [*section.inputs.values(), *section.outputs.values()]
    views += [noise.view for noise in section.noise]
    for primitive in section.primitives:
        views += read_views(primitive) + written_views(primitive)
    return {view.buffer for view in views}


def _sum_over_steps(plan: Plan, name: str) -> View:
    """Make the derivative by an input a running sum, which each step's backward pass adds to."""
    section = plan.sections[BACKWARD]
    deriv = section.outputs[name]
    total = section.outputs[name] = plan.new_buffer(deriv.rows, deriv.cols)
    writer = _only_writer(section, deriv)
    if writer is None:
        section.primitives.append(Map(total, Op.COPY, (deriv,), accumulate=True))
        section.labels.append(name)
        return total

    # An attention memory is large, so it pays to add its derivative where that is computed.
    copied = as_copy(writer) if writer.alpha == 1 and writer.out == deriv else None
    if copied and (earlier := _only_writer(section, copied.view, but_for=writer)):
        number = _position(section, writer)
        del section.primitives[number], section.labels[number]
        writer = earlier
    out = writer.out._replace(buffer=total.buffer, row=0, col=0)
    section.primitives[_position(section, writer)] = writer._replace(out=out, accumulate=True)
    return total


def _position(section: Section, primitive: Map) -> int:
    return next(number for number, each in enumerate(section.primitives) if each is primitive)


def _only_writer(section: Section, view: View, but_for: Map | None = None) -> Map | None:
    """A Map that fills the view, if nothing else uses any part of it."""
    if any(view.overlaps(each) for each in (*section.inputs.values(), *section.outputs.values())):
        return None
    users = [
        each
        for each in section.primitives
        for used in read_views(each) + written_views(each)
        if used.overlaps(view) and each is not but_for
    ]
    if len(users) != 1 or type(users[0]) is not Map or view.blocks > 1:
        return None
    out = users[0].out
    is_whole_view = out.overlaps(view) and box_of(out) == box_of(view) and fills_box(out)
    return users[0] if is_whole_view and fills_box(view) else None
