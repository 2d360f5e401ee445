"""Changes the language model costs of a lattice."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.fst.reading import load_fst
from nnetkit.fst.symbols import Symbols
from nnetkit.io.files import input_name
from nnetkit.lattice import edits
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lm.const_arpa import ConstArpa
from nnetkit.lm.const_arpa_file import read_const_arpa
from nnetkit.lm.scoring import FstModel, LanguageModel, WordGraph, compose

# Kaldi sets no limit here. Ours is wide, as pruning by costs with a changed sign may drop anything.
_DETERMINIZE_BYTES = 1_000_000_000


def add_lm_costs(
    lattice: CompactLattice, model: LanguageModel, lm_scale: float = 1.0
) -> CompactLattice:
    """Add `lm_scale` times the model's cost of each word sequence to its graph cost.

    The result has one path for each sequence that the model allows, and may be empty.
    """
    if lm_scale == 0 or lattice.num_states == 0:
        return lattice
    if isinstance(model, ConstArpa):
        _refuse_sentence_marks(lattice, model)
    lattice = edits.sort_states(lattice)
    if not _is_deterministic(lattice):
        lattice = _determinized(lattice, lm_scale)
    lattice = _with_last_frames_on_arcs(lattice)

    first_arc = lattice.arcs["source"].searchsorted(np.arange(lattice.num_states + 1))
    graph = WordGraph(
        first_arc.astype(np.int32),
        np.ascontiguousarray(lattice.arcs["word"]),
        np.ascontiguousarray(lattice.arcs["target"]),
        np.isfinite(lattice.finals["graph_cost"]) & np.isfinite(lattice.finals["acoustic_cost"]),
    )
    new_arcs, new_states = compose(graph, model)

    arcs = lattice.arcs.take(new_arcs["original"])
    arcs["source"], arcs["target"] = new_arcs["source"], new_arcs["target"]
    finals = lattice.finals.take(new_states["original"])
    is_final = np.isfinite(new_states["final_cost"])
    finals[~is_final] = (np.inf, np.inf, 0, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # `prune` refuses such costs
        arcs["graph_cost"] += lm_scale * new_arcs["cost"]
        finals["graph_cost"][is_final] += lm_scale * new_states["final_cost"][is_final]
    return edits.prune(CompactLattice(arcs, finals, lattice.transitions))  # drops the dead ends


def _refuse_sentence_marks(lattice: CompactLattice, model: ConstArpa) -> None:
    for word, name in ((model.bos, "<s>"), (model.eos, "</s>")):
        if (lattice.arcs["word"] == word).any():
            raise NnetkitError(
                f"the lattice has the word {word}, which is {name} in {model.source}; "
                "were the two made with the same words.txt?"
            )


def _is_deterministic(lattice: CompactLattice) -> bool:
    """Whether every arc has a word, and no two from one state have the same."""
    words = lattice.arcs["word"]
    keys = np.sort(lattice.arcs["source"].astype(np.int64) << 32 | words)
    return bool(words.all() and np.diff(keys).all())


def _determinized(lattice: CompactLattice, lm_scale: float) -> CompactLattice:
    """Of the paths of a word sequence, Kaldi keeps the best with graph costs over `lm_scale`."""
    options = DeterminizeOptions(max_mem=_DETERMINIZE_BYTES)
    result = determinize(edits.scale(lattice, graph=1 / lm_scale), math.inf, options)
    if result.beam < math.inf:
        log.warn(f"a lattice was too big to rescore whole, so it is pruned to {result.beam:.3g}")
    return edits.scale(result.lattice, graph=lm_scale)


def _with_last_frames_on_arcs(lattice: CompactLattice) -> CompactLattice:
    """Move the alignment of each final state that no arc leaves onto the arcs that enter it.

    Kaldi's rescoring does, and the end time of a last word shows it until words are aligned.
    """
    arcs, finals = lattice.arcs.copy(), lattice.finals.copy()
    moves = finals["length"] > 0
    moves[arcs["source"]] = moves[:1] = False
    entering = np.flatnonzero(moves[arcs["target"]])
    own, added = arcs[entering], finals[arcs["target"][entering]]

    # Their new alignments are appended to the transitions, each as a copy of two ranges.
    firsts = np.column_stack([own["first"], added["first"]]).ravel()
    lengths = np.column_stack([own["length"], added["length"]]).ravel()
    starts = lengths.cumsum() - lengths
    copies = lattice.transitions[np.arange(lengths.sum()) + (firsts - starts).repeat(lengths)]
    arcs["first"][entering] = len(lattice.transitions) + starts[::2]
    arcs["length"][entering] += added["length"]
    finals["length"][moves] = 0
    return CompactLattice(arcs, finals, np.concatenate([lattice.transitions, copies]))


def load_fst_model(rxfilename: str, allow_commands: bool = True) -> FstModel:
    return FstModel(load_fst(rxfilename, allow_commands), input_name(rxfilename))


class Rescorer:
    """Replaces the costs of the graph's small language model by those of a big one, as Vosk does.

    Both files are mapped, and a lattice touches only the parts for its words. It keeps nothing
    from one lattice to the next, and threads may share it.
    """

    def __init__(self, old_fst: str, new_const_arpa: str, words: Symbols | None = None) -> None:
        """The files are rescore/G.fst and rescore/G.carpa, and `words` is the graph's table."""
        self._old = load_fst_model(old_fst, allow_commands=False)
        self._new = read_const_arpa(new_const_arpa, allow_commands=False)
        if words is not None:
            self._check_words(words)

    def rescore(self, lattice: CompactLattice) -> CompactLattice:
        """The graph costs must be unscaled. The result is empty only if `lattice` is."""
        without_old = add_lm_costs(lattice, self._old, -1.0)
        if without_old.num_states == 0 and edits.prune(lattice).num_states > 0:
            raise NnetkitError(
                f"{self._old.source} allows none of the word sequences that were decoded; "
                "is it the language model that the graph was made with?"
            )
        rescored = add_lm_costs(without_old, self._new)
        if rescored.num_states == 0 and without_old.num_states > 0:
            log.warn(f"{self._new.source} lacks words of an utterance, which keeps its old costs")
            return lattice
        return rescored

    def _check_words(self, words: Symbols) -> None:
        question = "were they made for the same model?"
        highest = self._old.highest_word
        if highest > 0 and highest not in words.names:
            raise NnetkitError(
                f"{self._old.source} has the word {highest}, which {words.source} lacks; {question}"
            )
        for word, name in ((self._new.bos, "<s>"), (self._new.eos, "</s>")):
            found = words.names.get(word)
            # A table may leave the two out, or have other names for them.
            if found != name and name in words.names.values():
                there = "no word" if found is None else quoted(found)
                raise NnetkitError(
                    f"{self._new.source} has {name} as word {word}, which is {there} in "
                    f"{words.source}; {question}"
                )
