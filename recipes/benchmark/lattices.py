#!/usr/bin/env python3
"""Compares the lattice tools with Kaldi's: lines of output that are the same, and CPU time.

Both sides get the same lattices, which Kaldi's decoder made. KALDI_BIN names the folder of Kaldi's
programs. There are two ways to call it:

    lattices.py WORK digits MODEL_DIR FSDD_DIR
    lattices.py WORK given final.mdl word_boundary.int raw.lats [--reference text.int] [--beam 6]

The first decodes digit strings with added noise. The second takes lattices that were written with
--determinize-lattice=false and --acoustic-scale=1.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from timing import run

from nnetkit.fst.symbols import read_symbols
from nnetkit.hmm.alignments import split_into_phones
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.audio import WAVE
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import TableReader
from nnetkit.io.wav import Wave, wav_bytes
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.word_files import read_word_boundaries

OURS = Path(__file__).resolve().parents[2] / "bin"
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SIGNAL_TO_NOISE_DB = 5
CLOSE = (0.035, 0.035, 0.055)  # halfway between two printed values

ALIGN = "lattice-align-words word_boundary.int final.mdl"
BY_LEXICON = "lattice-align-words-lexicon align_lexicon.int final.mdl"
CONFIDENCES = "lattice-to-ctm-conf --frame-shift=0.03"

# Each pipeline writes lines of text. `{determinized}` is each side's own result from raw.lats.
OUTPUTS = {
    "copy as text": "lattice-copy ark:det.lats ark,t:-",
    "best path": "lattice-best-path ark:det.lats ark,t:-",
    "its alignment": "lattice-best-path ark:det.lats ark:/dev/null ark,t:-",
    "10 best": "lattice-to-nbest --n=10 ark:det.lats ark:- | "
    "nbest-to-linear ark:- ark:/dev/null ark,t:-",
    "word times": f"lattice-1best ark:det.lats ark:- | {ALIGN} ark:- ark:- | nbest-to-ctm ark:- -",
    "word times, by lexicon": f"{BY_LEXICON} ark:det.lats ark:- | lattice-1best ark:- ark:- | "
    "nbest-to-ctm ark:- -",
    "confidences": f"{ALIGN} ark:det.lats ark:- | {CONFIDENCES} ark:- -",
    "confidences, scale 0.3": f"{ALIGN} ark:det.lats ark:- | "
    f"{CONFIDENCES} --acoustic-scale=0.3 --lm-scale=0.3 ark:- -",
    "confidences, by lexicon": f"{BY_LEXICON} ark:det.lats ark:- | {CONFIDENCES} ark:- -",
    "least risk": "lattice-mbr-decode --acoustic-scale=0.3 ark:det.lats ark,t:-",
    "depth after pruning": "lattice-prune --beam=3 ark:det.lats ark:- | "
    "lattice-depth-per-frame ark:- ark,t:-",
    "oracle errors": "lattice-oracle ark:det.lats ark:text.int ark:/dev/null ark,t:-",
    "phones": "lattice-best-path ark:det.lats ark:/dev/null ark:- | "
    "ali-to-phones --write-lengths final.mdl ark:- ark,t:-",
    "own determinization: alignment": "lattice-best-path ark:{determinized} ark:/dev/null ark,t:-",
    "own determinization: 10 best": "lattice-to-nbest --n=10 ark:{determinized} ark:- | "
    "nbest-to-linear ark:- ark:/dev/null ark,t:-",
    "own determinization: confidences": f"{ALIGN} ark:{{determinized}} ark:- | "
    f"{CONFIDENCES} ark:- -",
    "own determinization: oracle errors": "lattice-oracle ark:{determinized} ark:text.int "
    "ark:/dev/null ark,t:-",
}

# These read the lattices many times over, so that the start of a program is not all they measure.
TIMED = [
    "lattice-copy ark:many.lats ark:/dev/null",
    "lattice-scale --acoustic-scale=0.1 ark:many.lats ark:/dev/null",
    "lattice-prune --beam=4 ark:many.lats ark:/dev/null",
    "lattice-best-path ark:many.lats ark:/dev/null",
    "lattice-to-nbest --n=10 ark:many.lats ark:/dev/null",
    f"{ALIGN} ark:many.lats ark:/dev/null",
    f"{BY_LEXICON} ark:many.lats ark:/dev/null",
    f"{CONFIDENCES} ark:many-aligned.lats /dev/null",
    "lattice-oracle ark:many.lats ark:text.int ark:/dev/null",
]


def output_of(pipeline: str, folder: Path) -> list[str]:
    environment = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-o", "pipefail", "-c", pipeline]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"ERROR (benchmark) this failed: {pipeline}\n{done.stderr[-2000:]}")
    return done.stdout.splitlines()


def decode_noisy_digits(model: Path, corpus: Path, beam: float, kaldi: Path) -> None:
    word_ids = {name: number for number, name in read_symbols(f"{model}/words.txt").names.items()}
    chance = np.random.default_rng(0)
    Path("wav").mkdir(exist_ok=True)
    with open("wav.scp", "w") as recordings, open("text.int", "w") as references:
        for key, *names in map(str.split, (corpus / "strings-test.txt").read_text().splitlines()):
            clean = np.concatenate(
                [read_value(f"{corpus}/recordings/{n}.wav", WAVE).samples[0] for n in names]
            )
            noise = chance.normal(0, clean.std() * 10 ** (-SIGNAL_TO_NOISE_DB / 20), len(clean))
            noisy = np.clip(clean + noise, -32768, 32767).astype(np.float32)
            Path(f"wav/{key}.wav").write_bytes(wav_bytes(Wave(noisy[None], 8000)))
            print(key, f"wav/{key}.wav", file=recordings)
            print(key, *(word_ids[DIGITS[int(name[0])]] for name in names), file=references)
    shutil.copy(model / "final.mdl", "final.mdl")
    folder = shlex.quote(str(model))
    output_of(
        f"compute-mfcc-feats --config={folder}/mfcc.conf scp:wav.scp ark:- | "
        "nnet3-compute --frame-subsampling-factor=3 final.mdl ark:- ark:- | "
        f"latgen-faster-mapped --acoustic-scale=1 --beam=15 --lattice-beam={beam} "
        f"--determinize-lattice=false final.mdl {folder}/HCLG.fst ark:- ark:raw.lats",
        kaldi,
    )


def write_word_files(boundary_file: Path, kaldi: Path) -> None:
    """The lexicon has the pronunciations that occur in the lattices."""
    positions = read_word_boundaries(str(boundary_file))
    lines = [f"{phone} {position}\n" for phone, position in positions.items() if phone]
    Path("word_boundary.int").write_text("".join(lines))
    output_of(f"{ALIGN} ark:det.lats ark:aligned.lats", kaldi)
    model, entries = read_transition_model("final.mdl"), set()
    for _, lattice in TableReader("ark:aligned.lats", COMPACT_LATTICE):
        for arc in lattice.arcs[lattice.arcs["length"] > 0]:
            phones = split_into_phones(model, lattice.alignment(arc)).phones
            entries.add(" ".join(map(str, [arc["word"], arc["word"], *phones])) + "\n")
    Path("align_lexicon.int").write_text("".join(sorted(entries)))


def compare(sides: dict[str, Path], beam: float, copies: int) -> None:
    def is_possible(command: str) -> bool:
        return "text.int" not in command or Path("text.int").exists()

    print("| command | Kaldi, CPU s | nnetkit, CPU s |\n|---|--:|--:|")
    phone_pruned = (
        f"lattice-determinize-phone-pruned --beam={beam} final.mdl ark:raw.lats ark:kaldi"
    )
    word_pruned = f"lattice-determinize-pruned --beam={beam} ark:raw.lats ark:nnetkit"
    for name in ("", "-aligned"):
        source = Path("aligned.lats" if name else "det.lats")
        Path(f"many{name}.lats").write_bytes(source.read_bytes() * copies)
    for commands in [(phone_pruned, word_pruned), *((c, c) for c in filter(is_possible, TIMED))]:
        costs = [run(f"{shlex.quote(str(at))}/{c}") for at, c in zip(sides.values(), commands)]
        times = " | ".join(f"{cost.cpu_seconds:.2f}" for cost in costs)
        print(f"| {commands[1].split()[0]} | {times} |", flush=True)

    print("\n| output | lines | the same | close |\n|---|--:|--:|--:|")
    for name, pipeline in OUTPUTS.items():
        if is_possible(pipeline):
            outputs = [output_of(pipeline.format(determinized=x), at) for x, at in sides.items()]
            print_agreement(name, *outputs)

    # How far Kaldi is from itself, when it determinizes without its first pass over phones.
    output_of(word_pruned.replace("ark:nnetkit", "ark:kaldi-words"), sides["kaldi"])
    pipeline = OUTPUTS["own determinization: confidences"]
    names = ("kaldi", "kaldi-words")
    outputs = [output_of(pipeline.format(determinized=name), sides["kaldi"]) for name in names]
    print_agreement("Kaldi's two determinizations: confidences", *outputs)

    for side, folder in sides.items():
        if is_possible(pipeline := OUTPUTS["own determinization: oracle errors"]):
            lines = output_of(pipeline.format(determinized=side), folder)
            print(f"\nOracle errors of {side}: {sum(int(line.split()[1]) for line in lines)}")


def print_agreement(name: str, theirs: list[str], ours: list[str]) -> None:
    lines = max(len(theirs), len(ours))
    same = (Counter(theirs) & Counter(ours)).total()
    close = f"{count_close_words(theirs, ours) / lines:.2%}" if "confidences" in name else ""
    print(f"| {name} | {lines} | {same / lines:.2%} | {close} |", flush=True)


def count_close_words(theirs: list[str], ours: list[str]) -> int:
    """CTM lines with the same word, with times within a frame, and a confidence within 0.05."""
    found = defaultdict(list)
    for key, _, start, length, word, confidence in map(str.split, ours):
        found[key, word].append(np.array([start, length, confidence], float))
    return sum(
        any(
            (abs(numbers - np.array([start, length, confidence], float)) < CLOSE).all()
            for numbers in found[key, word]
        )
        for key, _, start, length, word, confidence in map(str.split, theirs)
    )


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", type=path)
    parser.add_argument("source", choices=("digits", "given"))
    parser.add_argument("inputs", type=path, nargs="+")
    parser.add_argument("--reference", type=path)
    parser.add_argument("--beam", type=float, default=8.0, help="the lattice beam")
    parser.add_argument("--copies", type=int, default=5, help="of the lattices, for the timing")
    options = parser.parse_args()
    if "KALDI_BIN" not in os.environ:
        parser.error("set KALDI_BIN")
    if len(options.inputs) != (2 if options.source == "digits" else 3):
        parser.error("wrong number of files")
    kaldi = path(os.environ["KALDI_BIN"])
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)

    if options.source == "digits":
        model_folder, corpus = options.inputs
        decode_noisy_digits(model_folder, corpus, options.beam, kaldi)
        boundary_file = model_folder / "phones.txt"
    else:
        model, boundary_file, lattices = options.inputs
        shutil.copy(model, "final.mdl")
        shutil.copy(lattices, "raw.lats")
        if options.reference:
            shutil.copy(options.reference, "text.int")
    determinizing = f"lattice-determinize-phone-pruned --beam={options.beam} final.mdl"
    output_of(f"{determinizing} ark:raw.lats ark:det.lats", kaldi)
    write_word_files(boundary_file, kaldi)
    compare({"kaldi": kaldi, "nnetkit": OURS}, options.beam, options.copies)


if __name__ == "__main__":
    main()
