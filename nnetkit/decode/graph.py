"""Decoding graphs: a whole HCLG, or an HCL and a G that the search composes as it goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.decode import _search
from nnetkit.fst.fst import ARC, Fst, ReachSets
from nnetkit.fst.reading import load_fst
from nnetkit.fst.symbols import Symbols
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines

MAX_INPUT_LABEL = 1 << 26  # the search keeps a table with an entry for each
_MAX_WORD = 2**31 - 1


class Graph(NamedTuple):
    """Its input labels are transition ids, and its output labels are words. Threads share it."""

    native: _search.WholeGraph | _search.ComposedGraph
    source: str
    is_epsilon: np.ndarray  # for each input label, whether it takes no frame
    words: Symbols | None  # if the file holds them
    lexicon: Lexicon | None = None  # if it is composed; this can take another grammar


def whole_graph(hclg: Fst, source: str) -> Graph:
    is_epsilon = _epsilon_labels(hclg, source, ())
    return Graph(_search.WholeGraph(hclg), source, is_epsilon, hclg.output_symbols)


def read_graph(rxfilename: str, allow_commands: bool = True) -> Graph:
    hclg, source = load_fst(rxfilename, allow_commands), input_name(rxfilename)
    if hclg.reach:
        raise NnetkitError(
            f"{source} is the HCL half of a lookahead graph, and needs its Gr.fst; "
            "nnet-transcribe and nnet-latgen-faster-lookahead take the two"
        )
    return whole_graph(hclg, source)


class Lexicon:
    """HCL: a transducer from transition ids to words, without a language model."""

    def __init__(self, hcl: Fst, source: str, disambiguation_labels: Sequence[int]) -> None:
        self._source, self._highest_word = source, hcl.check().output
        self._is_epsilon = _epsilon_labels(hcl, source, disambiguation_labels)
        reach = hcl.reach or _reaching_every_word(hcl)
        self._native = _search.Lexicon(hcl, reach, self._is_epsilon.view(np.uint8))

    def with_grammar(self, grammar: Fst, source: str) -> Graph:
        """The grammar's input labels are this lexicon's words. It may be any FST."""
        if grammar.check().input > self._highest_word:
            self._check_words_are_known(grammar, source)
        native = _search.ComposedGraph(self._native, sorted_by_input(grammar))
        return Graph(native, self._source, self._is_epsilon, grammar.output_symbols, self)

    def _check_words_are_known(self, grammar: Fst, source: str) -> None:
        """A few words without a pronunciation are usual, such as <s>."""
        labels = grammar.arcs()["input"]
        if 2 * np.count_nonzero(labels > self._highest_word) > np.count_nonzero(labels):
            raise NnetkitError(
                f"most words of {source} are not among the {self._highest_word} of "
                f"{self._source}; the two do not belong together"
            )


def read_lookahead_graph(
    hcl_name: str, grammar_name: str, disambiguation_name: str, allow_commands: bool = True
) -> Graph:
    """HCLr.fst, Gr.fst and disambig_tid.int, as Kaldi's mkgraph_lookahead.sh writes them."""
    labels = _read_labels(disambiguation_name, allow_commands)
    hcl, grammar = load_fst(hcl_name, allow_commands), load_fst(grammar_name, allow_commands)
    if grammar.reach:
        raise NnetkitError(f"{input_name(grammar_name)} is an HCL; the grammar comes second")
    lexicon = Lexicon(hcl, input_name(hcl_name), labels)
    return lexicon.with_grammar(grammar, input_name(grammar_name))


def _read_labels(rxfilename: str, allow_commands: bool) -> list[int]:
    labels = []
    for number, line in enumerate(read_lines(rxfilename, allow_commands, keep_bytes=True), 1):
        for word in line.split():
            if not (word.isdecimal() and len(word) < 10):
                place = f"{input_name(rxfilename)}, line {number}"
                raise NnetkitError(f"{place}: expected a label's number, found {quoted(word)}")
            labels.append(int(word))
    return labels


def _epsilon_labels(fst: Fst, source: str, disambiguation_labels: Sequence[int]) -> np.ndarray:
    highest = fst.check().input
    if highest > MAX_INPUT_LABEL:
        raise NnetkitError(f"{source} has input label {highest}, which cannot be a transition id")
    is_epsilon = np.zeros(highest + 1, bool)
    is_epsilon[[0, *(label for label in disambiguation_labels if label <= highest)]] = True
    return is_epsilon


def _reaching_every_word(hcl: Fst) -> ReachSets:
    """For an HCL without lookahead data. The result is the same, but the beam prunes less well."""
    one_set = np.zeros(len(hcl.states), np.int32)
    return ReachSets(one_set, np.array([0, 1], np.int64), np.array([[1, _MAX_WORD]], np.int32), 1)


def sorted_by_input(grammar: Fst) -> Fst:
    arcs, first_arcs = grammar.arcs(), grammar.states["first_arc"]
    labels = arcs["input"]
    if grammar.arc_step == ARC.itemsize:
        may_fall = np.zeros(len(arcs) + 1, bool)
        may_fall[first_arcs] = True
        if ((labels[1:] >= labels[:-1]) | may_fall[1:-1]).all():
            return grammar
    order = labels.argsort(kind="stable")
    final_costs = grammar.states["final_cost"]
    return Fst.from_arcs(grammar.start, final_costs, grammar.sources()[order], arcs[order])
