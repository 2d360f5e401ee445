"""Tiny files under the names that the manual's examples use. All features have three columns."""

import gzip
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor_file import write_acceptor
from nnetkit.io import holders
from nnetkit.io.tokens import Writer
from tests.robustness.uses import run_tool
from tests.robustness.workspace import write_table
from tests.support import toy_recognizer as toy
from tests.support import training
from tests.support.networks import frames
from tests.support.processes import ROOT
from tests.tool_files import collected

KEYS, FRAMES = ("a", "b"), 148
_MFCC = "--num-ceps=3\n"
_TDNN = "input name=input dim=3\nrelu-layer name=tdnn dim=4 input=Append(-1,0,1)\n"
_OUTPUT = "output-layer name=output dim={} param-stddev=1\n"
_RECIPE = "units: words\nfeatures: {config: fbank.conf}\ntrain: {epochs: 1, valid-share: 0}\n"
_SEQ2SEQ = (
    "train: {epochs: 1}\nmodel:\n  embedding-dim: 4\n  encoder-units: 4\n  decoder-units: 4\n"
)
_METRICS = '{"epoch": 1, "train_loss": 2}\n'
_LISTS = {"wav.scp": "a talk.wav\nb call.wav\n", "text": "a low high\nb high low\n"}
_LISTS["utt2spk"] = "a ann\nb ann\n"
_TEXTS = {
    **{f"{at}/{name}": text for name, text in _LISTS.items() for at in (".", "data/train")},
    **{f"data/{at}/{name}": text for name, text in _LISTS.items() for at in ("test", "own")},
    **{f"wav.{job}.scp": _LISTS["wav.scp"] for job in range(1, 9)},
    **dict.fromkeys(["mfcc.conf", "conf/mfcc.conf", "conf/mfcc_hires.conf"], _MFCC),
    **dict.fromkeys(["train.de", "test.de"], "tief hoch\nhoch\n"),
    **dict.fromkeys(["exp/small/metrics.jsonl", "exp/large/metrics.jsonl"], _METRICS),
    "train.en": "low high\nhigh\n",
    "hyp.txt": "a low\n",
    "text.int": "a 1 2\nb 2 1\n",
    "spk2utt": "ann a b\n",
    "segments": "a-1 a 0 0.5\n",
    "words.txt": toy.WORDS,
    "counts.vec": "[ 1 2 3 ]\n",
    "exp/units.txt": toy.WORDS,
    "network.xconfig": _TDNN + _OUTPUT.format(2000),
    "ctc.xconfig": _TDNN + _OUTPUT.format(30),
    "more.xconfig": "output-layer name=output-xent dim=2 input=tdnn.relu\n",
    "lstm.xconfig": _TDNN + "fast-lstm-layer name=lstm cell-dim=4\n" + _OUTPUT.format(3),
    "xvector.xconfig": _TDNN + "stats-layer name=s config=mean(0:1:1:10000)\n" + _OUTPUT.format(3),
    "chain.config": training.config() + "output-node name=output-xent input=c2\n",
    "conf/vad.conf": "--vad-energy-threshold=-9\n",
    "conf/fbank.conf": "--num-mel-bins=3\n",
    "conf/tiny.xconfig": _TDNN + _OUTPUT.format("$num_units"),
    "conf/digits.yaml": _RECIPE + "network: tiny.xconfig\n",
    "conf/digits_finetune.yaml": _RECIPE,
    "conf/translate.yaml": _SEQ2SEQ,
    "conf/translate_digits.yaml": _SEQ2SEQ + "  network: encoder.xconfig\n",
    "conf/encoder.xconfig": _TDNN + "output name=output input=tdnn\n",
}
_MAKING = """compute-mfcc-feats --config=mfcc.conf scp:wav.scp ark,scp:raw.ark,feats.scp
compute-cmvn-stats --spk2utt=ark:spk2utt scp:feats.scp ark,scp:cmvn.ark,cmvn.scp
compute-vad --config=conf/vad.conf scp:feats.scp ark,scp:vad.ark,vad.scp
nnet-init network.xconfig 0.raw
nnet-init ctc.xconfig ctc0.raw
nnet-xconfig lstm.xconfig lstm
nnet-compile final.mdl program
nnet-get-egs --num-pdfs=2000 --left-context=1 --right-context=1 --num-frames=50 scp:feats.scp \
ark:post.ark ark:egs.ark
nnet-get-ctc-egs --num-classes=30 --left-context=1 --right-context=1 scp:feats.scp ark:text.int \
ark:ctc.egs
nnet-compile --training 0.raw training
nnet-optimize --optimize=false --write-cache=plain.cache training /dev/null
nnet-train-recipe --nj=1 conf/digits.yaml data/train exp/base
"""
_COPIES = {
    "0.raw": "1.raw 7.raw 8.raw 9.raw 1.1.raw 1.2.raw 1.3.raw final.raw",
    "final.mdl": "40.mdl 0.trans_mdl",
    "egs.ark": "a.egs b.egs valid.egs combine.egs",
    "ctc.egs": "ctc-valid.egs",
    "raw.ark": "feats.ark train.ark test.ark loglikes.ark",
    "feats.scp": "noisy.scp mfcc.scp pitch.scp data/train/feats.scp",
    "vad.scp": "xvector.scp",
    "global.stats": "global_cmvn.stats",
    "extractor.conf": "conf/ivector_extractor.conf",
    "lstm/final.config": "lstm.config network.config",
}


def _run(lines):
    for line in lines.splitlines():
        run_tool(*shlex.split(line))


def _copy(source, targets):
    for target in targets.split():
        shutil.copy(source, target)


def furnish():
    """Write the files into the working folder."""
    shutil.copytree(ROOT / "tests/features/data/ivector", ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "conf", "conf")
    for name in ("recipes", "tests"):
        Path(name).symlink_to(ROOT / name)
    for name, text in _TEXTS.items():
        toy.write_text(Path(name), text)
    for name in ("talk.wav", "talk.flac", "call.wav"):
        toy.write_audio(name, "low high", 16000)
    posteriors = [[(t % 3, 1.0)] for t in range(FRAMES)]
    write_table("ark:post.ark", holders.POSTERIOR, posteriors, posteriors, keys=KEYS)
    targets = [frames(FRAMES, dim=40)] * 2
    write_table("ark,scp:clean.ark,clean.scp", holders.MATRIX, *targets, keys=KEYS)
    Path("ali.1.gz").write_bytes(gzip.compress(b"a 1 2\n"))
    toy.write_model(Path("final.mdl"))
    toy.write_graph(Path("HCLG.fst"))
    for folder in ("MODEL_DIR", "exp/chain/tdnn_online"):
        toy.write_folder(Path(folder))
    _run(_MAKING)
    for source, targets in _COPIES.items():
        _copy(source, targets)
    Path("1.egs").write_bytes(Path("egs.ark").read_bytes() * 43)  # fills a minibatch of 256
    for furnish_more in collected("furnish"):
        furnish_more()


def _chain_files():
    rng = np.random.default_rng(0)
    training.write_examples("ark:egs.ark", [training.chain_example(rng) for _ in range(64)])
    with open("den.fst", "wb") as stream:
        write_acceptor(Writer(stream, True), training.denominator_graph(rng))
    _run("nnet-init chain.config 1.raw\nnnet-chain-merge-egs ark:egs.ark ark:valid.cegs")
    _copy("1.raw", "7.raw 8.raw 9.raw final.mdl")
    _copy("egs.ark", "1.cegs")
    _copy("valid.cegs", "combine.cegs")


def _waiting_run():
    with pytest.raises(NnetkitError, match="job"):  # `true` runs none of its jobs
        _run(
            "nnet-train-recipe --cmd=true --train.jobs=2 --features.type=existing "
            "--features.config= conf/digits.yaml data/train exp/digits"
        )


# Where a tool's --help example means something else by a name, or needs an earlier run.
PREPARATIONS = {
    "nnet-am-init": lambda: _run("nnet-copy final.mdl 0.raw"),
    "nnet-chain-": _chain_files,
    "nnet-train-job": _waiting_run,
    "nnet-translate": lambda: _run(
        "nnet-seq-train conf/translate.yaml train.de train.en exp/de-en"
    ),
    "nnet-xvector-compute": lambda: _run("nnet-init xvector.xconfig final.raw"),
    "transform-feats": lambda: _copy("global.stats", "final.mat"),
}
