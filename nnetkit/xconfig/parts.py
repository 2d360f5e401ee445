"""The components that layers are made of, as the text that follows a component's name."""

from __future__ import annotations

from typing import NamedTuple


class Part(NamedTuple):
    text: str
    output_dim: int


def part(kind: str, output_dim: int, *options: str) -> Part:
    return Part(" ".join([f"type={kind}Component", *filter(None, options)]), output_dim)


def same_dim(kind: str, dim: int, *options: str) -> Part:
    return part(kind, dim, f"dim={dim}", *options)


def mapping(kind: str, input_dim: int, output_dim: int, *options: str) -> Part:
    return part(kind, output_dim, f"input-dim={input_dim} output-dim={output_dim}", *options)


def affine(input_dim: int, output_dim: int, *options: str) -> Part:
    return mapping("NaturalGradientAffine", input_dim, output_dim, *options)


def bottleneck(input_dim: int, output_dim: int, constraint: float, *options: str) -> Part:
    """A linear map whose rows are kept orthonormal, up to the scale `constraint`."""
    shape = f"input-dim={input_dim} orthonormal-constraint={constraint} output-dim={output_dim}"
    return part("Linear", output_dim, shape, *options)


def product(dim: int) -> Part:
    """The product of two appended signals."""
    return mapping("ElementwiseProduct", 2 * dim, dim)


def boolean(key: str, value: object) -> str:
    return f"{key}={'true' if value else 'false'}"
