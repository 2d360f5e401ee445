"""A model with a tree that Kaldi builds from random features, and Kaldi's own graph for it."""

import os
from pathlib import Path

import numpy as np
import pytest

from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableWriter
from tests.support import toy_recognizer as toy
from tests.support.language_models import BOS, EOS, arpa_text, random_ngrams

# It has a variant, homophones, a word that starts another, and a word that is silence.
LEXICON = "!sil 1.0 SIL\na 1.0 A\na 0.3 B A\nab 1.0 A B\nbee 1.0 A B\ncab 1.0 C A B C\n"
NAMES = {1: "!sil", 2: "a", 3: "ab", 4: "bee", 5: "cab", BOS: "<s>", EOS: "</s>"}
# A way back to the first state, one past the second, and a state without a self-loop.
_ODD_TOPOLOGY = """<Topology> <TopologyEntry> <ForPhones> {} </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.3 <Transition> 2 0.2 </State>
<State> 1 <PdfClass> 1 <Transition> 0 0.1 <Transition> 2 0.9 </State>
<State> 2 <PdfClass> 2 <Transition> 2 0.6 <Transition> 3 0.4 </State>
<State> 3 </State> </TopologyEntry> </Topology>"""
_LANG = """
utils/prepare_lang.sh --position-dependent-phones {positions} dict '!sil' tmp lang
gzip -k lm.arpa; utils/format_lm.sh lang lm.arpa.gz dict/lexicon.txt lang_test
"""
_MODEL = """
context="--context-width={width} --central-position={center}"
gmm-init-mono topo 2 0.mdl 0.tree
utils/sym2int.pl -f 2- lang/words.txt text > text.int
compile-train-graphs 0.tree 0.mdl lang/L.fst ark:text.int ark:- |
  align-equal-compiled ark:- ark:feats.ark ark:ali
acc-tree-stats $context 0.mdl ark:feats.ark ark:ali stats
compile-questions $context topo lang/phones/sets.int questions
build-tree $context --max-leaves=45 --thresh=0.01 --cluster-thresh=0 stats lang/phones/roots.int \\
  questions topo m/tree
gmm-init-model m/tree stats topo 1.mdl
convert-ali 0.mdl 1.mdl m/tree ark:ali ark:ali1
gmm-acc-stats-ali 1.mdl ark:feats.ark ark:ali1 acc
gmm-est --update-flags=t --transition-min-count=1 1.mdl acc m/final.mdl
cp lang/phones.txt m
utils/mkgraph.sh lang_test m theirs
"""


def make_model_and_graph(kaldi, folder, width, center, positions, odd_topology=False):
    """Leaves the model in m/, the graph in theirs/, and dict/lexiconp.txt and lm.arpa."""
    if not (root := os.environ.get("KALDI_ROOT")):
        pytest.skip("needs Kaldi's scripts: set KALDI_ROOT to a checkout")
    (folder / "utils").symlink_to(Path(root, "egs/wsj/s5/utils").resolve())
    (folder / "m").mkdir()
    rng = np.random.default_rng(0)
    words = [NAMES[n] for n in range(1, 6)]
    texts = {
        "path.sh": "export LC_ALL=C PATH=$PWD/utils:$PATH\n",
        "dict/lexiconp.txt": LEXICON,
        "dict/silence_phones.txt": "SIL\n",
        "dict/optional_silence.txt": "SIL\n",
        "dict/nonsilence_phones.txt": "A\nB\nC\n",
        "lm.arpa": arpa_text(random_ngrams(3, words=5), NAMES),
        "text": "".join(f"u{n:02} {' '.join(rng.choice(words, 5))}\n" for n in range(30)),
    }
    for name, text in texts.items():
        toy.write_text(folder / name, text)
    with TableWriter(f"ark:{folder}/feats.ark", MATRIX) as table:
        for number in range(30):
            table.write(f"u{number:02}", rng.normal(size=(200, 2)).astype(np.float32))
    kaldi(_LANG.format(positions=str(positions).lower()))
    topology = (folder / "lang/topo").read_text()
    if odd_topology:
        lists = ((folder / f"lang/phones/{kind}silence.int").read_text() for kind in ("", "non"))
        topology = _ODD_TOPOLOGY.format("".join(lists))
    (folder / "topo").write_text(topology)
    kaldi(_MODEL.format(width=width, center=center))
