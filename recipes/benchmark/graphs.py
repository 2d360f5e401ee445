#!/usr/bin/env python3
"""Compares nnet-make-graph with Kaldi's three scripts: time, memory, size and word errors.

    graphs.py WORK MODEL_DIR FSDD_DIR [--words 20000]

The model is one of spoken digits. Its lexicon gains random words, and a trigram model is counted
from random sentences of them and of digits. KALDI_ROOT names a checkout of Kaldi, and KALDI_BIN the
folder of its programs.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
from timing import run

from nnetkit.io.audio import WAVE
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import TableWriter
from nnetkit.io.wav import Wave

OURS = Path(__file__).resolve().parents[2] / "bin"
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SENTENCES_PER_WORD, SENTENCE_LENGTH, FEWEST_STRINGS = 2, 8, 100
KALDI_STEPS = {
    "prepare_lang.sh": "--phone-symbol-table m/phones.txt dict '<sil>' tmp lang",
    "format_lm.sh": "lang lm.arpa.gz dict/lexicon.txt lang_test",
    "mkgraph.sh": "--self-loop-scale 1.0 lang_test m kaldi",
}


def write_dictionary(count: int, rng: np.random.Generator) -> list[str]:
    """Gives the words that it adds to the model's."""
    own = Path("m/lexicon.txt").read_text()
    phones = sorted({phone for line in own.splitlines() for phone in line.split()[1:]} - {"SIL"})
    added = {f"w{n}": " ".join(rng.choice(phones, rng.integers(3, 10))) for n in range(count)}
    Path("dict").mkdir()
    Path("dict/lexicon.txt").write_text(own + "".join(f"{w} {p}\n" for w, p in added.items()))
    Path("dict/nonsilence_phones.txt").write_text("".join(f"{phone}\n" for phone in phones))
    for name in ("silence_phones.txt", "optional_silence.txt"):
        Path("dict", name).write_text("SIL\n")
    return list(added)


def write_trigrams(words: list[str], rng: np.random.Generator) -> None:
    """Words follow Zipf's law. Each history keeps half its probability for backing off."""
    shares = 1 / np.arange(1, len(words) + 1)
    shape = SENTENCES_PER_WORD * len(words), SENTENCE_LENGTH
    text = rng.choice(words, shape, p=shares / shares.sum()).tolist()
    text += rng.choice(DIGITS, (len(text) // 20, SENTENCE_LENGTH)).tolist()
    counts: list[Counter[tuple[str, ...]]] = [Counter((w,) for w in words), Counter(), Counter()]
    for sentence in text:
        marked = ["<s>", *sentence, "</s>"]
        for order, counter in enumerate(counts, 1):
            counter.update(zip(*(marked[start:] for start in range(order))))
    lines = ["\\data\\", *(f"ngram {n}={len(each)}" for n, each in enumerate(counts, 1))]
    print(*lines[1:], sep=", ")
    for order, counter in enumerate(counts, 1):
        lines.append(f"\n\\{order}-grams:")
        for ngram, count in counter.items():
            total = 2 * counts[order - 2][ngram[:-1]] if order > 1 else len(text) * len(marked)
            backoff = "\t-0.301" if order < len(counts) and ngram[-1] != "</s>" else ""
            lines.append(f"{math.log10(count / total):.4f}\t{' '.join(ngram)}{backoff}")
    Path("lm.arpa").write_text("\n".join([*lines, "\n\\end\\\n"]))
    subprocess.run(["gzip", "-1", "lm.arpa"], check=True)


def write_strings(corpus: Path) -> None:
    lines = (corpus / "strings-test.txt").read_text().splitlines()
    with TableWriter("ark:strings.ark", WAVE) as table, open("text", "w") as text:
        for key, *names in map(str.split, lines[:: len(lines) // FEWEST_STRINGS]):
            waves = [read_value(str(corpus / f"recordings/{name}.wav"), WAVE) for name in names]
            table.write(key, Wave(np.hstack([each.samples for each in waves]), waves[0].rate))
            print(key, *(DIGITS[int(name[0])] for name in names), file=text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("work", "model", "corpus"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--words", type=int, default=20000)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True)
    os.chdir(arguments.work)
    Path("m").symlink_to(arguments.model)
    Path("utils").symlink_to(Path(os.environ["KALDI_ROOT"], "egs/wsj/s5/utils"))
    Path("path.sh").write_text("export PATH=$KALDI_BIN:$PWD/utils:$PATH LC_ALL=C\n")
    rng = np.random.default_rng(0)
    write_trigrams(write_dictionary(arguments.words, rng), rng)
    write_strings(arguments.corpus)

    for script, words in KALDI_STEPS.items():
        print(script, run(f"utils/{script} {words}"), flush=True)
    inputs = "--lexicon=dict/lexicon.txt --lm=lm.arpa.gz"
    print("nnet-make-graph", run(f"{OURS}/nnet-make-graph {inputs} m ours"))
    for side in ("kaldi", "ours"):
        graph = Path(side, "HCLG.fst")
        cost = run(f"{OURS}/nnet-transcribe --graph={graph} --output={side}.txt m ark:strings.ark")
        print(f"{side}: {graph.stat().st_size / 1e6:.1f} MB; decoding: {cost}", flush=True)
        subprocess.run([OURS / "compute-wer", "--text", "ark:text", f"ark:{side}.txt"], check=True)


if __name__ == "__main__":
    main()
