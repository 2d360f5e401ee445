"""What a computation is asked to do."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.indexes import Indexes


@dataclass(eq=False)
class IoSpecification:
    """The rows of one input or output matrix, in order."""

    name: str
    indexes: Indexes
    has_deriv: bool = False


@dataclass(eq=False)
class ComputationRequest:
    inputs: list[IoSpecification]
    outputs: list[IoSpecification]
    need_model_derivative: bool = False
    store_component_stats: bool = False

    @property
    def needs_derivatives(self) -> bool:
        return self.need_model_derivative or any(spec.has_deriv for spec in self.inputs)

    def key(self) -> tuple[object, ...]:
        """Equal for equal requests, and hashable."""
        sides = (
            tuple((spec.name, spec.has_deriv, spec.indexes.tobytes()) for spec in side)
            for side in (self.inputs, self.outputs)
        )
        return (*sides, self.need_model_derivative, self.store_component_stats)
