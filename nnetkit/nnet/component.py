"""What the compiler, the optimizer and the tools ask of a component."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntFlag
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.base.indexes import Indexes

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.nnet.config_line import ConfigLine
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View

C = TypeVar("C", bound="Component")


class Property(IntFlag):
    """Kaldi's flags. They must equal Kaldi's for each type, since computations cross over."""

    SIMPLE = 0x1  # output row i depends on input row i alone
    UPDATABLE = 0x2
    PROPAGATE_IN_PLACE = 0x4
    PROPAGATE_ADDS = 0x8
    REORDERS_INDEXES = 0x10
    BACKPROP_ADDS = 0x20
    BACKPROP_NEEDS_INPUT = 0x40
    BACKPROP_NEEDS_OUTPUT = 0x80
    BACKPROP_IN_PLACE = 0x100
    STORES_STATS = 0x200
    INPUT_CONTIGUOUS = 0x400
    OUTPUT_CONTIGUOUS = 0x800
    USES_MEMO = 0x1000
    RANDOM = 0x2000


class Precomputed(Protocol):
    """What a component works out from the indexes of one step, in Kaldi's file format."""

    def write(self, writer: Writer) -> None: ...


class Backward(NamedTuple):
    """The operands of one backprop command.

    `x` and `y` are given only where the properties ask for them, and `dx` only where it is wanted.
    """

    x: View | None
    y: View | None
    dy: View
    dx: View | None
    precomputed: Any
    memo: Any
    update: bool  # whether to add to the parameters' gradients


class Component:
    """A layer type. The class has Kaldi's name for it."""

    backward_reads_signs_only = False  # whether `backward` asks of y only where it is positive

    @property
    def type_name(self) -> str:
        return type(self).__name__

    @property
    def properties(self) -> Property:
        raise NotImplementedError

    @property
    def input_dim(self) -> int:
        raise NotImplementedError

    @property
    def output_dim(self) -> int:
        raise NotImplementedError

    # Files

    @classmethod
    def from_config(cls: type[C], line: ConfigLine, rng: np.random.Generator) -> C:
        raise NotImplementedError

    @classmethod
    def read(cls: type[C], reader: Reader) -> C:
        """Read what follows the opening tag, up to and with the closing one."""
        raise NotImplementedError

    def write(self, writer: Writer) -> None:
        """Write the component with both its tags."""
        raise NotImplementedError

    def info(self) -> str:
        return f"{self.type_name}, input-dim={self.input_dim}, output-dim={self.output_dim}"

    # Values

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The trainable tensors, in the order in which Kaldi vectorizes them."""
        return ()

    @property
    def num_parameters(self) -> int:
        return sum(self.tensor(name).size for name in self.parameter_names)

    @property
    def is_trained(self) -> bool:
        """Whether training changes it: it is updatable and its learning rate is not zero."""
        return False

    def tensor(self, name: str) -> FloatArray:
        """A matrix or vector that plans read: a parameter, or something derived."""
        values: FloatArray = getattr(self, name)
        return values

    def set_tensor(self, name: str, values: FloatArray) -> None:
        setattr(self, name, values)

    def set_test_mode(self, enabled: bool) -> None:
        """Switch batch norm to its stored statistics, and randomness off."""

    def scale(self, factor: float) -> None:
        """Scale the parameters and the stored statistics."""

    def add(self, factor: float, other: Any) -> None:
        """Add those of another component of the same type and shape, scaled."""

    def zero_stats(self) -> None:
        """Forget the stored statistics."""

    def absorb_stats(self, sums: Mapping[str, FloatArray]) -> None:
        """Add what a run summed into `Builder.statistic` views to the stored statistics."""

    # Indexes. Sets are sorted, and a component never mixes sequences or treats them unalike.

    @property
    def reach(self) -> tuple[int, int] | None:
        """The lowest and highest offset in t of the inputs of an output, which needs them all.

        None where the result depends on which inputs exist, on t itself, or on x.
        """
        return (0, 0)

    def dependencies(self, outputs: Indexes) -> Indexes:
        """The set of inputs that the set of outputs uses, where they are available."""
        return outputs

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        """Which of a set of outputs can be computed from a set of inputs."""
        return ix.contains(available, outputs)

    def reorder(self, inputs: Indexes, outputs: Indexes) -> tuple[Indexes, Indexes]:
        """The rows of a step's two matrices, from its two sets. It may add blank rows."""
        return inputs, outputs

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> Precomputed | None:
        return None

    # Arithmetic. These methods compute nothing. They tell the builder `b` which primitives to run,
    # on views that stand for matrices: `b.map(y, Op.MUL, x, w)` states y = x * w, and returns y.
    # `x` is the input and `y` the output, and `dx` and `dy` are the derivatives by them.
    # With an in-place property `y` may be `x`, or `dx` may be `dy`. With an ADDS property the
    # result is added to what is there; otherwise all of it is written.

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> Any:
        """State y as a function of x. The result is the memo that `backward` receives."""
        raise NotImplementedError

    def store_stats(self, b: Builder, x: View | None, y: View, memo: Any) -> None:
        """State the sums that training keeps. `x` is None if `forward` ran in place."""

    def backward(self, b: Builder, step: Backward) -> None:
        raise NotImplementedError
