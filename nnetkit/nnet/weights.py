"""A network's weights as arrays named `component.tensor`."""

from __future__ import annotations

import copy
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.nnet.component import Component
from nnetkit.nnet.network import Nnet

_FIXED_TENSORS = ("weights", "bias", "scales")


def _tensor_names(component: Component) -> tuple[str, ...]:
    fixed = (n for n in _FIXED_TENSORS if isinstance(getattr(component, n, None), np.ndarray))
    return component.parameter_names or tuple(fixed)


def _tensors_by_name(nnet: Nnet) -> dict[str, tuple[Component, str]]:
    return {
        f"{name}.{tensor}": (component, tensor)
        for name, component in zip(nnet.component_names, nnet.components)
        for tensor in _tensor_names(component)
    }


def get_weights(nnet: Nnet) -> dict[str, FloatArray]:
    """The arrays themselves, not copies."""
    return {name: owner.tensor(tensor) for name, (owner, tensor) in _tensors_by_name(nnet).items()}


def set_weights(nnet: Nnet, weights: Mapping[str, ArrayLike]) -> None:
    """Replace the named arrays with copies: all of them, or on an error none."""
    tensors, checked = _tensors_by_name(nnet), []
    for name, given in weights.items():
        if name not in tensors:
            raise NnetkitError(
                f"the model has no weights {quoted(name)}{suggestion(name, tensors)}"
            )
        owner, tensor = tensors[name]
        try:
            with np.errstate(over="ignore"):
                values = np.array(given, np.float32, order="C")
        except (TypeError, ValueError):
            raise NnetkitError(f"the weights {quoted(name)} are not an array of numbers") from None
        shape = owner.tensor(tensor).shape
        if values.shape != shape:
            raise NnetkitError(
                f"the weights {quoted(name)} have the shape {values.shape}, not {shape}"
            )
        if not np.isfinite(values).all():
            raise NnetkitError(f"the weights {quoted(name)} hold NaN or infinity")
        checked.append((owner, tensor, values))
    for owner, tensor, values in checked:
        owner.set_tensor(tensor, values)


def sharing_weights(nnet: Nnet) -> Nnet:
    """A copy with its own components. Arrays are shared, so replace them and never change them."""
    shared = {id(values): values for values in get_weights(nnet).values()}
    components = copy.deepcopy(nnet.components, shared)
    return Nnet(list(map(copy.copy, nnet.nodes)), components, list(nnet.component_names))
