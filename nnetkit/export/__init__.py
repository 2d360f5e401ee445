"""Models for use outside nnetkit. `RnnState` is public, and needs the extra `export`."""

from __future__ import annotations

__all__ = ["RnnState"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nnetkit.export.rnn_state import RnnState


def __getattr__(name: str) -> object:
    if name != "RnnState":
        raise AttributeError(f"module 'nnetkit.export' has no attribute {name!r}")
    from nnetkit.export.rnn_state import RnnState

    return RnnState
