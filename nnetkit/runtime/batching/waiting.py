"""Work that waits for more of its kind, to fill a batch."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

Kind = TypeVar("Kind", bound=Hashable)
Item = TypeVar("Item")


class WaitingLines(Generic[Kind, Item]):
    """One line for each kind. Time is whatever the caller counts."""

    def __init__(self) -> None:
        self._lines: dict[Kind, tuple[int, list[Item]]] = {}  # with when each was opened

    def join(self, kind: Kind, item: Item, now: int) -> int:
        """Returns the length of the line."""
        _, line = self._lines.setdefault(kind, (now, []))
        line.append(item)
        return len(line)

    def take(self, kind: Kind) -> list[Item]:
        return self._lines.pop(kind)[1]

    def overdue(self, before: int) -> Iterator[tuple[Kind, list[Item]]]:
        """Takes the lines opened before then, as they hold back all the output after them."""
        for kind in [kind for kind, (opened, _) in self._lines.items() if opened < before]:
            yield kind, self.take(kind)
