"""The toy recognizer in the folder layouts of Vosk and Kaldi, with i-vectors."""

import shutil
from pathlib import Path

import numpy as np

from nnetkit.nnet.loading import load_model_or_config, save_model
from tests.support import toy_recognizer as toy
from tests.support.fsts import compile_fst, fst_bytes

EXTRACTOR = Path(__file__).parents[1] / "features/data/ivector"
EXTRACTOR_FILES = {
    "cmvn-config": ("cmvn.conf", "online_cmvn.conf"),
    "splice-config": ("splice.conf", "splice.conf"),
    "lda-matrix": ("final.mat", "final.mat"),
    "global-cmvn-stats": ("global.stats", "global_cmvn.stats"),
    "diag-ubm": ("final.dubm", "final.dubm"),
    "ivector-extractor": ("final.ie", "final.ie"),
}


def tones(words, rate=8000, pause=0.3):
    """16-bit samples. Each word lasts 0.3 s and `_` is as much silence; a pause follows each."""
    time, silence = np.arange(int(0.3 * rate)) / rate, np.zeros(int(pause * rate))
    pieces = [silence]
    for word in words.split():
        pitch = {"low": 350, "high": 3000, "_": 0}[word]
        pieces += [10_000 * np.sin(2 * np.pi * pitch * time), silence]
    return np.concatenate(pieces).astype(np.int16)


def copy_extractor(folder):
    folder.mkdir(parents=True)
    for source, name in EXTRACTOR_FILES.values():
        shutil.copy(EXTRACTOR / source, folder / name)


def vosk_layout(root):
    toy.write_model(root / "am/final.mdl", 3)
    toy.write_graph(root / "graph/HCLG.fst", "const", with_words=True)
    toy.write_text(root / "graph/phones.txt", toy.PHONES)
    toy.write_text(root / "conf/fbank.conf", toy.FBANK_CONF)
    toy.write_text(root / "conf/model.conf", "--beam=11\n--endpoint.silence-phones=1\n")
    copy_extractor(root / "ivector")
    return root


def lookahead_layout(root, relabeled=False):
    """Vosk's layout with HCL and G apart. `<UNK>` is either tone, at a cost.

    If `relabeled`, the table of words has other numbers than HCL, and G maps between the two.
    """
    vosk_layout(root)
    (root / "graph/HCLG.fst").unlink()
    # For each way through: the phone, the word and the cost. Label 7 takes no frame.
    ways = enumerate([(1, 0, 0), (2, 1, 3), (3, 2, 3), (2, 3, 9), (3, 3, 9)], 1)
    hcl = "".join(
        f"0 {state} {2 * phone} {word} {cost}\n{state} {state} {2 * phone - 1} 0\n{state} 0 7 0\n"
        for state, (phone, word, cost) in ways
    )
    toy.write_graph(root / "graph/HCLr.fst", text=hcl + "0\n")
    toy.write_text(root / "graph/disambig_tid.int", "7\n")
    spoken = ["low", "high", "<UNK>"]
    names = ["<eps>", *(spoken[::-1] if relabeled else spoken), "<s>"]
    arcs = "".join(f"0 0 {n} {names.index(word)} 1\n" for n, word in enumerate(spoken, 1))
    (root / "graph/Gr.fst").write_bytes(fst_bytes(compile_fst(arcs + "0\n"), "const", names))
    return root


def speaker_layout(root, vosk=True):
    """Vosk's speaker model, whose embeddings have 4 numbers, or Kaldi's, whose have 6."""
    layers = (
        "input name=input dim=5\n"
        "relu-layer name=tdnn dim=8 input=Append(-1,0,1)\n"
        "stats-layer name=stats config=mean+stddev(0:1:1:10000)\n"
        "relu-layer name=embedding dim=6\n"
    )
    last = "output name=output input=embedding.affine" if vosk else "output-layer name=output dim=3"
    toy.write_text(root / "network.xconfig", layers + last)
    model = load_model_or_config(str(root / "network.xconfig"))
    save_model(model, str(root / ("final.ext.raw" if vosk else "final.raw")), True)
    toy.write_text(root / "mfcc.conf", "--sample-frequency=8000\n--num-ceps=5\n--dither=0\n")
    if vosk:
        rows = "\n".join(" ".join(map(str, row)) for row in np.eye(4, 6) + 0.5)
        toy.write_text(root / "transform.mat", f"[\n{rows} ]\n")
        toy.write_text(root / "mean.vec", "[ 1 2 3 4 5 6 ]\n")
    else:
        toy.write_text(root / "extract.config", "output-node name=output input=embedding.affine\n")
        toy.write_text(root / "min_chunk_size", "25\n")
        toy.write_text(root / "max_chunk_size", "40\n")
    return root


def online_layout(root):
    old = "/home/somebody/exp/chain/tdnn_online"
    toy.write_model(root / "final.mdl", 3)
    toy.write_graph(root / "graph_small/HCLG.fst")
    toy.write_text(root / "graph_small/words.txt", toy.WORDS)
    toy.write_text(root / "conf/f.conf", toy.FBANK_CONF)
    toy.write_text(
        root / "conf/online.conf",
        f"--feature-type=fbank\r\n--fbank-config={old}/conf/f.conf\r\n"
        f"--ivector-extraction-config={old}/conf/ie.conf\r\n",
    )
    lines = [f"--{key}={old}/ie/{name}\n" for key, (_, name) in EXTRACTOR_FILES.items()]
    toy.write_text(root / "conf/ie.conf", "".join(lines) + "--max-count=1")
    copy_extractor(root / "ie")
    return root


def recipe_layout(root):
    """Gives the model's own folder, inside the recipe."""
    toy.write_model(root / "exp/chain/tdnn/final.mdl", 3)
    toy.write_text(root / "exp/chain/tdnn/cmvn_opts", "--norm-means=false --norm-vars=false\n")
    toy.write_graph(root / "exp/chain/tree_sp/graph/HCLG.fst")
    toy.write_text(root / "exp/chain/tree_sp/graph/words.txt", toy.WORDS)
    toy.write_text(root / "conf/fbank_hires.conf", toy.FBANK_CONF)
    copy_extractor(extractor := root / "exp/nnet3/extractor")
    (extractor / "splice.conf").unlink()
    toy.write_text(extractor / "splice_opts", "--left-context=1 --right-context=1\n")
    return root / "exp/chain/tdnn"
