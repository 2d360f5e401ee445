"""Word alignment: each arc gets one word, or a pause, and just the frames of that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lattice._native import load
from nnetkit.lattice.edits import prune
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import best_paths
from nnetkit.lattice.word_files import PRONUNCIATION, WORD_POSITIONS, AlignLexicon

_TRANSITION = np.dtype(
    [(name, "<i4") for name in ("phone", "state", "is_self_loop", "ends_phone", "position")]
)
_NO_LEXICON = AlignLexicon(np.zeros(0, PRONUNCIATION), np.zeros(0, np.int32))
_FALLBACK_BEAMS = (8, 4, 2, 1)


@dataclass
class AlignmentOptions:
    silence_label: int = option(0, "Word id for the arcs of pauses; a lexicon has its own")
    partial_word_label: int = option(0, "Word id for the frames of a word that the audio cut off")
    reorder: bool = option(True, "Whether the graph has self-loops after their state's way out")
    max_expand: float = option(
        0.0, "If above 0, prune a lattice that gets more than 1000 + this many times its states"
    )


class Aligned(NamedTuple):
    lattice: CompactLattice  # it has no states if no path could be aligned
    problem: str  # empty if all went well


class WordAligner:
    """Aligns by each phone's position in its word, or by a lexicon. Threads may share one."""

    def __init__(
        self,
        transitions: TransitionModel,
        words: Mapping[int, str] | AlignLexicon,
        options: AlignmentOptions | None = None,
    ) -> None:
        self._options = options = options or AlignmentOptions()
        if min(options.silence_label, options.partial_word_label) < 0:
            raise NnetkitError("--silence-label and --partial-word-label must not be negative")
        self._table = table = np.zeros(len(transitions.phone_of_transition), _TRANSITION)
        table["phone"] = transitions.phone_of_transition
        table["state"] = transitions.state_of_transition
        table["is_self_loop"] = transitions.is_self_loop
        table["ends_phone"] = transitions.ends_phone
        self._lexicon = words if isinstance(words, AlignLexicon) else _NO_LEXICON
        if not isinstance(words, AlignLexicon):
            for code, position in enumerate(
                WORD_POSITIONS, 1
            ):  # 0 is for a phone that is not listed
                phones = [phone for phone in words if words[phone] == position]
                table["position"][np.isin(table["phone"], phones)] = code

    def align(self, lattice: CompactLattice) -> Aligned:
        """A lattice that grows too much is pruned, at worst to its best path."""
        options = self._options
        max_states = 0
        if options.max_expand > 0:
            max_states = int(min(1000 + options.max_expand * lattice.num_states, 2**31))
        for narrower, problem in _ever_narrower(lattice):
            native = load(narrower)
            is_clean, is_too_big = native.align_words(
                self._table,
                *self._lexicon,
                reorder=options.reorder,
                silence_label=options.silence_label,
                partial_word_label=options.partial_word_label,
                max_states=max_states,
            )
            if is_too_big:
                continue
            if not native.num_states:
                has_path = prune(lattice).num_states
                problem = "its phones do not fit the lexicon" if has_path else "it has no path"
            elif not is_clean and not problem:
                problem = "it stops inside a word or a phone, or its phones do not fit its words"
            return Aligned(native.as_compact(), problem)
        return Aligned(native.as_compact(), "even its best path grows too much")


def _ever_narrower(lattice: CompactLattice) -> Iterator[tuple[CompactLattice, str]]:
    yield lattice, ""
    for beam in _FALLBACK_BEAMS:
        yield prune(lattice, beam), f"it grew too much, and was pruned to a beam of {beam}"
    yield best_paths(lattice, 1)[0], "it grew too much, and was pruned to its best path"
