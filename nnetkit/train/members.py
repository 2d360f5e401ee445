"""The members of a network: its components, with each CompositeComponent replaced by its parts.

A member is known by the name of the network's component that owns it, and by the prefix of its
tensors there. An ordinary component is ("tdnn1.affine", ""), and the second part of a composite
one is ("block", "component2.").
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnetkit.nnet.component import Component, Property
from nnetkit.nnet.network import Nnet

Key = tuple[str, str]  # the owner, and a member's prefix or a tensor's whole name


def members(nnet: Nnet) -> dict[Key, Any]:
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


def member_of(owner: str, tensor_name: str) -> tuple[Key, str]:
    """The member that holds a tensor such as `component2.bias`, and its own name for it."""
    prefix, dot, own_name = tensor_name.rpartition(".")
    return (owner, prefix + dot), own_name


def is_batch_norm(component: Component) -> bool:
    return component.type_name == "BatchNormComponent"


@contextmanager
def in_test_mode(nnet: Nnet, batch_norm: bool = True, dropout: bool = True) -> Iterator[None]:
    """Within the block, use stored statistics, or switch randomness off, or both."""

    def is_wanted(member: Component) -> bool:
        if Property.RANDOM in member.properties:
            return dropout
        return batch_norm and is_batch_norm(member)

    in_training_mode = [
        each for each in members(nnet).values() if not getattr(each, "test_mode", True)
    ]
    changed = list(filter(is_wanted, in_training_mode))
    for each in changed:
        each.set_test_mode(True)
    try:
        yield
    finally:
        for each in changed:
            each.set_test_mode(False)
