"""The toy recognizer as a chain model, and data folders for it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nnetkit.hmm.flat_start import chain_topology
from nnetkit.nnet.loading import load_model, save_model
from tests.support import toy_recognizer as toy
from tests.support.audio_files import write_wav

PITCHES = {"low": 350, "high": 3000}
SENTENCES = ("low high", "high low", "low low high", "high high low", "low high low")


def make_chain(root):
    """Give the toy model somewhere under this folder the chain topology."""
    (path,) = Path(root).rglob("final.mdl")
    model = load_model(str(path))
    topology = chain_topology([1, 2, 3])
    model.acoustic.transitions = replace(model.acoustic.transitions, topology=topology)
    save_model(model, str(path), True)


def write_folder(root):
    toy.write_folder(Path(root))
    make_chain(root)
    return Path(root)


def write_data(folder, count=10, seed=0, gain=1):
    """Utterances u0, u1... Each word lasts 0.3 s, with as much faint noise on each side."""
    folder, time, rng = Path(folder), np.arange(2400) / 8000, np.random.default_rng(seed)
    texts = {f"u{n}": SENTENCES[n % len(SENTENCES)] for n in range(count)}
    toy.write_text(folder / "text", "".join(f"{key} {text}\n" for key, text in texts.items()))
    toy.write_text(folder / "wav.scp", "".join(f"{key} {folder}/{key}.wav\n" for key in texts))
    for key, text in texts.items():
        pitches = [0, *(pitch for word in text.split() for pitch in (PITCHES[word], 0))]
        samples = np.concatenate([0.3 * np.sin(2 * np.pi * pitch * time) for pitch in pitches])
        samples += rng.normal(0, 3e-3, len(samples))
        write_wav(folder / f"{key}.wav", gain * samples, 8000)
    return folder
