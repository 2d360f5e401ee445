"""What is known, at one point of a plan, about regions that are zero or copies of others."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.lowering.regions import Box, box_of, contains, intersect, without
from nnetkit.plan.primitives import Rows
from nnetkit.plan.views import View

_MAX_KNOWN = 64  # for one buffer; forgetting some only loses a chance, and keeps time linear


class KnownCopy(NamedTuple):
    """A box holds `alpha` times `source`, or zeros if that is None. `origin` is the whole copy."""

    box: Box
    source: Rows | None
    alpha: float
    origin: Box

    def original(self, view: View) -> Rows | None:
        """Where the values of a view inside the box come from; None if no view can say it."""
        assert self.source is not None
        source, index = self.source
        row, col = view.row - self.origin[0], source.col + view.col - self.origin[2]
        if index is None:
            moved = source.row_range(row, view.rows, view.step)
            return Rows(View(*moved[:3], col, view.cols, moved.step, view.blocks, view.hop))
        if view.blocks > 1 or not view.step:
            return None
        picked = index[row :: view.step][: view.rows]
        return Rows(source._replace(col=col, cols=view.cols), picked)


class CopyTracker:
    """Is told of each write in turn, and keeps the copies that are still valid."""

    def __init__(self) -> None:
        self._known: dict[int, list[KnownCopy]] = {}  # by the buffer that holds the copy
        self._copied_to: dict[int, set[int]] = {}  # the buffers that hold copies of each

    def in_buffer(self, buffer: int) -> list[KnownCopy]:
        return self._known.get(buffer, [])

    def covering(self, view: View) -> KnownCopy | None:
        records = self._known.get(view.buffer)
        if records:
            box = box_of(view)
            for known in records:
                if contains(known.box, box):
                    return known
        return None

    def record(self, out: View, source: Rows | None, alpha: float = 1.0) -> None:
        records = self._known.setdefault(out.buffer, [])
        if len(records) < _MAX_KNOWN:
            box = box_of(out)
            records.append(KnownCopy(box, source, alpha, box))
            if source:
                self._copied_to.setdefault(source.view.buffer, set()).add(out.buffer)

    def forget(self, written: View) -> None:
        """Forget what a write makes untrue, at either end of a copy."""
        records = self._known.get(written.buffer)
        if records:
            box, kept = box_of(written), []
            for known in records:
                if not intersect(known.box, box):
                    kept.append(known)
                else:
                    kept += [known._replace(box=rest) for rest in without(known.box, box)]
            self._known[written.buffer] = kept[:_MAX_KNOWN]
        for buffer in self._copied_to.get(written.buffer, ()):
            self._known[buffer] = [
                known
                for known in self._known[buffer]
                if not (known.source and known.source.view.overlaps(written))
            ]
