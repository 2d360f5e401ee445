"""The steps of flat-start chain training, on the files of tests/graph/test_flat_start.py."""

import shutil
from pathlib import Path

from nnetkit.fst.reading import FST, load_fst
from nnetkit.io.tables import TableWriter
from tests.robustness.uses import run_tool
from tests.support import toy_recognizer as toy
from tests.tool_files.graphs import LEXICON

KALDIS = Path(__file__).parents[1] / "graph/data/flat_start"

COMMANDS = """\
nnet-prepare-lang lexicon.txt out/
chain-text-to-phones lang ark:tones.txt ark:out
gmm-init-mono --shared-phones=sets.int --train-feats=ark:feats.ark topo 3 out out.tree
gmm-init-biphone --shared-phones=sets.int --phone-counts=phone-counts.txt topo 3 out out.tree
chain-est-phone-lm ark:labels.txt out
chain-make-den-fst biphone.tree biphone.mdl phone_lm.fst out out.normalization
compile-train-graphs biphone.tree biphone.mdl L.fst ark:labels.txt ark:out
fstcopy ark:graphs.fsts ark:out
nnet-chain-e2e-get-egs scp:feats.scp ark:graphs.fsts final.mdl ark:out
nnet-chain-normalize-egs biphone.normalization.fst ark:aligned.cegs ark:out
"""
NEEDS = {
    name: ["kaldifst"]
    for name in (
        "chain-make-den-fst",
        "compile-train-graphs",
        "nnet-chain-e2e-get-egs",
        "nnet-chain-normalize-egs",
    )
}


def _copy(names):
    """`names` gives each file's name in the working folder."""
    for source, target in names.items():
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(KALDIS / source, target)


def _write_graphs(*keys):
    toy.write_graph(Path("graph.fst"))
    with TableWriter("ark:graphs.fsts", FST) as table:
        for key in keys:
            table.write(key, load_fst("graph.fst"))


def fill():
    same = "topo sets.int L.fst phone_lm.fst aligned.cegs biphone.tree biphone.mdl"
    _copy({name: name for name in [*same.split(), "biphone.normalization.fst"]})
    _copy({"counts.txt": "phone-counts.txt"})
    _write_graphs("a1", "é2")
    Path("tones.txt").write_text("a1 low high\né2 high\n", "utf-8")
    _prepare_lang()


def _prepare_lang():
    Path("lexicon.txt").write_text(LEXICON)
    run_tool("nnet-prepare-lang", "lexicon.txt", "lang")


def _lang():
    _copy({"topo": "lang/topo", "sets.int": "lang/phones/sets.int", "L.fst": "lang/L.fst"})
    _copy({"biphone.tree": "tree", "biphone.mdl": "0.trans_mdl", "phone_lm.fst": "phone_lm.fst"})
    _copy({"biphone.normalization.fst": "normalization.fst", "aligned.cegs": "plain.cegs"})
    _copy({"phones.int": "phones.int"})


def _training_graphs():
    _lang()
    Path("text.int").write_text("a 5 4\nb 3\n")
    tables = "ark:text.int", "ark:graphs.fsts"
    run_tool("compile-train-graphs", "tree", "0.trans_mdl", "lang/L.fst", *tables)


PREPARATIONS = {
    **dict.fromkeys(
        ["gmm-init-", "chain-est-", "chain-make-", "compile-train-", "nnet-chain-normalize-egs"],
        _lang,
    ),
    "nnet-chain-e2e-get-egs": _training_graphs,
    "chain-text-to-phones": _prepare_lang,
    "fstcopy": lambda: _write_graphs("a"),
}
