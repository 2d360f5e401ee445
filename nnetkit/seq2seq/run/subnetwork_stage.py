"""Runs an nnet3 network, with its context, over sequences of frames."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from nnetkit.backends.interface import Executable
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import put, to_host
from nnetkit.compiler.context import network_context
from nnetkit.compiler.requests import frames_request
from nnetkit.plan.plan import Section
from nnetkit.runtime.backends import draw_noise
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.sequences import padded_rows, picked
from nnetkit.seq2seq.graph.variables import Value, Variable
from nnetkit.seq2seq.run.engine import Engine, rounded_up
from nnetkit.seq2seq.run.frames import Workspace
from nnetkit.seq2seq.run.stages import Derivs, Values, add_deriv


class SubnetworkStage:
    """Each sample is extended by repeating its first and last frames.

    Outside training, how far depends on its own length alone. So its result does not depend on
    the batch, even in a network that looks ahead without bound.
    """

    def __init__(
        self, engine: Engine, name: str, variable: Variable, with_derivs: Collection[Variable]
    ) -> None:
        self._engine, self._name, self._variable = engine, name, variable
        _, self._nnet, self._subsampling = variable.detail
        self._input_derivs = variable.inputs[0] in with_derivs
        self._left, self._right = network_context(self._nnet)
        self._workspace = Workspace(engine)
        self._shapes: dict[tuple[int, int], tuple[list[Section], Executable]] = {}

    def _load(self, steps: int, samples: int) -> None:
        if (steps, samples) not in self._shapes:
            outputs = range(0, steps * self._subsampling, self._subsampling)
            inputs = range(-self._left, outputs[-1] + self._right + 1)
            request, training = (
                frames_request(self._nnet, inputs, outputs, samples),
                self._engine.training,
            )
            request.need_model_derivative = request.store_component_stats = training
            request.inputs[0].has_deriv, request.outputs[0].has_deriv = self._input_derivs, training
            plan = self._engine.plan(self._name, self._nnet, request)
            self._shapes[steps, samples] = plan.sections, self._workspace.load(plan)
        self._sections, self._executable = self._shapes[steps, samples]

    def forward(self, values: Values, seed: int) -> None:
        rows, lengths = values[self._variable.inputs[0]]
        assert lengths is not None
        if not lengths.all():
            raise SequenceError(f"sample {lengths.argmin()} has no frames")
        self._nnet.set_test_mode(not self._engine.training)
        self._input_shape = rows.shape
        own = -(-lengths // self._subsampling)
        padded = np.array([rounded_up(int(each), 4) for each in own])
        if self._engine.training:
            padded[:] = padded.max()
        result = np.empty((own.sum(), self._variable.dim), self._engine.dtype)
        for steps in np.unique(padded).tolist():
            members = np.flatnonzero(padded == steps)
            self._targets = padded_rows(own, steps)[members].T
            output = self._run(rows, lengths, members, steps, seed)
            result[self._targets[self._targets >= 0]] = output[self._targets >= 0]
        values[self._variable] = Value(result, own)

    def _run(
        self, rows: FloatArray, lengths: IntArray, members: IntArray, steps: int, seed: int
    ) -> FloatArray:
        count = len(members) if self._engine.training else rounded_up(len(members), 2)
        self._load(steps, count)
        section, executable, samples = (
            self._sections[0],
            self._executable,
            np.resize(members, count),
        )
        times = np.arange(section.inputs["input"].rows // count)[:, None] - self._left
        starts = (lengths.cumsum() - lengths)[samples]
        self._picks = (starts + np.clip(times, 0, lengths[samples] - 1)).reshape(-1)
        put(executable.array(section.inputs["input"]), rows[self._picks])
        draw_noise(executable, section, seed)
        executable.run(0)
        output = to_host(executable.array(section.outputs["output"]))
        return output.reshape(steps, count, -1)[:, : len(members)]

    def backward(self, derivs: Derivs) -> None:
        if self._variable not in derivs or len(self._sections) < 2:
            return
        section, executable = self._sections[1], self._executable
        given = picked(derivs[self._variable], self._targets.reshape(-1))
        put(executable.array(section.inputs["output"]), given)
        draw_noise(executable, section, 0)
        executable.run(1)
        if self._input_derivs:
            total = np.zeros(self._input_shape, self._engine.dtype)
            np.add.at(total, self._picks, to_host(executable.array(section.outputs["input"])))
            add_deriv(derivs, self._variable.inputs[0], total)
        self._engine.collect(executable)
