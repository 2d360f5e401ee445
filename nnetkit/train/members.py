"""A network's components, with those inside a CompositeComponent among them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnetkit.nnet.component import Component, Property
from nnetkit.nnet.network import Nnet

Key = tuple[str, str]  # a component's name, and a tensor's name or a member's prefix to those


def members(nnet: Nnet) -> dict[Key, Any]:
    """The components that hold no others, by their owner and the prefix of their tensors."""

    def inside(component: Component, prefix: str) -> Iterator[tuple[str, Component]]:
        if not hasattr(component, "components"):
            yield prefix, component
        for number, each in enumerate(getattr(component, "components", ()), 1):
            yield from inside(each, f"{prefix}component{number}.")

    return {
        (name, prefix): member
        for name, component in zip(nnet.component_names, nnet.components)
        for prefix, member in inside(component, "")
    }


def is_batch_norm(component: Component) -> bool:
    return component.type_name == "BatchNormComponent"


@contextmanager
def in_test_mode(nnet: Nnet, batch_norm: bool = True, dropout: bool = True) -> Iterator[None]:
    """Within the block, use stored statistics, or switch randomness off, or both."""
    changed = [
        each
        for each in members(nnet).values()
        if not getattr(each, "test_mode", True)
        and (dropout if Property.RANDOM in each.properties else batch_norm and is_batch_norm(each))
    ]
    for each in changed:
        each.set_test_mode(True)
    try:
        yield
    finally:
        for each in changed:
            each.set_test_mode(False)
