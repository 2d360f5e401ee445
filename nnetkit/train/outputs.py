"""Runs a network on the inputs of examples, for tools that want its output and no objective."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from nnetkit.backends.interface import working
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.train.egs.editing import part_named
from nnetkit.train.egs.example import Example
from nnetkit.train.objectives.objective import Matrices, Score
from nnetkit.train.runner import Runner, RunOptions
from nnetkit.train.updates.natural_gradient import NotFinite


class _KeptOutput:
    """An objective that scores nothing. It asks for one output, and keeps a copy of its values."""

    def __init__(self, name: str, rows: Indexes) -> None:
        self._name, self._rows = name, rows

    def outputs(self, minibatch: Example) -> dict[str, Indexes]:
        return {self._name: self._rows}

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        self.values = np.array(to_host(outputs[self._name]))
        return {}


def outputs_for(
    nnet: Nnet, examples: Iterable[tuple[str, Example]], name: str, options: RunOptions
) -> Iterator[tuple[str, Example, FloatArray]]:
    """Each key and example, with the output `name` at the rows for which the example has targets.

    The targets themselves are not read, so their dimension does not matter.
    """
    runner = Runner(nnet, options)
    runner.backend.refresh()
    target_names = nnet.names_of(NodeKind.OUTPUT)
    for number, (key, example) in enumerate(examples):
        with (
            located(f"example {quoted(key, 200)}"),
            working(runner.backend),
            np.errstate(all="ignore"),
        ):
            kept = _KeptOutput(name, part_named(example, name).indexes)
            inputs = Example(tuple(part for part in example.ios if part.name not in target_names))
            try:
                runner.forward(runner.load(inputs, kept, False, False), inputs, kept, number)
            except NotFinite as where:
                raise NnetkitError(f"NaN or infinity in {where}") from None
        yield key, example, kept.values
