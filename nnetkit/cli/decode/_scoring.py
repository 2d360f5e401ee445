"""What the tools for error rates share."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.io.tables import RandomAccessReader
from nnetkit.io.text import encode_text


@dataclass
class ModeOptions:
    mode: str = option(
        "strict",
        "A missing hypothesis is an error (strict), is left out (present) or is empty (all)",
        choices=("strict", "present", "all"),
    )

    def look_up(
        self, hypotheses: RandomAccessReader[list[str]], key: str, reference: list[str]
    ) -> list[str] | None:
        hypothesis = hypotheses.get(key)
        if hypothesis is None and self.mode == "strict":
            raise NnetkitError(
                f"{hypotheses.name} has no hypothesis for {quoted(key, 200)}; "
                "--mode=present leaves such keys out, and --mode=all counts them as errors"
            )
        if hypothesis:
            _check_same_encoding(reference, "the reference", hypothesis, key)
            _check_same_encoding(hypothesis, hypotheses.name, reference, key)
        return hypothesis


def _check_same_encoding(words: list[str], source: str, other_words: list[str], key: str) -> None:
    """Words are compared as bytes, so the same word in two encodings would count as an error."""
    for word in words:
        if not word.isascii():
            reread = encode_text(word).decode("cp1252", "replace")
            if not word.isprintable() and reread in other_words:  # bad bytes are not printable
                raise NnetkitError(
                    f"{source}, key {quoted(key, 200)}: {quoted(reread)} is in Windows-1252 here, "
                    "but in UTF-8 on the other side; save both files as UTF-8"
                )
