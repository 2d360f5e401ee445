"""What the runtime asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

from nnetkit.base.arrays import FloatArray
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role, View

TensorSource = Callable[[str, str], FloatArray]  # (component name, tensor name) -> values
Sums = Mapping[tuple[Role, str, str], FloatArray]


class Executable(Protocol):
    """A plan that is ready to run. One thread at a time may use it."""

    @property
    def sums(self) -> Sums:
        """The gradient and statistic buffers by (role, owner, name), zero until a run adds."""

    def array(self, view: View) -> FloatArray:
        """The arena's memory behind a plain view, to write inputs to and read outputs from."""

    def run(self, section: int, seconds: FloatArray | None = None) -> None:
        """Run one section, adding each primitive's time to `seconds` (float64) if given."""


class Backend(Protocol):
    """Holds one model's weights, in the form that it likes, for all plans and threads."""

    def load(self, plan: Plan, share_with: Executable | None = None) -> Executable:
        """Check the plan and make it ready.

        With `share_with`, both use one arena, which grows to fit, so a run of one spoils the other.
        """

    def refresh(self) -> None:
        """Read the model's tensors again, after they have changed."""
