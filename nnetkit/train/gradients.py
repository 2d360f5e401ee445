"""Runs the backward pass of a training plan, and preconditions the gradients that it gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from nnetkit.backends.interface import Executable
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import all_to_host, beside, namespace, to_host
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.nnet.network import Nnet
from nnetkit.plan.views import Role
from nnetkit.runtime.backends import draw_noise
from nnetkit.train.members import Key, members
from nnetkit.train.taps import Method, Side, Tap, TrainingPlan, method_of
from nnetkit.train.updates.natural_gradient import (
    ArraySamples,
    Estimate,
    NotFinite,
    Preconditioner,
    Samples,
    Settings,
    precondition,
)
from nnetkit.train.updates.state import State, stored_like


class _PlanSamples:
    """Samples that lie in the arena, and the sections that multiply them."""

    def __init__(self, executable: Executable, side: Side) -> None:
        self._executable, self._side, self.shape = executable, side, side.shape

    def beside(self, values: FloatArray) -> FloatArray:
        return beside(self._executable.array(self._side.basis), values)

    def project(self, basis: FloatArray) -> tuple[float, FloatArray]:
        side, array = self._side, self._executable.array
        array(side.basis)[...] = basis[:, : side.basis.cols]
        if side.basis_of_ones:
            array(side.basis_of_ones)[0] = basis[:, -1]
        self._executable.run(side.section)
        energy, along = all_to_host([array(side.energy), array(side.along)])
        ones = self.shape[0] if side.basis_of_ones else 0
        return float(energy.sum(dtype=np.float64)) + ones, along[0].astype(np.float64)

    def correlate(self) -> FloatArray:
        side, array = self._side, self._executable.array
        self._executable.run(side.section + 1)
        if side.correlation_of_ones:
            return np.hstack((array(side.correlation), array(side.correlation_of_ones).T))
        return array(side.correlation)


def _settings(member: Any, side: str) -> Settings:
    suffix = "out" if side == "out" else "in"
    return Settings(
        max(1, getattr(member, f"rank_{suffix}")),
        max(0.0, getattr(member, f"alpha_{suffix}")),
        max(1, member.update_period),
        max(1e-6, member.num_samples_history),
        getattr(member, "num_minibatches_history", 0.0),
    )


def _joined(weights: FloatArray, bias: FloatArray | None = None) -> FloatArray:
    """The bias as a last column, which is the weight of an input that is always 1."""
    return weights if bias is None else np.hstack((weights, bias.reshape(-1, 1)))


def _parted(joined: FloatArray, count: int) -> list[FloatArray]:
    return [joined] if count == 1 else [joined[:, :-1], joined[:, -1]]


class Gradients:
    """`estimates` holds the state of natural gradient. A copy of the dict is a snapshot."""

    def __init__(self, nnet: Nnet, natural: bool) -> None:
        self.estimates: dict[str, Estimate] = {}
        self._members, self._natural = members(nnet), natural
        self._arrays: dict[Key, FloatArray] = {}  # reused from one minibatch to the next
        self._found: dict[Key, FloatArray] = {}
        self._frozen = False

    def backward(
        self, plan: TrainingPlan, executable: Executable, seed: int, frozen: bool = False
    ) -> dict[Key, FloatArray]:
        """By component and tensor. With `frozen` the estimates are used but not improved."""
        self._found, self._frozen, section = {}, frozen, 1
        sections = plan.plan.sections
        for tap in (*plan.taps, None):
            for number in range(section, tap.section + 1 if tap else len(sections)):
                draw_noise(executable, sections[number], seed)
                executable.run(number)
            if tap:
                self._take(tap, executable)
                section = tap.section + 1 + 2 * len(tap.sides)
        for (role, owner, name), values in executable.sums.items():
            if role == Role.GRADIENT:
                prefix, dot, tensor = name.rpartition(".")
                self._add((owner, prefix + dot), tensor, values, 1.0)
                values[...] = 0
        for key, member in self._members.items():
            if self._natural and method_of(member) in (Method.ROWS, Method.ROWS_AND_COLUMNS):
                self._precondition_whole(key, member)
        return self._found

    def _add(self, member: Key, tensor: str, values: FloatArray, scale: float) -> None:
        key, shape = (member[0], member[1] + tensor), self._members[member].tensor(tensor).shape
        if key in self._found:
            self._found[key] += scale * values.reshape(shape)
            return
        if key not in self._arrays:
            self._arrays[key] = namespace(values).empty(shape, np.float32)
        self._found[key] = np.multiply(values.reshape(shape), scale, out=self._arrays[key])

    def _preconditioner(self, member: Key, side: str, samples: Samples) -> Preconditioner:
        name, settings = f"{member[0]} {member[1]}{side}", _settings(self._members[member], side)
        old, dim = self.estimates.get(name), samples.shape[1]
        if old and old.basis.shape != (min(settings.rank, dim - 1), dim):
            raise NnetkitError(f"the training state does not fit the model at {quoted(name)}")
        try:
            found, self.estimates[name] = precondition(old, samples, settings, self._frozen)
        except NotFinite:
            raise NotFinite(f"the gradient of {quoted(member[0])}") from None
        return found

    def _take(self, tap: Tap, executable: Executable) -> None:
        values, scale = [executable.array(view) for view in tap.values], 1.0
        if tap.per_frame:
            frames, values = values[0], [values[0].sum(0, keepdims=True)]
            if frames.shape[1] > 1:
                found = self._preconditioner(tap.member, tap.tensors[0], ArraySamples(frames))
                found.damp_rows(values[0])
                scale = found.scale
        elif tap.sides:
            joined = _joined(*values)
            for name, side in tap.sides.items():
                found = self._preconditioner(tap.member, name, _PlanSamples(executable, side))
                (found.damp_rows if name == "in" else found.damp_columns)(joined)
                scale *= found.scale
            values = _parted(joined, len(values))
        for tensor, each in zip(tap.tensors, values):
            self._add(tap.member, tensor, each, scale)

    def _precondition_whole(self, key: Key, member: Any) -> None:
        names = [(key[0], key[1] + tensor) for tensor in member.parameter_names]
        if names[0] not in self._found:
            return
        joined, scale = _joined(*(self._found[name] for name in names)), 1.0
        both = method_of(member) is Method.ROWS_AND_COLUMNS
        for side, samples in (("in", joined), ("out", joined.T))[: 1 + both]:
            if samples.shape[1] > 1:
                found = self._preconditioner(key, side, ArraySamples(samples))
                found.damp_rows(samples)
                scale *= found.scale
        for name, values in zip(names, _parted(joined, len(names))):
            np.multiply(values, scale, out=self._found[name])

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
            variances, floor, steps = (
                stored_like(state, f"{name} {field}", np.array(like))
                for field, like in zip(Estimate._fields[1:], ([0.0] * len(basis), 0.0, 0))
            )
            self.estimates[name] = Estimate(basis, variances, float(floor), int(steps))
