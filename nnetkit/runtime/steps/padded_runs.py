"""Runs plans on batches of any size, by padding them to one of a few compiled sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.devices import put
from nnetkit.plan.plan import Plan
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.plan_cache import LoadedPlan
from nnetkit.runtime.steps.workspace import RowNetwork, Workspace

Matrices = dict[str, NDArray[Any]]  # by the name of an input or output node

FORWARD, BACKWARD = 0, 1  # the sections of a plan
ZEROS = np.zeros((0, 1))  # no rows, which padding turns into a matrix of zeros


def widths_of(matrices: Mapping[str, NDArray[Any]]) -> dict[str, int]:
    return {name: matrix.shape[1] for name, matrix in matrices.items()}


def put_padded(target: NDArray[Any], rows: NDArray[Any]) -> None:
    """Fill the first rows of `target`, and set the rest to zero."""
    if len(rows):
        put(target[: len(rows)], rows)
    if len(rows) < len(target):
        target[len(rows) :] = 0


def run_section(loaded: LoadedPlan, number: int, inputs: Matrices, seed: int = 0) -> Matrices:
    """The outputs include the padding, and last until the arena's next run."""
    section, executable = loaded.plan.sections[number], loaded.executable
    for name, rows in inputs.items():
        put_padded(executable.array(section.inputs[name]), rows)
    draw_noise(executable, section, seed)
    executable.run(number)
    return {name: executable.array(view) for name, view in section.outputs.items()}


class PaddedRunner:
    """One computation outside any loop. `backward` belongs to the last forward run."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._plans = workspace.new_cache()

    def forward(
        self, shape: Hashable, compile: Callable[[], Plan], inputs: Matrices, seed: int
    ) -> Matrices:
        self._loaded: LoadedPlan = self._plans.get(shape, compile, self._plans.load)
        return run_section(self._loaded, FORWARD, inputs, seed)

    def forward_rows(self, network: RowNetwork, rows: int, inputs: Matrices, seed: int) -> Matrices:
        """`rows` is the padded size."""
        widths = widths_of(inputs)

        def compile() -> Plan:
            return self._workspace.plan_rows(network, rows, widths)

        return self.forward((rows, *widths.values()), compile, inputs, seed)

    def backward(self, output_derivs: Matrices) -> Matrices:
        """Adds to the workspace's gradients, and returns the derivatives by the inputs."""
        input_derivs = run_section(self._loaded, BACKWARD, output_derivs)
        self._workspace.collect_sums(self._loaded.executable)
        return input_derivs
