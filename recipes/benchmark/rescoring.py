"""Compares the rescoring tools with Kaldi's in $KALDI_BIN: CPU time, memory and results.

The language models are counted from made-up text in which the lattices' words are the most
common. The big one has trigrams, and the small one is its frequent part, as after pruning.
"""

from __future__ import annotations

import argparse
import filecmp
import os
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import timing

from nnetkit.io.tables import TableReader
from nnetkit.lattice.files import COMPACT_LATTICE

ROUNDS = 3
SIDES = ("ours", "kaldi")
# What is read off the rescored lattices, by Kaldi's tools for both sides.
RESULTS = {
    "aligned best path": "lattice-1best ark:{} ark:- | nbest-to-linear ark:- ark,t:- ark,t:-",
    "10 best": "lattice-to-nbest --n=10 ark:{} ark:- | nbest-to-linear ark:- ark:/dev/null ark,t:-",
}


def kaldi(line: str) -> str:
    path = f"{os.environ['KALDI_BIN']}:{os.environ['PATH']}"
    words = ["bash", "-o", "pipefail", "-c", f"PATH='{path}'; {line}"]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def write_arpa(path: str, text: np.ndarray, vocabulary: np.ndarray, least_count: int) -> int:
    """`text` holds positions in `vocabulary`, which ends with <s> and </s>."""
    size, random = len(vocabulary), np.random.default_rng(least_count)
    sections, keys = [], text
    for order in (1, 2, 3):
        if order > 1:
            keys = keys[:-1] * size + text[order - 1 :]
        distinct, counts = np.unique(keys, return_counts=True)
        kept = np.arange(size) if order == 1 else distinct[counts >= least_count]
        ngrams = np.stack(np.unravel_index(kept, (size,) * order), 1)
        ngrams = ngrams[(ngrams[:, :-1] != size - 1).all(1)]  # nothing follows </s>
        columns = [random.uniform(-5 / order, -1 / order, len(ngrams)), *vocabulary[ngrams].T]
        form = "%.6f\t" + " ".join(["%d"] * order)
        if order < 3:
            columns.append(random.uniform(-1, 0, len(ngrams)))
            form += "\t%.6f"
        sections.append([form % row + "\n" for row in zip(*map(list, columns), strict=True)])
    with open(path, "w") as file:
        file.write("\\data\\\n")
        file.writelines(f"ngram {n}={len(lines)}\n" for n, lines in enumerate(sections, 1))
        for order, lines in enumerate(sections, 1):
            file.writelines([f"\n\\{order}-grams:\n", *lines])
        file.write("\n\\end\\\n")
    return sum(map(len, sections))


def make_models(lattices: str, num_words: int, text_length: int) -> str:
    """Write big.arpa and G.fst, and return the options that name <s> and </s>."""
    with TableReader(f"ark:{lattices}", COMPACT_LATTICE) as reader:
        heard = np.concatenate([lattice.arcs["word"] for _, lattice in reader])
    words, counts = np.unique(heard[heard > 0], return_counts=True)
    others = np.setdiff1d(np.arange(1, num_words + 1), words)
    backoff_label = max(num_words, words.max()) + 1
    bos, eos = backoff_label + 1, backoff_label + 2
    vocabulary = np.concatenate([words[np.argsort(-counts)], others, [bos, eos]])

    random, size = np.random.default_rng(0), len(vocabulary)
    zipf = 1 / np.arange(1, size - 1)
    text = random.choice(size - 2, text_length, p=zipf / zipf.sum())
    text[::12], text[11::12] = size - 2, size - 1
    big, small = (
        write_arpa("big.arpa", text, vocabulary, 1),
        write_arpa("small.arpa", text, vocabulary, 2),
    )
    print(f"{big} n-grams in the big model, {small} in the small one")

    marks = f"--bos-symbol={bos} --eos-symbol={eos}"
    Path("numbers.txt").write_text("".join(f"{n} {n}\n" for n in range(eos + 1)))
    table = f"--read-symbol-table=numbers.txt --disambig-symbol={backoff_label}"
    kaldi(f"arpa2fst {marks} {table} small.arpa G.fst")
    kaldi("fstproject --project_type=output G.fst projected.fst")
    return marks


def compare_costs(ours: str, kaldis: str | None = None) -> None:
    """{} in a command stands for the side."""
    commands = [
        ours.format("ours"),
        f"{os.environ['KALDI_BIN']}/{(kaldis or ours).format('kaldi')}",
    ]
    rounds = [[timing.run(command) for command in commands] for _ in range(ROUNDS)]
    best = [min(costs, key=lambda cost: cost.cpu_seconds) for costs in zip(*rounds, strict=True)]
    figures = [f"{cost.cpu_seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in best]
    print(f"{ours.split()[0]}: ours {figures[0]}; Kaldi {figures[1]}", flush=True)


def lines_by_key(text: str) -> dict[str, list[str]]:
    lines = defaultdict(list)
    for line in text.splitlines():
        lines[line.split()[0]].append(line)
    return lines


def compare_confidences() -> None:
    """Lines are `key channel start duration word confidence`, with two decimals."""
    ours, kaldis = (lines_by_key(kaldi(f"lattice-to-ctm-conf ark:{s}.lat -")) for s in SIDES)
    differences = [
        np.abs(np.array(a.split()[1:], float) - np.array(b.split()[1:], float)).max()
        for key, lines in kaldis.items()
        for a, b in zip(ours[key], lines, strict=False)
    ]
    same, near = (sum(each <= limit for each in differences) for limit in (0, 0.0101))
    total = sum(map(len, kaldis.values()))
    print(f"times and confidences: the same for {same} of {total} words, within 0.01 for {near}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lattices", type=os.path.abspath, help="an archive, for acoustic scale 1")
    parser.add_argument("folder", type=Path, help="work folder")
    parser.add_argument("--words", type=int, default=100_000, help="size of the vocabulary")
    parser.add_argument("--text", type=int, default=2_000_000, help="words of made-up text")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    print(f"{timing.cpu_name()}; CPU time, best of {ROUNDS}")
    marks = make_models(options.lattices, options.words, options.text)

    compare_costs(f"arpa-to-const-arpa {marks} big.arpa {{}}.carpa")
    print("the same bytes:", filecmp.cmp("ours.carpa", "kaldi.carpa", shallow=False))
    subtract = f"lattice-lmrescore --lm-scale=-1 ark:{options.lattices} G.fst ark:{{}}.bare"
    compare_costs(subtract, subtract.replace("G.fst", "projected.fst"))
    compare_costs("lattice-lmrescore-const-arpa ark:{0}.bare {0}.carpa ark:{0}.lat")
    for name, line in RESULTS.items():
        ours, kaldis = (lines_by_key(kaldi(line.format(f"{s}.lat"))) for s in SIDES)
        same = sum(ours[key] == lines for key, lines in kaldis.items())
        print(f"{name}: the same for {same} of {len(kaldis)} keys")
    compare_confidences()


if __name__ == "__main__":
    main()
