"""The base of components with trainable parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.nnet.component import Component
from nnetkit.nnet.components.fields import read_optional, write_fields
from nnetkit.nnet.components.summaries import settings

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.nnet.config_line import ConfigLine


class UpdatableComponent(Component):
    """Holds the training settings. `scale` and `add` cover the tensors in `parameter_names`."""

    learning_rate = 0.001  # the factor is already in it
    learning_rate_factor = 1.0
    max_change = 0.0
    l2_regularize = 0.0
    is_gradient = False

    # Natural gradient, with the values that Kaldi's estimator has unless a type sets others.
    # A type with one estimator keeps its settings under the `_in` names.
    use_natural_gradient = False
    rank_in = rank_out = 40
    alpha_in = alpha_out = 4.0
    update_period = 1
    num_samples_history = 2000.0

    def configure_training(self, line: ConfigLine) -> None:
        self.learning_rate = line.float("learning-rate", 0.001, low=0)
        self.learning_rate_factor = line.float("learning-rate-factor", 1.0, low=0)
        self.max_change = line.float("max-change", 0.0, low=0)
        self.l2_regularize = line.float("l2-regularize", 0.0, low=0)

    def configure_ranks(self, line: ConfigLine, top_in: int, dim_in: int, dim_out: int) -> None:
        """A rank that is absent or negative is half its dimension, up to a limit."""
        for side, top, dim in (("in", top_in, dim_in), ("out", 80, dim_out)):
            rank = line.int(f"rank-{side}", -1)
            if not rank:
                raise line.bad_value(f"rank-{side}", "a positive integer, or -1 for the default")
            setattr(self, f"rank_{side}", rank if rank > 0 else min(top, (dim + 1) // 2))

    def configure_history(self, line: ConfigLine) -> None:
        self.num_samples_history = line.float("num-samples-history", 2000.0, 1e-6, 999999)

    def configure_estimators(self, line: ConfigLine, update_period: int) -> None:
        self.alpha_in = self.alpha_out = line.float("alpha", 4.0, low=0)
        self.update_period = line.int("update-period", update_period, low=1)

    def read_ranks(self, reader: Reader) -> None:
        reader.expect("<RankInOut>")
        self.rank_in, self.rank_out = reader.int(), reader.int()

    def estimator_info(self) -> str:
        return settings(
            rank_in=self.rank_in,
            rank_out=self.rank_out,
            num_samples_history=self.num_samples_history,
            update_period=self.update_period,
        )

    def copy_training_settings(self, other: UpdatableComponent) -> None:
        self.learning_rate = other.learning_rate
        self.learning_rate_factor = other.learning_rate_factor
        self.max_change = other.max_change
        self.l2_regularize = other.l2_regularize
        self.is_gradient = other.is_gradient

    def read_header(self, reader: Reader) -> None:
        """Read the training settings, which follow the opening tag."""
        self.learning_rate_factor = read_optional(reader, "<LearningRateFactor>", reader.float, 1.0)
        self.is_gradient = read_optional(reader, "<IsGradient>", reader.bool, False)
        self.max_change = read_optional(reader, "<MaxChange>", reader.float, 0.0)
        self.l2_regularize = read_optional(reader, "<L2Regularize>", reader.float, 0.0)
        self.learning_rate = read_optional(reader, "<LearningRate>", reader.float, 0.001)

    def read_late_is_gradient(self, reader: Reader) -> None:
        """Older files have this flag after the parameters."""
        self.is_gradient = read_optional(reader, "<IsGradient>", reader.bool, self.is_gradient)

    def header_fields(self) -> dict[str, Any]:
        return {
            "LearningRateFactor": (
                float(self.learning_rate_factor) if self.learning_rate_factor != 1 else None
            ),
            "IsGradient": self.is_gradient or None,
            "MaxChange": float(self.max_change) if self.max_change > 0 else None,
            "L2Regularize": float(self.l2_regularize) if self.l2_regularize > 0 else None,
            "LearningRate": float(self.learning_rate),
        }

    def write_with(self, writer: Writer, **fields: Any) -> None:
        """Write the whole component: the training settings, and then `fields`."""
        writer.token(f"<{self.type_name}>")
        write_fields(writer, **self.header_fields())
        write_fields(writer, **fields)
        writer.token(f"</{self.type_name}>")

    def info(self) -> str:
        text = super().info() + settings(learning_rate=self.learning_rate)
        if self.is_gradient:
            text += settings(is_gradient=True)
        if self.l2_regularize:
            text += settings(l2_regularize=self.l2_regularize)
        if self.learning_rate_factor != 1:
            text += settings(learning_rate_factor=self.learning_rate_factor)
        if self.max_change > 0:
            text += settings(max_change=self.max_change)
        return text

    def set_learning_rate(self, rate: float) -> None:
        """Set the rate that the component's factor multiplies."""
        self.learning_rate = float(np.float32(rate) * np.float32(self.learning_rate_factor))

    @property
    def is_trained(self) -> bool:
        return self.learning_rate != 0 and bool(self.parameter_names)

    # These make new arrays, since those from a file may be read-only or shared with a copy.

    def scale(self, factor: float) -> None:
        super().scale(factor)
        for name in self.parameter_names:
            values = self.tensor(name)
            self.set_tensor(name, values * float(factor) if factor else np.zeros_like(values))

    def add(self, factor: float, other: Any) -> None:
        super().add(factor, other)
        for name in self.parameter_names:
            self.set_tensor(name, self.tensor(name) + float(factor) * other.tensor(name))
