"""What the two tools that add a language model's costs share."""

from __future__ import annotations

import math
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, map_table
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.rescoring import add_lm_costs
from nnetkit.lm.const_arpa import ConstArpa
from nnetkit.lm.scoring import LanguageModel


@dataclass
class RescoringOptions:
    lm_scale: float = option(1.0, "Factor for the model's costs; -1 takes them out")


def rescore_table(rspecifier: str, model: LanguageModel, wspecifier: str, lm_scale: float) -> None:
    if not math.isfinite(lm_scale):
        raise UsageError("--lm-scale must be finite")
    highest_word = 0

    def rescored(_key: str, lattice: CompactLattice) -> CompactLattice:
        nonlocal highest_word
        highest_word = lattice.arcs["word"].max(initial=highest_word)
        result = add_lm_costs(lattice, model, lm_scale)
        if result.num_states == 0 and lm_scale != 0:
            raise Skip(f"it has no path that {model.source} allows; is that of another model?")
        return result

    map_table(rspecifier, wspecifier, COMPACT_LATTICE, rescored)
    # Words that were added to the lexicon later look the same, so this is no error.
    if isinstance(model, ConstArpa) and highest_word >= len(model.unigram_nodes):
        log.warn(
            f"the lattices have words up to {highest_word}, but those of {model.source} end at "
            f"{len(model.unigram_nodes) - 1}; were the two made with the same words.txt?"
        )
