"""The path of a lattice that is closest to a reference."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nnetkit.lattice._native import load
from nnetkit.lattice.lattice import CompactLattice


class Oracle(NamedTuple):
    path: CompactLattice
    words: list[int]
    reference: list[int]  # like `words`, without the wildcards
    insertions: int
    deletions: int
    substitutions: int

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions


def find_oracle(
    lattice: CompactLattice, reference: Sequence[int], wildcards: Collection[int] = ()
) -> Oracle | None:
    """Wildcards count as no word, on either side. None if the lattice has no path."""
    ignored = {0, *wildcards}
    wanted = [word for word in reference if word not in ignored]
    native, *edits = load(lattice).find_oracle(wanted, sorted(ignored))
    if not native.num_states:
        return None
    path = native.as_compact()
    words = [word for word in path.arcs["word"].tolist() if word not in ignored]
    return Oracle(path, words, wanted, *edits)
