"""What is known, at one point of a plan, about regions that are zero or copies of others."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.lowering.regions import Box, box_of, holds, meet, without
from nnetkit.plan.primitives import Rows
from nnetkit.plan.views import View

_MAX_FACTS = 64  # for one buffer; forgetting some only loses a chance, and keeps time linear


class Fact(NamedTuple):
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


class Copies:
    def __init__(self) -> None:
        self._facts: dict[int, list[Fact]] = {}
        self._copied_to: dict[int, set[int]] = {}

    def about(self, buffer: int) -> list[Fact]:
        return self._facts.get(buffer, [])

    def holding(self, view: View) -> Fact | None:
        facts = self._facts.get(view.buffer)
        if facts:
            box = box_of(view)
            for fact in facts:
                if holds(fact.box, box):
                    return fact
        return None

    def learn(self, out: View, source: Rows | None, alpha: float = 1.0) -> None:
        facts = self._facts.setdefault(out.buffer, [])
        if len(facts) < _MAX_FACTS:
            box = box_of(out)
            facts.append(Fact(box, source, alpha, box))
            if source:
                self._copied_to.setdefault(source.view.buffer, set()).add(out.buffer)

    def spoil(self, written: View) -> None:
        """Forget what a write makes untrue, at either end of a copy."""
        facts = self._facts.get(written.buffer)
        if facts:
            box, kept = box_of(written), []
            for fact in facts:
                if not meet(fact.box, box):
                    kept.append(fact)
                else:
                    kept += [fact._replace(box=rest) for rest in without(fact.box, box)]
            self._facts[written.buffer] = kept[:_MAX_FACTS]
        for buffer in self._copied_to.get(written.buffer, ()):
            self._facts[buffer] = [
                fact
                for fact in self._facts[buffer]
                if not (fact.source and fact.source.view.overlaps(written))
            ]
