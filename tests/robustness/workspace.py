"""A folder of tiny good files, and a working command for each tool.

Outputs are called `out`, `out.*` or `out/`.
"""

import re
import shlex
import shutil
from collections import ChainMap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor_file import write_acceptor
from nnetkit.io import holders
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.tables import TableWriter
from nnetkit.io.tokens import Writer
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import StoredModel
from tests.robustness.uses import run_tool
from tests.support import toy_recognizer as toy
from tests.support import training
from tests.support.networks import frames
from tests.tool_files import collected

KEYS = ("a1", "é2")
_LAYERS = "relu-layer name=a dim=4 input=Append(-1,0,1{})\n{}output-layer name=output dim=3\n"
_INPUT = "input name=input dim=3\n"
_POOL = "stats-layer name=pool config=mean(0:1:1:10000)\n"
TEXTS = {
    "net.xconfig": _INPUT + _LAYERS.format("", ""),
    "iv.xconfig": "input name=ivector dim=2\n"
    + _INPUT
    + _LAYERS.format(",ReplaceIndex(ivector,t,0)", ""),
    "xv.xconfig": _INPUT + _LAYERS.format("", _POOL),
    "net.config": "input-node name=input dim=3\n"
    "component name=a type=AffineComponent input-dim=6 output-dim=3\n"
    "component-node name=a component=a input=Append(input, Offset(input, 1))\n"
    "output-node name=output input=a\n",
    "edits.config": "set-learning-rate name=* learning-rate=0.5\nremove-orphans\n",
    "fbank.conf": toy.FBANK_CONF,
    "utt2spk": "a1 ø\né2 ø\n",
    "spk2utt": "ø a1 é2\n",
    "segments": "s1 a1 0 0.2\ns2 é2 0.05 0.25\n",
    "text": "a1 één twee\né2 drie\n",
    "labels.txt": "a1 1 2\né2 2\n",
    "counts.txt": "[ 1 2 3 ]\n",
    "words.txt": toy.WORDS,
    "phones.txt": toy.PHONES,
    "jobs.conf": "--max-jobs-run=1\n",
    "units.txt": "<blank> 0\nø 1\nb 2\n",
    "more.xconfig": "output-layer name=extra dim=2 input=a.relu\n",
    "ctc.xconfig": _INPUT + "output-layer name=output dim=$num_units param-stddev=1\n",
    "encoder.xconfig": _INPUT + "relu-layer name=a dim=4\noutput name=output input=a\n",
    "recipe.yaml": "network: ctc.xconfig\nunits: words\nfeatures:\n  config: fbank.conf\n"
    "train:\n  epochs: 1\n  valid-share: 0\n",
    "seq.yaml": "model:\n  embedding-dim: 4\n  encoder-units: 4\n  decoder-units: 4\n"
    "train:\n  epochs: 1\n",
    "data/wav.scp": "a1 my data/a1.wav\né2 my data/é2.wav\n",
    "data/segments": "s1 a1 0 0.2\nsé é2 0.05 0.25\n",
    "data/text": "s1 één twee\nsé drie\n",
    "data/utt2spk": "s1 ø\nsé ø\n",
    "metrics.jsonl": '{"epoch": 1, "train_loss": 2}\n{"epoch": 2, "train_loss": 1}\n',
}
SENTENCES = {"source.txt": "één twee\ndrie\n", "target.txt": "one two\nthree\n"}
EXISTING = "--features.type=existing --features.config="
_MAKING = """nnet-init net.xconfig net.raw
nnet-init iv.xconfig iv.raw
nnet-init xv.xconfig xv.raw
nnet-compile --num-frames=8 net.raw program
compute-cmvn-stats scp:feats.scp cmvn.mat
compute-cmvn-stats --spk2utt=ark:spk2utt scp:feats.scp ark:cmvn.ark
nnet-get-egs --num-pdfs=3 --left-context=1 --right-context=1 scp:feats.scp ark:post.ark ark:egs.ark
nnet-seq-train seq.yaml source.txt target.txt text-run
nnet-seq-train --model.network=encoder.xconfig seq.yaml scp:feats.scp text audio-run
"""
_COMMANDS = """nnet-am-adjust-priors final.mdl counts.txt out
nnet-am-copy --edits-config=edits.config final.mdl out
nnet-am-info final.mdl
nnet-am-init final.mdl net.raw out
nnet-average net.raw net.raw out
nnet-check program
nnet-compile net.raw out
nnet-compile net.xconfig out
nnet-compute net.raw scp:feats.scp ark:out
nnet-compute --ivectors=ark:ivectors.ark --utt2spk=ark:utt2spk iv.raw scp:feats.scp ark:out
nnet-copy net.raw out
nnet-export net.raw out.npz
nnet-info net.raw
nnet-init net.config out
nnet-init net.raw net.config out
nnet-optimize program out
nnet-run program scp:feats.scp ark:out
nnet-show program
nnet-stream net.raw scp:feats.scp ark:out
nnet-xvector-compute --min-chunk-size=5 xv.raw scp:feats.scp ark:out
nnet-combine net.raw net.raw ark:egs.ark out
nnet-compute-prob net.raw ark:egs.ark
nnet-copy-egs ark:egs.ark ark:out
nnet-get-ctc-egs --num-classes=3 scp:feats.scp ark:labels.txt ark:out
nnet-get-egs --num-pdfs=3 scp:feats.scp ark:post.ark ark:out
nnet-get-egs-dense-targets --num-targets=3 scp:feats.scp ark:feats.ark ark:out
nnet-merge-egs --minibatch-size=1:4 ark:egs.ark ark:out
nnet-shuffle-egs ark:egs.ark ark:out
nnet-subset-egs ark:egs.ark ark:out
nnet-train net.raw ark:egs.ark out
nnet-chain-combine den.fst chain.raw chain.raw ark:cegs.ark out
nnet-chain-compute-prob chain.raw den.fst ark:cegs.ark
nnet-chain-copy-egs ark:cegs.ark ark:out
nnet-chain-merge-egs --minibatch-size=1:4 ark:cegs.ark ark:out
nnet-chain-shuffle-egs ark:cegs.ark ark:out
nnet-chain-subset-egs ark:cegs.ark ark:out
nnet-chain-train chain.raw den.fst ark:cegs.ark out
nnet-ctc-decode units.txt scp:feats.scp ark:out
nnet-decode --word-symbol-table=words.txt final.mdl HCLG.fst scp:feats.scp ark:out
nnet-decode --ctm --word-boundary=phones.txt final.mdl HCLG.fst scp:feats.scp ark:out
nnet-transcribe --output=ark,t:out . scp:wav.scp
nnet-transcribe --model=final.mdl --graph=HCLG.fst --fbank-config=fbank.conf . talk.wav
nnet-transcribe --ctm --word-symbol-table=words.txt --word-boundary=phones.txt . talk.wav
nnet-xconfig net.xconfig out/
nnet-xconfig --existing-model=net.raw more.xconfig out/
nnet-jobs --config=jobs.conf JOB=1:2 log/JOB.log touch out.JOB
nnet-plot-metrics metrics.jsonl out.png
nnet-train-recipe --nj=1 recipe.yaml data out/
nnet-train-job waiting-run 1 2
nnet-seq-train seq.yaml source.txt target.txt out/
nnet-seq-train --model.network=encoder.xconfig seq.yaml scp:feats.scp text out/
nnet-translate text-run/final.model source.txt out
nnet-translate audio-run/final.model scp:feats.scp out
nnetkit shims out/
add-deltas scp:feats.scp ark:out
apply-cmvn --utt2spk=ark:utt2spk ark:cmvn.ark scp:feats.scp ark:out
apply-cmvn-online --spk2utt=ark:spk2utt cmvn.mat scp:feats.scp ark:out
apply-cmvn-sliding scp:feats.scp ark:out
compute-cmvn-stats --spk2utt=ark:spk2utt scp:feats.scp ark:out
compute-fbank-feats --config=fbank.conf scp:wav.scp ark:out
compute-mfcc-feats --config=fbank.conf --num-ceps=3 scp:wav.scp ark:out
compute-vad --vad-energy-threshold=-9 scp:feats.scp ark:out
compute-wer ark:text ark:text
extract-segments scp:wav.scp segments ark:out
ivector-extract-online2 --config=extractor.conf ark:spk2utt scp:feats.scp ark:out
paste-feats scp:feats.scp ark:feats.ark ark:out
select-voiced-frames scp:feats.scp ark:vad.ark ark:out
splice-feats scp:feats.scp ark:out
transform-feats cmvn.mat scp:feats.scp ark:out
wav-copy scp:wav.scp ark:out
wav-to-duration scp:wav.scp ark:out
copy-feats scp:feats.scp ark:out
copy-int-vector ark:labels.txt ark:out
copy-matrix scp:feats.scp ark:out
copy-post ark:post.ark ark:out
copy-vector ark:vad.ark ark:out
feat-to-dim scp:feats.scp ark:out
feat-to-len scp:feats.scp ark:out
"""
_NEEDS = {
    "nnet-plot-metrics": ["matplotlib"],
}


def command_lines():
    return "".join([_COMMANDS, *collected("COMMANDS")]).splitlines()


def commands(pattern=""):
    """Those that match, as a test's parameters."""
    lines = [line for line in command_lines() if re.search(pattern, line)]
    return [pytest.param(line, marks=skip_without_extra(line)) for line in lines]


def skip_without_extra(line):
    needs = ChainMap(_NEEDS, *collected("NEEDS"))
    missing = [name for name in needs.get(line.split()[0], ()) if not find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def write_table(wspecifier, holder, *values, keys=KEYS):
    with TableWriter(wspecifier, holder) as writer:
        for key, value in zip(keys, values):
            writer.write(key, value)


def fill():
    """Write the files into the working folder."""
    shutil.copytree(Path(__file__).parent.parent / "features/data/ivector", ".", dirs_exist_ok=True)
    Path("data").mkdir()
    Path("my data").mkdir()
    for name, text in (TEXTS | SENTENCES).items():
        Path(name).write_text(text, "utf-8")
    features = frames(24, 1, 3), frames(24, 2, 3)
    write_table("ark,scp:my data/feats.ark,feats.scp", holders.MATRIX, *features)
    write_table("ark:feats.ark", holders.MATRIX, *features)
    write_table("ark:vad.ark", holders.VECTOR, *[np.ones(24, "f4")] * 2)
    write_table("ark:ivectors.ark", holders.VECTOR, np.ones(2, "f4"), keys=["ø"])
    write_table("ark:post.ark", holders.POSTERIOR, *[[[(t % 3, 1.0)] for t in range(24)]] * 2)
    Path("wav.scp").write_text("".join(f"{key} my data/{key}.wav\n" for key in KEYS), "utf-8")
    write_table("scp:wav.scp", WAVE, *[Wave(1000 * frames(1, dim=2400), 8000)] * 2)
    toy.write_model(Path("final.mdl"))
    toy.write_audio("talk.wav", "low high")
    toy.write_graph(Path("HCLG.fst"))
    _write_chain_files()
    for line in _MAKING.splitlines():
        run_tool(*shlex.split(line))
    with pytest.raises(NnetkitError, match="job"):  # its jobs never run
        words = f"--cmd=true --train.jobs=2 {EXISTING} recipe.yaml . waiting-run"
        run_tool("nnet-train-recipe", *words.split())
    for fill_more in collected("fill"):
        fill_more()


def _write_chain_files():
    rng = np.random.default_rng(0)
    save_model(StoredModel(training.network(training.config())), "chain.raw", True)
    training.write_examples("ark:cegs.ark", [training.chain_example(rng) for _ in KEYS])
    with open("den.fst", "wb") as stream:
        write_acceptor(Writer(stream, True), training.denominator_graph(rng))
