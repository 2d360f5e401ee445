"""Named components, which all sessions of a model share."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.registry import new_component
from nnetkit.nnet.config_line import ConfigLine

Statistics = dict[str, dict[str, FloatArray]]  # by component, for its absorb_stats


def component_from(config: str, random: np.random.Generator) -> Component:
    """From a type without its ending, and the options: `Tanh dim=3`."""
    kind, _, options = config.partition(" ")
    return new_component(ConfigLine(f"component type={kind}Component {options}"), random)


class Weights:
    def __init__(self, components: dict[str, Component] | None = None) -> None:
        self.components = dict(components or {})
        self.version = 0
        # What each training session has summed for batch norms. Sessions may run in threads, so
        # the components get it later, in this order, which makes the result repeatable.
        self.session_statistics: list[Statistics] = []

    def parameters(self) -> dict[tuple[str, str], FloatArray]:
        """By layer and tensor. The arrays may be changed until a session next runs."""
        self.changed()
        return {
            (name, tensor): component.tensor(tensor)
            for name, component in self.components.items()
            for tensor in component.parameter_names
        }

    def changed(self) -> None:
        """Make sessions read the weights again, and bring the batch norms up to date."""
        self.version += 1
        for statistics in self.session_statistics:
            self.absorb(statistics)

    def absorb(self, statistics: Statistics) -> None:
        for name in self.components.keys() & statistics.keys():
            self.components[name].absorb_stats(statistics.pop(name))
