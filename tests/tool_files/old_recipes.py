"""The small tools that Kaldi's scripts call between the large ones."""

import shutil
from pathlib import Path

import numpy as np

from nnetkit.train.lda import LdaStats, write_lda_stats
from tests.robustness.uses import run_tool
from tests.support import training

TREE = "ContextDependency 1 0 ToPdf TE 0 4 ( NULL CE 0 CE 1 CE 2 ) EndContextDependency\n"

COMMANDS = """ali-to-post ark:labels.txt ark:out
am-info final.mdl
compute-cmvn-stats-two-channel reco2file_and_channel scp:feats.scp ark:out
copy-transition-model final.mdl out
ivector-mean ark:spk2utt ark:vad.ark ark:out
ivector-mean ark:vad.ark out
matrix-dim ark:feats.ark
matrix-sum scp:feats.scp ark:feats.ark ark:out
matrix-sum cmvn.mat cmvn.mat out
matrix-sum-rows scp:feats.scp ark:out
modify-cmvn-stats 0:2 ark:cmvn.ark ark:out
nnet-acc-lda-stats net.raw ark:egs.ark out
nnet-am-train-transitions final.mdl ark:labels.txt out
nnet-chain-acc-lda-stats chain.raw ark:cegs.ark out
nnet-compute-batch net.raw scp:feats.scp ark:out
nnet-compute-from-egs net.raw ark:egs.ark ark:out
nnet-get-feature-transform out lda_stats
nnet-show-progress net.raw net.raw ark:egs.ark
post-to-tacc final.mdl ark:transitions.post out
sum-lda-accs out lda_stats lda_stats
tree-info phones.tree
vector-sum ark:vad.ark out
"""


def fill():
    Path("phones.tree").write_text(TREE)
    Path("reco2file_and_channel").write_text("a1 call A\né2 call B\n", "utf-8")
    run_tool("ali-to-post", "ark:labels.txt", "ark:transitions.post")
    stats = LdaStats(np.array([4.0, 4.0]), np.array([[4.0, 0], [0, 4.0]]), 12 * np.eye(2))
    write_lda_stats(stats, "lda_stats", True)


def _lda_files():
    Path("init.config").write_text(
        "input-node name=input dim=3\noutput-node name=output input=input\n"
    )
    run_tool("nnet-init", "init.config", "init.raw")
    run_tool("nnet-acc-lda-stats", "init.raw", "ark:egs.ark", "1.lda_stats")
    shutil.copy("1.lda_stats", "2.lda_stats")


def _chain_lda_files():
    training.write_examples("ark:1.cegs", [training.chain_example(np.random.default_rng(0))])
    Path("init.config").write_text(training.config())
    run_tool("nnet-init", "init.config", "init.raw")


PREPARATIONS = {
    "compute-cmvn-stats-two-channel": lambda: Path("reco2file_and_channel").write_text(
        "a call A\nb call B\n"
    ),
    "nnet-acc-lda-stats": _lda_files,
    "nnet-chain-acc-lda-stats": _chain_lda_files,
    "nnet-get-feature-transform": _lda_files,
    "sum-lda-accs": _lda_files,
    "tree-info": lambda: Path("tree").write_text(TREE),
}
