"""Graphs of the toy recognizer, for the tools that generate lattices."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

from nnetkit.decode.graph import read_graph, read_lookahead_graph
from nnetkit.decode.search import Decoder, Search, SearchOptions
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableWriter
from tests.robustness.mutations import Sample
from tests.support import toy_recognizer as toy

DATA = Path(__file__).parents[1] / "fst" / "data"
LOOKAHEAD_FILES = ("HCLr.fst", "Gr.fst", "disambig_tid.int")
SCORES = np.random.default_rng(0).normal(0, 3, (30, 3)).astype(np.float32)

COMMANDS = """\
latgen-faster-mapped final.mdl HCLG.fst ark:test_feats.ark ark:out
nnet-latgen-faster final.mdl HCLG.fst ark:test_feats.ark ark:out
nnet-latgen-faster-lookahead final.mdl HCLr.fst Gr.fst disambig_tid.int ark:test_feats.ark ark:out
"""


def fill():
    for name in LOOKAHEAD_FILES:
        shutil.copy(DATA / name, name)
    with TableWriter("ark:test_feats.ark", MATRIX) as table:
        table.write("a1", SCORES[:6])
        table.write("é2", SCORES[6:10])


furnish = fill


def _search(graph):
    search = Search(Decoder(graph, toy.transitions().pdf_of_transition, SearchOptions(1.0)), 4)
    search.accept(SCORES)
    search.lattice()
    if (path := search.best_path()) and graph.words:
        graph.words.look_up(path.words)


def _search_in_place_of(replaced, path):
    _search(
        read_lookahead_graph(*(path if n == replaced else str(DATA / n) for n in LOOKAHEAD_FILES))
    )


def graphs():
    for name in LOOKAHEAD_FILES:
        yield Sample((DATA / name).read_bytes(), partial(_search_in_place_of, name))
    yield Sample((DATA / "G.fst").read_bytes(), partial(_search_in_place_of, "Gr.fst"))
    yield Sample((DATA / "HCLG.fst").read_bytes(), lambda path: _search(read_graph(path)))


FUZZ_KINDS = [graphs]
