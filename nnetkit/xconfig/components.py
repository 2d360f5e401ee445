"""The components that layers are made of, as the text that follows a component's name."""

from __future__ import annotations

from typing import NamedTuple


class ComponentSpec(NamedTuple):
    text: str  # such as `type=TanhComponent dim=512`
    output_dim: int


def component(kind: str, output_dim: int, *options: str) -> ComponentSpec:
    return ComponentSpec(" ".join([f"type={kind}Component", *filter(None, options)]), output_dim)


def same_dim(kind: str, dim: int, *options: str) -> ComponentSpec:
    return component(kind, dim, f"dim={dim}", *options)


def with_dims(kind: str, input_dim: int, output_dim: int, *options: str) -> ComponentSpec:
    return component(kind, output_dim, f"input-dim={input_dim} output-dim={output_dim}", *options)


def affine(input_dim: int, output_dim: int, *options: str) -> ComponentSpec:
    return with_dims("NaturalGradientAffine", input_dim, output_dim, *options)


def bottleneck(input_dim: int, output_dim: int, constraint: float, *options: str) -> ComponentSpec:
    """A linear map whose rows are kept orthonormal, up to the scale `constraint`."""
    shape = f"input-dim={input_dim} orthonormal-constraint={constraint} output-dim={output_dim}"
    return component("Linear", output_dim, shape, *options)


def product(dim: int) -> ComponentSpec:
    """The product of two appended signals."""
    return with_dims("ElementwiseProduct", 2 * dim, dim)


def boolean(key: str, value: object) -> str:
    return f"{key}={'true' if value else 'false'}"
