from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import UsageError
from nnetkit.base.options import ignored_option, option
from nnetkit.cli.graph._flat_start import rows_of_numbers
from nnetkit.cli.graph._inputs import read_tree
from nnetkit.cli.tables._entries import Skip, map_table
from nnetkit.cli.tool import tool
from nnetkit.fst.fst import Fst
from nnetkit.fst.reading import FST, load_fst
from nnetkit.graph.context import with_hmms
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.openfst import from_library, library, to_library
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.holders import INT_VECTOR


@dataclass
class Options:
    transition_scale: float = option(0.0, "Weight of the HMMs' transitions, but for self-loops")
    self_loop_scale: float = option(0.0, "Weight of those")
    read_disambig_syms: str = option("", "A file of the lexicon's inputs that are not phones")
    batch_size: int = ignored_option(250, "graphs are made one at a time")


@tool(
    usage="<tree> <model> <lexicon-fst> <transcripts-rspecifier> <graphs-wspecifier>",
    example="compile-train-graphs tree 0.trans_mdl lang/L.fst ark:text.int ark:graphs.fsts",
    arguments=5,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Make each transcript's graph, from transition ids to words, for training or alignment.

    Transcripts are the numbers of words. It needs the extra `graph`.
    """
    tree_file, model_file, lexicon_file, transcripts, graphs = arguments
    scales = options.transition_scale, options.self_loop_scale
    if not all(0 <= scale < 1e6 for scale in scales):
        raise UsageError("--transition-scale and --self-loop-scale cannot be negative")
    model = read_transition_model(model_file)
    hmms = HmmSet(model, read_tree(tree_file, model, model_file), *scales)
    phones_to_words = _without_markers(load_fst(lexicon_file), options.read_disambig_syms)
    known = set(phones_to_words.arcs()["output"].tolist()) - {0}
    openfst, lexicon = library(), to_library(phones_to_words)
    openfst.arcsort(lexicon, "olabel")

    def graph_of(key: str, transcript: IntArray) -> Fst:
        words = transcript.tolist()
        if unknown := [word for word in words if word not in known]:
            raise Skip(f"{lexicon_file} has no word number {unknown[0]}")
        phones = openfst.compose(lexicon, openfst.make_linear_acceptor(words))
        if not phones.num_states:
            raise Skip(f"{lexicon_file} has no path for its words")
        return with_hmms(hmms, from_library(phones))

    map_table(transcripts, graphs, INT_VECTOR, graph_of, output=FST)


def _without_markers(lexicon: Fst, markers_file: str) -> Fst:
    """Nothing is determinized, so disambiguation symbols become epsilons at once."""
    markers = [n for _, row in rows_of_numbers(markers_file) for n in row] if markers_file else []
    arcs = lexicon.arcs().copy()
    arcs["input"][np.isin(arcs["input"], markers)] = 0
    return Fst.from_arcs(lexicon.start, lexicon.states["final_cost"], lexicon.sources(), arcs)
