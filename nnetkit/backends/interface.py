"""What the runtime asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, cast

from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role, View

TensorSource = Callable[[str, str], FloatArray]  # (component name, tensor name) -> values
Sums = Mapping[tuple[Role, str, str], FloatArray]
Wanted = tuple[View, BoolArray]  # an output, and which of its rows the caller will read

GPU_BATCH_FRAMES = 16384


class Executable(Protocol):
    """A plan that is ready to run. One thread at a time may use it."""

    @property
    def sums(self) -> Sums:
        """The gradient and statistic buffers by (role, owner, name), zero until a run adds."""

    def array(self, view: View) -> FloatArray:
        """The arena's memory behind a plain view, to write inputs to and read outputs from."""

    def run(
        self, section: int, seconds: FloatArray | None = None, wanted: Wanted | None = None
    ) -> None:
        """Run one section, adding each primitive's time to `seconds` (float64) if given.

        With `wanted`, the rest of the arena may be left holding anything.
        """


class Backend(Protocol):
    """Holds one model's weights, in the form that it likes, for all plans and threads."""

    def load(self, plan: Plan, share_with: Executable | None = None) -> Executable:
        """Check the plan and make it ready.

        With `share_with`, both use one arena, which grows to fit, so a run of one spoils the other.
        """

    def refresh(self) -> None:
        """Read the model's tensors again, after they have changed."""


class Transfers(Protocol):
    """Named matrices on their way between the host and a device, for one batch at a time."""

    def outgoing(self, name: str, shape: tuple[int, ...]) -> FloatArray:
        """Host memory to fill before `send`."""

    def send(self, name: str, target: FloatArray) -> None: ...

    def fetch(self, name: str, source: FloatArray) -> FloatArray:
        """Host memory that has the values after `wait`. The source may change at once."""

    def wait(self) -> None:
        """Until all copies are done. The next batch may then begin."""


class DeviceBackend(Backend, Protocol):
    """One whose arrays are CuPy's, and whose runs return before they are done."""

    device: int
    batch_frames: int  # input frames in one batch

    def working(self) -> AbstractContextManager[None]:
        """A block for work on its arrays: the device is current, and its failures are errors."""

    def to_device(self, values: Any) -> FloatArray: ...

    def new_transfers(self) -> Transfers: ...

    def copy_pieces(self, pieces: Sequence[tuple[FloatArray, FloatArray, int]]) -> None:
        """Fill each target with its source's rows from that one on, repeating the edge rows."""

    def pool_pieces(self, pieces: Sequence[tuple[FloatArray, FloatArray, int]]) -> None:
        """Add each source to its target: the count, sums and squares of that many rows so far."""


def as_device(backend: Backend) -> DeviceBackend | None:
    return cast(DeviceBackend, backend) if hasattr(backend, "to_device") else None


def working(backend: Backend) -> AbstractContextManager[None]:
    device = as_device(backend)
    return device.working() if device else nullcontext()
