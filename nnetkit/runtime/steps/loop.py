"""Runs a step along sequences of unequal lengths, and backpropagates through time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.base.devices import namespace
from nnetkit.runtime.plan_cache import LoadedPlan
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.steps.padded_runs import (
    BACKWARD,
    FORWARD,
    ZEROS,
    Matrices,
    put_padded,
    run_section,
    widths_of,
)
from nnetkit.runtime.steps.step_plan import StepPlan
from nnetkit.runtime.steps.weight_gradients import OPERANDS, GradientSum
from nnetkit.runtime.steps.workspace import RowNetwork, Workspace


class StepLoop:
    """Each row of the step's network is one sample. Its input nodes are of three kinds:

    - one in `sequence_inputs` gets the next row of each sample's sequence at each step;
    - a state, which is a key of `back_edges`, gets that output node's value of the step before;
    - any other is static: it has the same value at all steps.

    A matrix of sequences holds them one after another. A sample whose sequence has ended runs on
    with zeros; those results are dropped, so they get no derivative.
    """

    def __init__(
        self,
        workspace: Workspace,
        step: RowNetwork,
        sequence_inputs: Collection[str],
        sequence_outputs: Collection[str],
        back_edges: Mapping[str, str],
    ) -> None:
        self._workspace, self._step, self._back_edges = workspace, step, back_edges
        self._sequence_inputs, self._sequence_outputs = sequence_inputs, sequence_outputs
        self._plans, self._gradient_plans = workspace.new_cache(), workspace.new_cache()

    def forward(self, inputs: Matrices, lengths: IntArray, seed: int) -> Matrices:
        """From sequences, first states and static inputs, to the sequences of the outputs."""
        self._samples, self._steps = len(lengths), max(1, int(lengths.max()))
        is_real = np.arange(self._steps) < lengths[:, None]
        self._sample_of_row, self._step_of_row = np.nonzero(is_real)

        inputs = {name: self._workspace.to_backend(rows) for name, rows in inputs.items()}
        widths = widths_of(inputs)
        sequences = {name: inputs.pop(name) for name in self._sequence_inputs}
        states = {name: inputs.pop(name) for name in self._back_edges}
        static = self._start_batch(widths, inputs)

        def run(step: int, given: Matrices) -> Matrices:
            frame = self._frames[step if self._step.has_backward else 0]
            return run_section(frame, FORWARD, given | static, seed + step)

        steps, kept = range(self._steps), self._sequence_outputs
        outputs = self._sweep(run, steps, sequences, states, self._back_edges, kept)
        return {name: outputs[name] for name in kept}

    def backward(self, output_derivs: Matrices) -> Matrices:
        """The derivatives by the inputs of the last `forward`. A missing derivative is zero.

        This is the same loop with time, and with each back edge, turned around.
        """
        missing = {name: ZEROS for name in self._sequence_outputs if name not in output_derivs}
        gradient_sum = self._gradient_sum()

        def run(step: int, given: Matrices) -> Matrices:
            results = run_section(self._frames[step], BACKWARD, given | missing)
            if gradient_sum:
                gradient_sum.add(results.pop(OPERANDS))
            return results

        edges = {output: state for state, output in self._back_edges.items()}
        kept = [name for name in self._sequence_inputs if name in self._step.inputs_with_derivs]
        steps, after_last_step = reversed(range(self._steps)), dict.fromkeys(edges, ZEROS)
        input_derivs = self._sweep(run, steps, output_derivs, after_last_step, edges, kept)
        for frame in self._frames[: self._steps]:
            self._workspace.collect_sums(frame.executable)
        if gradient_sum:
            self._workspace.collect_sums(gradient_sum.finish())
        return input_derivs

    def _sweep(
        self,
        run: Callable[[int, Matrices], Matrices],
        steps: Iterable[int],
        sequences: Matrices,
        carried: Matrices,
        edges: Mapping[str, str],
        kept: Collection[str],
    ) -> Matrices:
        """Run the steps. The `kept` results come back as sequences, others as they are at last."""
        by_step = {name: self._time_major(rows) for name, rows in sequences.items()}
        history: Matrices = {}
        for step in steps:
            results = run(step, carried | {name: each[step] for name, each in by_step.items()})
            results = {name: rows[: self._samples] for name, rows in results.items()}
            for name in kept:
                if name not in history:
                    history[name] = self._zeros_like(results[name])
                history[name][step] = results[name]
            carried = {target: results[source].copy() for target, source in edges.items()}
        last = {name: rows.copy() for name, rows in results.items() if name not in kept}
        return last | {name: history[name][self._step_of_row, self._sample_of_row] for name in kept}

    def _zeros_like(self, matrix: NDArray[Any]) -> NDArray[Any]:
        shape = self._steps, self._samples, matrix.shape[1]
        zeros: NDArray[Any] = namespace(matrix).zeros(shape, self._workspace.dtype)
        return zeros

    def _time_major(self, sequences: NDArray[Any]) -> NDArray[Any]:
        padded = self._zeros_like(sequences)
        padded[self._step_of_row, self._sample_of_row] = sequences
        return padded

    def _start_batch(self, widths: Mapping[str, int], static: Matrices) -> Matrices:
        """Load a frame for each step. Returns the static inputs that each step must be fed."""
        rows = rounded_up(self._samples, 4)

        def compile() -> StepPlan:
            return StepPlan(self._workspace.plan_rows(self._step, rows, widths), static)

        # Frames are loaded when a batch first needs them, so the list starts empty.
        entry = self._plans.get((rows, *widths.values()), compile, lambda plan: (plan, []))
        self._plan: StepPlan = entry[0]
        self._frames: list[LoadedPlan] = entry[1]
        needed = self._steps if self._step.has_backward else 1
        new = reversed(range(len(self._frames), needed))  # the last first, so the arena grows once
        self._frames += [self._plans.load(self._plan.for_frame(number)) for number in new][::-1]

        array = self._frames[0].executable.array
        for name, view in self._plan.fed_once.items():
            put_padded(array(view), static[name])
        for view in self._plan.summed_derivs:
            array(view)[...] = 0
        return {name: rows for name, rows in static.items() if name not in self._plan.fed_once}

    def _gradient_sum(self) -> GradientSum | None:
        postponed, plans = self._plan.postponed, self._gradient_plans
        if postponed is None:
            return None
        loaded = plans.get(postponed, postponed.plan, plans.load)
        return GradientSum(loaded)
