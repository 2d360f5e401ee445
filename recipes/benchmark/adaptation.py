#!/usr/bin/env python3
"""Measures what nnet-adapt gains on new speech, and what it loses on the old, with its defaults.

    adaptation.py digits WORK MODEL_DIR FSDD_DIR [--only pitch-up,noise-5dB]
    adaptation.py talks WORK MODEL_DIR PANSORI_DIR [--talks 3]

`digits` adapts a model of spoken digits to 60 strings that sox has changed, and counts word errors
on strings of other recordings. FSDD_DIR has recordings/, strings-train.txt and strings-test.txt.

`talks` adapts a Korean model to the first 60% of a talk of the Pansori TEDxKR corpus, and counts
character errors on the rest of it, and on two utterances from each of the other talks.
"""

from __future__ import annotations

import argparse
import random
import subprocess
import wave
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import run

from nnetkit.decode.error_rate import word_errors

OURS = Path(__file__).resolve().parents[2] / "bin"
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
RATE, STRINGS, SHARE_OF_A_TALK = 8000, 60, 0.6


class Utterance(NamedTuple):
    key: str
    text: str
    audio: Path


def through_sox(effects: str, samples: np.ndarray) -> np.ndarray:
    raw = f"-t raw -r {RATE} -e signed -b 16 -c 1 -"
    command = f"sox -R -V1 {raw} {raw} {effects}".split()
    return np.frombuffer(subprocess.check_output(command, input=samples.tobytes()), np.int16)


def with_noise(decibels: float, samples: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(zlib.crc32(samples.tobytes()))
    noise = rng.normal(0, samples.std() * 10 ** (-decibels / 20), len(samples))
    return (samples + noise).clip(-32768, 32767).astype(np.int16)


CONDITIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "pitch-up": partial(through_sox, "pitch 400"),
    "pitch-down": partial(through_sox, "pitch -400"),
    "faster": partial(through_sox, "speed 1.2"),
    "telephone": partial(through_sox, "sinc 300-3400"),
    "muffled": partial(through_sox, "lowpass 800 lowpass 800"),
    "distorted": partial(through_sox, "overdrive 30"),
    "reverberant": partial(through_sox, "gain -6 reverb -w 70"),
    "noise-10dB": partial(with_noise, 10),
    "noise-with-pauses": lambda samples: with_noise(15, np.pad(samples, RATE)),
}


def write_data(folder: Path, utterances: list[Utterance]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "text").write_text("".join(f"{u.key} {u.text}\n" for u in utterances), "utf-8")
    (folder / "wav.scp").write_text("".join(f"{u.key} {u.audio}\n" for u in utterances))
    return folder


def write_strings(
    folder: Path, lines: list[str], corpus: Path, change: Callable[[np.ndarray], np.ndarray]
) -> Path:
    """Each line is a key and the names of recordings, which start with their digit."""
    folder.mkdir(parents=True)
    utterances = []
    for key, *names in map(str.split, lines):
        parts = []
        for name in names:
            with wave.open(str(corpus / f"recordings/{name}.wav")) as source:
                parts.append(np.frombuffer(source.readframes(source.getnframes()), np.int16))
        with wave.open(str(folder / f"{key}.wav"), "w") as target:
            target.setparams((1, 2, RATE, 0, "NONE", ""))
            target.writeframes(change(np.concatenate(parts)).tobytes())
        text = " ".join(DIGITS[int(name[0])] for name in names)
        utterances.append(Utterance(key, text, folder / f"{key}.wav"))
    return write_data(folder, utterances)


def error_rate(model: Path, data: Path, by_characters: bool) -> str:
    def tokens(path: Path) -> dict[str, list[str]]:
        lines = map(str.split, path.read_text("utf-8").splitlines())
        return {key: list("".join(words)) if by_characters else words for key, *words in lines}

    run(f"{OURS}/nnet-transcribe --num-threads=1 --output={data}/found {model} scp:{data}/wav.scp")
    wanted, found = tokens(data / "text"), tokens(data / "found")
    errors = sum(sum(word_errors(wanted[key], found[key])) for key in wanted)
    size = sum(map(len, wanted.values()))
    return f"{100 * errors / size:.1f}% of {size}"


def compare(model: Path, train: Path, test: Path, old: Path, by_characters: bool) -> None:
    adapted = train.with_name("adapted")
    cost = run(f"{OURS}/nnet-adapt --num-threads=1 {model} {train} {adapted}")
    print(f"\n{train.parent.name}: {cost.cpu_seconds:.0f} s of CPU, {cost.megabytes:.0f} MB")
    print(*(adapted / "adaptation.txt").read_text("utf-8").splitlines()[:4], sep="\n")
    before, after = (error_rate(each, test, by_characters) for each in (model, adapted))
    print(f"Errors on its test set: {before} before, {after} after")
    print(f"Errors on other speech: {error_rate(adapted, old, by_characters)} after", flush=True)


def digits(work: Path, model: Path, corpus: Path, names: list[str]) -> None:
    train, test = (
        (corpus / f"strings-{n}.txt").read_text().splitlines() for n in ("train", "test")
    )
    clean = write_strings(work / "clean", test, corpus, np.asarray)
    print(f"Errors on other speech, the clean strings: {error_rate(model, clean, False)} before")
    for name in names:
        chosen = random.Random(name).sample(train, STRINGS)
        changed_train = write_strings(work / name / "train", chosen, corpus, CONDITIONS[name])
        changed_test = write_strings(work / name / "test", test, corpus, CONDITIONS[name])
        compare(model, changed_train, changed_test, clean, by_characters=False)


def read_talk(transcripts: Path) -> list[Utterance]:
    lines = map(str.split, transcripts.read_text("utf-8").splitlines())
    return [
        Utterance(key, " ".join(words), transcripts.with_name(f"{key}.flac"))
        for key, *words in lines
    ]


def talks(work: Path, model: Path, corpus: Path, count: int) -> None:
    """Takes the talks that have the most utterances."""
    everyone = sorted(map(read_talk, sorted(corpus.rglob("*.trans.txt"))), key=len, reverse=True)
    others = write_data(work / "others", [each for talk in everyone[count:] for each in talk[3:5]])
    print(f"Errors on other speech, the other talks: {error_rate(model, others, True)} before")
    for talk in everyone[:count]:
        folder, cut = work / talk[0].audio.parent.name, round(SHARE_OF_A_TALK * len(talk))
        train = write_data(folder / "train", talk[:cut])
        compare(model, train, write_data(folder / "test", talk[cut:]), others, by_characters=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=("digits", "talks"))
    for name in ("work", "model", "corpus"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default=",".join(CONDITIONS), help="default: %(default)s")
    parser.add_argument("--talks", type=int, default=3)
    given = parser.parse_args()
    if unknown := set(given.only.split(",")) - CONDITIONS.keys():
        parser.error(f"--only: there is no condition {min(unknown)}")
    if given.work.exists():
        parser.error(f"{given.work} exists already; name a new folder")
    if given.job == "digits":
        digits(given.work, given.model, given.corpus, given.only.split(","))
    else:
        talks(given.work, given.model, given.corpus, given.talks)


if __name__ == "__main__":
    main()
