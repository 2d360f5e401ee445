"""Gives the repeats of a repeated affine component weights of their own."""

from __future__ import annotations

import copy

import numpy as np

from nnetkit.nnet.component import Component
from nnetkit.nnet.components.block_affine import BlockAffineComponent, RepeatedAffineComponent
from nnetkit.nnet.components.composite import CompositeComponent


def without_repeats(component: Component) -> Component:
    if isinstance(component, CompositeComponent):
        composite = copy.copy(component)
        composite.components = list(map(without_repeats, component.components))
        return composite
    if not isinstance(component, RepeatedAffineComponent):
        return component
    count = component.num_blocks
    weights, bias = np.tile(component.weights, (count, 1)), np.tile(component.bias, count)
    blocks = BlockAffineComponent(count, weights, bias)
    blocks.copy_training_settings(component)
    return blocks
