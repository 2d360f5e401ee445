"""Sums and multiples of networks: their parameters and their stored statistics."""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.nnet.component import Component
from nnetkit.nnet.network import Nnet


def scale_nnet(nnet: Nnet, factor: float) -> None:
    if factor != 1:
        for component in nnet.components:
            component.scale(factor)


def add_nnet(nnet: Nnet, factor: float, other: Nnet) -> None:
    """Add a multiple of another network, whose components have the same types and shapes."""
    if len(other.components) != len(nnet.components):
        raise NnetkitError(
            f"it has {len(other.components)} components, but the first model has "
            f"{len(nnet.components)}; the models must have one structure"
        )
    for name, ours, theirs in zip(other.component_names, nnet.components, other.components):
        if _layout(ours) != _layout(theirs):
            raise NnetkitError(
                f"component {quoted(name)} is {_layout(theirs)}, but the first model has "
                f"{_layout(ours)} there; the models must have one structure"
            )
    for ours, theirs in zip(nnet.components, other.components):
        ours.add(factor, theirs)


def _layout(component: Component) -> str:
    text = f"{component.type_name} {component.input_dim} -> {component.output_dim}"
    for name in component.parameter_names:
        text += f", {name} {' x '.join(map(str, component.tensor(name).shape))}"
    block = getattr(component, "block_dim", component.output_dim)
    return text if block == component.output_dim else f"{text}, block-dim {block}"
