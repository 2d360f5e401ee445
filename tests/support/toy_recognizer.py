"""A recognizer of two words, `low` and `high`, which are tones."""

import numpy as np

from nnetkit.hmm.topology import HmmState, Topology
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import Acoustic, StoredModel
from tests.support.audio_files import write_wav
from tests.support.fsts import compile_fst, fst_bytes
from tests.support.networks import nnet_from_config

BINS = 3
FBANK_CONF = f"--sample-frequency=8000\n--num-mel-bins={BINS}\n--dither=0\n"
WORDS = "<eps> 0\nlow 1\nhigh 2\n"
PHONES = "<eps> 0\nSIL 1\nL_S 2\nH_S 3\n"
# Phone p has pdf p - 1, the self-loop 2p - 1, and the way out 2p. The graph is reordered.
GRAPH = (
    "".join(
        f"{state} {phone} {2 * phone} {phone - 1} 3\n" for state in range(4) for phone in (1, 2, 3)
    )
    + "1 1 1 0\n2 2 3 0\n3 3 5 0\n1\n2\n3\n"
)


def transitions():
    states = [HmmState(0, 0, [(0, 0.5), (1, 0.5)]), HmmState(-1, -1, [])]
    tuples = np.array([(phone, 0, phone - 1, phone - 1) for phone in (1, 2, 3)], np.int32)
    return TransitionModel(Topology([states], {1: 0, 2: 0, 3: 0}), tuples, np.zeros(7, np.float32))


def write_model(path, ivector_dim=0, priors=()):
    source = "Append(input, ReplaceIndex(ivector, t, 0))" if ivector_dim else "input"
    nnet = nnet_from_config(
        (f"input-node name=ivector dim={ivector_dim}\n" if ivector_dim else "")
        + f"""input-node name=input dim={BINS}
        component name=a type=AffineComponent input-dim={BINS + ivector_dim} output-dim=3
        component-node name=a component=a input={source}
        output-node name=output input=a"""
    )
    (affine,) = nnet.components
    affine.weights[:] = 0
    affine.weights[1:, [0, BINS - 1]] = [[5, -5], [-5, 5]]
    affine.bias[:] = 20, 0, 0
    path.parent.mkdir(parents=True, exist_ok=True)
    save_model(StoredModel(nnet, Acoustic(transitions(), np.float32(priors))), str(path), True)


def write_graph(path, kind="vector", text=GRAPH, with_words=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    symbols = [line.split()[0] for line in WORDS.splitlines()] if with_words else None
    path.write_bytes(fst_bytes(compile_fst(text), kind, symbols))


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_folder(folder):
    write_model(folder / "final.mdl")
    write_graph(folder / "HCLG.fst")
    for name, text in (("fbank.conf", FBANK_CONF), ("words.txt", WORDS), ("phones.txt", PHONES)):
        write_text(folder / name, text)


def write_audio(path, words, rate=8000):
    """Each word lasts 0.3 s, with as much silence on each side."""
    time = np.arange(int(0.3 * rate)) / rate
    pieces = [0 * time]
    for word in words.split():
        pitch = {"low": 350, "high": 3000}[word]
        pieces += [0.3 * np.sin(2 * np.pi * pitch * time), 0 * time]
    write_wav(path, np.concatenate(pieces), rate)


def scores(pdfs):
    return np.eye(3, dtype=np.float32)[pdfs] * 100
