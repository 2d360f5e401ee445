"""Makes a Kaldi data folder of Morse code, with uneven timing, a varying pitch and noise."""

import argparse
import string
import wave
from pathlib import Path

import numpy as np

RATE = 8000
CODES = dict(
    zip(
        string.ascii_lowercase,
        ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - "  # noqa: SIM905
        "..- ...- .-- -..- -.-- --..".split(),
    )
)
DOT_SECONDS = (0.027, 0.033)
PITCH_HZ = (500, 900)
SNR_DB = (0, 12)  # of the tone, against the noise of the whole band
TIMING_JITTER = 0.08
SENDERS = 8


def keying(words: list[str]) -> list[tuple[bool, int]]:
    """Whether the key is down, and for how many dots."""
    spans = [(False, 10)]
    for word in words:
        for letter in word:
            for mark in CODES[letter]:
                spans += [(True, 1 if mark == "." else 3), (False, 1)]
            spans[-1] = (False, 3)
        spans[-1] = (False, 7)
    return spans


def signal(words: list[str], rng: np.random.Generator) -> np.ndarray:
    down, dots = np.array(keying(words)).T
    dots = dots + rng.normal(0, TIMING_JITTER, len(dots))
    envelope = np.repeat(down, (dots * rng.uniform(*DOT_SECONDS) * RATE).astype(int))
    tone = np.sin(2 * np.pi * rng.uniform(*PITCH_HZ) / RATE * np.arange(len(envelope)))
    noise = rng.normal(0, np.sqrt(0.5) * 10 ** (-rng.uniform(*SNR_DB) / 20), len(envelope))
    return rng.uniform(1500, 4000) * (envelope * tone + noise)


def random_words(rng: np.random.Generator) -> list[str]:
    """Short messages among the long ones let CTC find its first alignments."""
    lengths = rng.integers(1, 5, rng.integers(1, 3))
    return ["".join(rng.choice(list(CODES), length)) for length in lengths]


def write_folder(folder: Path, messages: list[list[str]], rng: np.random.Generator) -> None:
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    tables = {"wav.scp": "", "text": "", "utt2spk": ""}
    for number, words in enumerate(messages):
        sender = f"sender{number * SENDERS // len(messages)}"
        key = f"{sender}-{number:04}"
        path = folder.absolute() / "audio" / f"{key}.wav"
        with wave.open(str(path), "wb") as audio:
            audio.setparams((1, 2, RATE, 0, "NONE", ""))
            audio.writeframes(signal(words, rng).clip(-32768, 32767).astype("<i2").tobytes())
        for name, value in zip(tables, (path, " ".join(words), sender)):
            tables[name] += f"{key} {value}\n"
    for name, text in tables.items():
        (folder / name).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=100, help="how many messages")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", default="", help="the first message, instead of a random one")
    options = parser.parse_args()
    if set(options.first) - {" ", *CODES}:
        parser.error("--first may have only the letters a to z, and spaces")
    rng = np.random.default_rng(options.seed)
    messages = [random_words(rng) for _ in range(options.count)]
    if options.first:
        messages[:1] = [options.first.split()]
    write_folder(options.folder, messages, rng)


if __name__ == "__main__":
    main()
