"""A plan: primitives in order, over buffers placed in one arena."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from nnetkit.plan.primitives import Primitive
from nnetkit.plan.views import Buffer, Sampler, View


class Placement(NamedTuple):
    """Where a temporary lies in the arena, in elements. Both are multiples of 16."""

    offset: int
    stride: int


class Noise(NamedTuple):
    """Random values that the caller draws into `view`. `key` seeds them."""

    view: View
    key: str
    sample: Sampler


@dataclass
class Section:
    """What runs in one call. Training has two: forward, and then backward.

    The caller fills `inputs` and `noise` before the call and reads `outputs` after it. They are
    keyed by node name: values in a forward section, and derivatives in a backward one.
    """

    primitives: list[Primitive] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # the layer that each primitive serves
    inputs: dict[str, View] = field(default_factory=dict)
    outputs: dict[str, View] = field(default_factory=dict)
    noise: list[Noise] = field(default_factory=list)

    def callers_views(self) -> list[View]:
        """All that the caller fills or reads."""
        return [*self.inputs.values(), *self.outputs.values(), *(each.view for each in self.noise)]


@dataclass
class Plan:
    buffers: list[Buffer]
    sections: list[Section]
    placements: dict[int, Placement]  # for each temporary buffer in use
    arena_size: int
    fixed_pairs: bool = False  # if so, rows may be paired only as their product's `pairs` say
    weights_change: bool = False  # after every run, so that a packed copy would serve only once

    def new_buffer(self, rows: int, cols: int) -> View:
        """All of a further temporary. The caller must place the buffers anew."""
        self.buffers.append(Buffer(rows, cols))
        return View(len(self.buffers) - 1, 0, rows, 0, cols)
