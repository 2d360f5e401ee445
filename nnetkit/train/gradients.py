"""Runs the backward pass of a training plan, and preconditions the gradients that it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from nnetkit.backends.interface import Executable
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import all_to_host, namespace, to_device_of, to_host
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.threads import share_out
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import Outer
from nnetkit.plan.views import Role
from nnetkit.runtime.backends import draw_noise
from nnetkit.train.members import Key, member_of, members
from nnetkit.train.training_plan import (
    EstimatorSections,
    LayerGradient,
    SampleKind,
    TrainingPlan,
    sample_kind,
)
from nnetkit.train.updates.natural_gradient import (
    ArraySamples,
    Estimate,
    EstimatorSettings,
    NotFinite,
    Preconditioner,
    Samples,
    precondition,
)
from nnetkit.train.updates.state import State, stored_like


class _PlanSamples:
    """Samples that lie in the arena. Sections of the plan multiply them; see `Samples`."""

    def __init__(self, plan: Plan, executable: Executable, sections: EstimatorSections) -> None:
        self._plan = plan
        self._executable = executable
        self._sections = sections
        self.shape = sections.shape

    def to_own_device(self, values: FloatArray) -> FloatArray:
        return to_device_of(self._executable.array(self._sections.basis), values)

    def project(self, basis: FloatArray) -> tuple[float, FloatArray]:
        sections, array = self._sections, self._executable.array
        array(sections.basis)[...] = basis[:, : sections.basis.cols]
        if sections.bias_basis:
            array(sections.bias_basis)[0] = basis[:, -1]
        self._executable.run(sections.project_section)
        sample_squares, projection_squares = all_to_host(
            [array(sections.sample_squares), array(sections.projection_squares)]
        )
        energy = float(sample_squares.sum(dtype=np.float64))
        if sections.bias_basis:
            energy += self.shape[0]  # that of the column of ones
        return energy, projection_squares[0].astype(np.float64)

    def correlate(self) -> FloatArray:
        sections, array = self._sections, self._executable.array
        self._executable.run(sections.correlate_section)
        if sections.bias_correlation:
            return np.hstack((array(sections.correlation), array(sections.bias_correlation).T))
        return array(sections.correlation).copy()

    def copy(self) -> FloatArray:
        """A splice is never built, but the steps that correlate X say where its columns lie."""
        sections, array = self._sections, self._executable.array
        samples: FloatArray = namespace(array(sections.basis)).zeros(self.shape, np.float32)
        if sections.bias_basis:
            samples[:, -1] = 1
        for step in self._plan.sections[sections.correlate_section].primitives:
            if isinstance(step, Outer):
                samples[:, step.out.col : step.out.col_end] = array(step.b)
        return samples


def _estimator_settings(member: Any, side: str) -> EstimatorSettings:
    """`side` is "in", "out" or the name of a vector, which has the settings of the input."""
    suffix = "out" if side == "out" else "in"
    return EstimatorSettings(
        rank=max(1, getattr(member, f"rank_{suffix}")),
        alpha=max(0.0, getattr(member, f"alpha_{suffix}")),
        update_period=max(1, member.update_period),
        samples_history=max(1e-6, member.num_samples_history),
        minibatches_history=getattr(member, "num_minibatches_history", 0.0),
    )


def _with_bias_column(weights: FloatArray, bias: FloatArray | None = None) -> FloatArray:
    """The bias as a last column, which is the weight of an input that is always 1."""
    return weights if bias is None else np.hstack((weights, bias.reshape(-1, 1)))


def _split_off_bias(joined: FloatArray, num_tensors: int) -> list[FloatArray]:
    return [joined] if num_tensors == 1 else [joined[:, :-1], joined[:, -1]]


def _damp(tensors: list[FloatArray], sides: dict[str, Preconditioner]) -> None:
    """Precondition the gradient of a layer's weights, and of its bias if it has one, in place."""
    joined, scale = _with_bias_column(*tensors), 1.0
    for side, preconditioner in sides.items():
        if side == "in":
            preconditioner.damp_rows(joined)
        else:
            preconditioner.damp_columns(joined)
        scale *= preconditioner.scale
    for tensor, values in zip(tensors, _split_off_bias(joined, len(tensors))):
        np.multiply(values.reshape(tensor.shape), scale, out=tensor)


@contextmanager
def _blaming(owner: str) -> Iterator[None]:
    try:
        yield
    except NotFinite:
        raise NotFinite(f"the gradient of {quoted(owner)}") from None


class Gradients:
    """`estimates` holds the state of natural gradient. A copy of the dict is a snapshot."""

    def __init__(self, nnet: Nnet, natural: bool) -> None:
        self.estimates: dict[str, Estimate] = {}
        self._members = members(nnet)
        self._natural = natural
        self._storage: dict[Key, FloatArray] = {}  # reused from one minibatch to the next
        self._gradients: dict[Key, FloatArray] = {}  # of the current minibatch
        self._frozen = False
        # Damping, and improving the estimates, wait until all layers can be shared among threads.
        self._waiting: dict[Key, list[Callable[[], None]]] = {}

    def backward(
        self, plan: TrainingPlan, executable: Executable, seed: int, frozen: bool = False
    ) -> dict[Key, FloatArray]:
        """The gradients by component and tensor, after the forward pass and the objective.

        With `frozen`, natural gradient uses its estimates but does not improve them.
        """
        self._gradients, self._waiting, self._frozen = {}, {}, frozen
        sections = plan.plan.sections

        def run_sections(start: int, end: int) -> None:
            for number in range(start, end):
                draw_noise(executable, sections[number], seed)
                executable.run(number)

        next_section = 1
        for gradient in plan.layer_gradients:
            run_sections(next_section, gradient.section + 1)
            self._collect_layer(gradient, plan.plan, executable)
            next_section = gradient.last_section + 1
        run_sections(next_section, len(sections))
        self._finish(list(self._waiting))
        self._collect_summed(executable)
        if self._natural:
            for key, member in self._members.items():
                self._precondition_whole_gradient(key, member)
            self._finish(list(self._waiting))
        return self._gradients

    def _finish(self, members: list[Key]) -> None:
        """Do the work that is waiting for these members."""
        jobs = [job for member in members for job in self._waiting.pop(member, [])]
        share_out(lambda job: job(), jobs)

    def _add(self, member: Key, tensor: str, values: FloatArray, scale: float) -> FloatArray:
        """A component that runs several times, as in a recurrence, gets the sum. Returns that."""
        owner, prefix = member
        key, shape = (owner, prefix + tensor), self._members[member].tensor(tensor).shape
        if key in self._gradients:
            self._gradients[key] += scale * values.reshape(shape)
            return self._gradients[key]
        if key not in self._storage:
            self._storage[key] = namespace(values).empty(shape, np.float32)
        self._gradients[key] = np.multiply(values.reshape(shape), scale, out=self._storage[key])
        return self._gradients[key]

    def _preconditioner(self, key: Key, side: str, samples: Samples) -> Preconditioner:
        """The estimate for this side of this member is improved when the member is finished."""
        owner, prefix = key
        name, settings = f"{owner} {prefix}{side}", _estimator_settings(self._members[key], side)
        old, dim = self.estimates.get(name), samples.shape[1]
        if old and old.basis.shape != (min(settings.rank, dim - 1), dim):
            raise NnetkitError(f"the training state does not fit the model at {quoted(name)}")
        with _blaming(owner):
            preconditioner, next_estimate = precondition(old, samples, settings, self._frozen)

        def improve() -> None:
            with _blaming(owner):
                self.estimates[name] = next_estimate()

        self._waiting.setdefault(key, []).append(improve)
        return preconditioner

    def _collect_layer(self, gradient: LayerGradient, plan: Plan, executable: Executable) -> None:
        """Keep a gradient at which the backward pass has paused, and have it preconditioned."""
        member, scale = gradient.member, 1.0
        self._finish([member])  # in case it has run before
        values = [executable.array(view) for view in gradient.values]
        sides = {
            side: self._preconditioner(member, side, _PlanSamples(plan, executable, sections))
            for side, sections in gradient.estimators.items()
        }
        if gradient.per_frame:
            (frames,) = values
            values = [frames.sum(0, keepdims=True)]
            if frames.shape[1] > 1:
                samples = ArraySamples(frames)
                preconditioner = self._preconditioner(member, gradient.tensors[0], samples)
                preconditioner.damp_rows(values[0])
                scale = preconditioner.scale
        owner, prefix = member
        has_run_before = (owner, prefix + gradient.tensors[0]) in self._gradients
        if sides and has_run_before:  # each term of the sum has preconditioners of its own
            _damp(values, sides)
        kept = [self._add(member, *each, scale) for each in zip(gradient.tensors, values)]
        if sides and not has_run_before:
            self._waiting[member].append(partial(_damp, kept, sides))

    def _collect_summed(self, executable: Executable) -> None:
        """The gradients that the plan adds up by itself, without a pause."""
        for (role, owner, name), values in executable.sums.items():
            if role == Role.GRADIENT:
                member, tensor = member_of(owner, name)
                self._add(member, tensor, values, 1.0)
                values[...] = 0

    def _precondition_whole_gradient(self, key: Key, member: Any) -> None:
        """For the few types whose samples are the rows, or also the columns, of their gradient."""
        kind = sample_kind(member)
        if kind not in (SampleKind.GRADIENT_ROWS, SampleKind.GRADIENT_ROWS_AND_COLUMNS):
            return
        owner, prefix = key
        names = [(owner, prefix + tensor) for tensor in member.parameter_names]
        if names[0] not in self._gradients:
            return
        joined, scale = _with_bias_column(*(self._gradients[name] for name in names)), 1.0
        sides = {"in": joined}
        if kind is SampleKind.GRADIENT_ROWS_AND_COLUMNS:
            sides["out"] = joined.T
        for side, samples in sides.items():
            if samples.shape[1] > 1:
                preconditioner = self._preconditioner(key, side, ArraySamples(samples))
                preconditioner.damp_rows(samples)
                scale *= preconditioner.scale
        for name, values in zip(names, _split_off_bias(joined, len(names))):
            np.multiply(values, scale, out=self._gradients[name])

    def state(self) -> State:
        return {
            f"{name} {field}": np.asarray(to_host(value))
            for name, estimate in self.estimates.items()
            for field, value in zip(Estimate._fields, estimate)
        }

    def restore(self, state: State) -> None:
        self.estimates = {}
        for name in (each.removesuffix(" basis") for each in state if each.endswith(" basis")):
            basis = np.atleast_2d(state[f"{name} basis"]).astype(np.float32)
            variances = stored_like(state, f"{name} variances", np.zeros(len(basis)))
            floor = float(stored_like(state, f"{name} floor", np.array(0.0)))
            steps = int(stored_like(state, f"{name} steps", np.array(0)))
            self.estimates[name] = Estimate(basis, variances, floor, steps)
