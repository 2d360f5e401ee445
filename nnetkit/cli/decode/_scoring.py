"""What the tools for error rates share."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.io.tables import RandomAccessReader


@dataclass
class ModeOptions:
    mode: str = option(
        "strict",
        "A missing hypothesis is an error (strict), is left out (present) or is empty (all)",
        choices=("strict", "present", "all"),
    )

    def look_up(self, hypotheses: RandomAccessReader[list[str]], key: str) -> list[str] | None:
        hypothesis = hypotheses.get(key)
        if hypothesis is None and self.mode == "strict":
            raise NnetkitError(
                f"{hypotheses.name} has no hypothesis for {quoted(key, 200)}; "
                "--mode=present leaves such keys out, and --mode=all counts them as errors"
            )
        return hypothesis
