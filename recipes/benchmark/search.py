#!/usr/bin/env python3
"""Compares the decoders with Kaldi's on a deployed model: time, memory, words and oracle errors.

    search.py WORK MODEL_DIR CORPUS_DIR [--jobs lookahead,whole,hour] [--digits MODEL FSDD]

MODEL_DIR is a Vosk folder with HCLr.fst and Gr.fst. CORPUS_DIR holds 16 kHz FLAC files, as
Pansori and LibriSpeech do. KALDI_BIN names the folder of Kaldi's programs.
With --digits, a digits model also decodes noisy strings, for the lattices' oracle errors.
"""

from __future__ import annotations

import argparse
import os
import shlex
import statistics
import wave
from pathlib import Path

import numpy as np
from lattices import decode_noisy_digits, output_of
from timing import Cost, cpu_name, run

from nnetkit.decode.error_rate import word_errors
from nnetkit.fst.reading import load_fst
from nnetkit.io.audio import WAVE
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.tables import TableReader

OURS = Path(__file__).resolve().parents[2] / "bin"
VOCABULARY, BIGRAMS = 50_000, 150_000  # of the whole graph
NETWORK = (
    "--frame-subsampling-factor=3 --online-ivectors=ark:ivectors.ark --online-ivector-period=10"
)
DEPLOYED_BEAMS = "--beam=10 --max-active=3000 --lattice-beam=2"
RECIPE_BEAMS = "--beam=15 --max-active=7000 --lattice-beam=8"  # of steps/nnet3/decode.sh

IVECTOR_CONF = """\
--splice-config=model/ivector/splice.conf
--cmvn-config=model/ivector/online_cmvn.conf
--lda-matrix=model/ivector/final.mat
--global-cmvn-stats=model/ivector/global_cmvn.stats
--diag-ubm=model/ivector/final.dubm
--ivector-extractor=model/ivector/final.ie
--max-count=100
"""


def prepare_speech(corpus: Path, every: int) -> None:
    """Features, i-vectors and scores of some of the recordings."""
    recordings = sorted(sorted(corpus.rglob("*.flac"))[every - 1 :: every], key=lambda p: p.stem)
    Path("wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in recordings))
    Path("spk2utt").write_text("".join(f"{path.stem} {path.stem}\n" for path in recordings))
    Path("ivector.conf").write_text(IVECTOR_CONF)
    output_of(
        "compute-mfcc-feats --config=model/conf/mfcc.conf scp:wav.scp ark:feats.ark && "
        "ivector-extract-online2 --config=ivector.conf ark:spk2utt ark:feats.ark ark:ivectors.ark "
        f"&& nnet-compute {NETWORK} model/am/final.mdl ark:feats.ark ark:scores.ark",
        OURS,
    )


def make_whole_graph(kaldi: Path) -> None:
    """Kaldi composes the model's lexicon with the likeliest words and bigrams of its grammar."""
    grammar = load_fst("model/graph/Gr.fst")
    arcs, sources = grammar.arcs(), grammar.sources()
    is_backoff, is_unigram = arcs["input"] == 0, sources == 0
    unigram_cost = np.full(arcs["input"].max() + 1, np.inf)
    unigram_cost[arcs["input"][is_unigram]] = arcs["cost"][is_unigram]
    is_common = unigram_cost[arcs["input"]] <= np.sort(unigram_cost)[VOCABULARY - 1]
    state_after_word = np.zeros(len(unigram_cost), int)
    state_after_word[arcs["input"][is_unigram]] = arcs["target"][is_unigram]
    history_cost = np.full(len(grammar.states), np.inf)
    history_cost[arcs["target"][is_unigram]] = arcs["cost"][is_unigram]
    history_cost[[0, grammar.start]] = np.inf, 0
    joint_cost = np.where(is_common, history_cost[sources] + arcs["cost"], np.inf)
    is_bigram = joint_cost <= np.sort(joint_cost)[BIGRAMS - 1]
    states = {0, grammar.start, *sources[is_bigram].tolist()}
    kept = is_bigram | (is_unigram & is_common) | (is_backoff & np.isin(sources, list(states)))

    with open("G.txt", "w") as text:
        rows = zip(sources[kept].tolist(), arcs[kept].tolist())
        for source, (word, _, cost, _) in sorted(rows, key=lambda row: row[0] != grammar.start):
            target = state_after_word[word] if state_after_word[word] in states else 0
            print(source, target, word, word, cost, file=text)
        for state in states:
            if (cost := grammar.states["final_cost"][state]) < np.inf:
                print(state, cost, file=text)
    output_of(
        "fstcompile G.txt | fstarcsort | fstcompose model/graph/HCLr.fst - | "
        "fstrmsymbols model/graph/disambig_tid.int | fstconvert --fst_type=const - HCLG.tmp "
        "&& mv HCLG.tmp HCLG.fst",
        kaldi,
    )


def read_numbers(name: str) -> dict[str, list[int]]:
    return {key: values.tolist() for key, values in TableReader(f"ark:{name}", INT_VECTOR)}


def compare(title: str, programs: dict[str, Path], arguments: str, repeats: int) -> None:
    """The programs are those of the sides "kaldi" and "ours". They take turns."""
    costs: dict[str, list[Cost]] = {side: [] for side in programs}
    for _ in range(repeats):
        for side, program in programs.items():
            outputs = f"ark:{side}.lats ark:{side}.words ark:{side}.ali"
            flags = "--acoustic-scale=1 --allow-partial"
            costs[side].append(run(f"{shlex.quote(str(program))} {flags} {arguments} {outputs}"))
    print(f"\n{title}")
    seconds = {side: statistics.median(c.cpu_seconds for c in costs[side]) for side in programs}
    for side in programs:
        megabytes = max(cost.megabytes for cost in costs[side])
        print(f"  {side:6} {seconds[side]:7.2f} s of CPU {megabytes:6.0f} MB")
    wanted, found = read_numbers("kaldi.words"), read_numbers("ours.words")
    differing = sum(sum(word_errors(wanted[key], found[key])) for key in wanted)
    alignments = read_numbers("ours.ali")
    same = sum(alignments[key] == each for key, each in read_numbers("kaldi.ali").items())
    print(
        f"  {seconds['kaldi'] / seconds['ours']:.1f} times as fast; {differing} of "
        f"{sum(map(len, wanted.values()))} words differ; "
        f"{same} of {len(wanted)} alignments are equal",
        flush=True,
    )


def compare_oracle_errors(model: Path, corpus: Path, kaldi: Path, repeats: int) -> None:
    Path("digits").mkdir(exist_ok=True)
    os.chdir("digits")
    decode_noisy_digits(model, corpus, 1, kaldi)
    folder = shlex.quote(str(model))
    output_of(
        f"compute-mfcc-feats --config={folder}/mfcc.conf scp:wav.scp ark:- | "
        "nnet3-compute --frame-subsampling-factor=3 final.mdl ark:- ark:scores.ark",
        kaldi,
    )
    programs = {"kaldi": kaldi / "latgen-faster-mapped", "ours": OURS / "latgen-faster-mapped"}
    num_words = sum(map(len, read_numbers("text.int").values()))
    for beams in (DEPLOYED_BEAMS, RECIPE_BEAMS):
        arguments = f"{beams} final.mdl {folder}/HCLG.fst ark:scores.ark"
        compare(f"noisy digits, from scores, {beams}", programs, arguments, repeats)
        for side in programs:
            oracle = f"lattice-oracle ark:{side}.lats ark:text.int ark:/dev/null ark,t:-"
            errors = sum(int(line.split()[1]) for line in output_of(oracle, kaldi))
            print(f"  {side:6} oracle errors {errors} of {num_words}, {errors / num_words:.2%}")


def time_long_recordings(corpus: Path) -> None:
    """The same six minutes of speech, once and ten times over in one file."""
    Path("all.scp").write_text("".join(f"{p.stem} {p}\n" for p in sorted(corpus.rglob("*.flac"))))
    pieces, missing = [], 6 * 60 * 16000
    for _, audio in TableReader("scp:all.scp", WAVE):
        pieces.append(audio.samples[0, :missing].astype("<i2").tobytes())
        if not (missing := missing - len(pieces[-1]) // 2):
            break
    print("\nnnet-transcribe on one long recording")
    for copies in (1, 10):
        with wave.open("long.wav", "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(b"".join(pieces) * copies)
        cost = run(f"{shlex.quote(str(OURS))}/nnet-transcribe --num-threads=1 model long.wav")
        print(f"  {6 * copies:2} minutes {cost.cpu_seconds:7.2f} s of CPU {cost.megabytes:6.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("work", "model", "corpus"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--jobs", default="lookahead,whole,hour")
    parser.add_argument("--digits", nargs=2, type=lambda text: Path(text).resolve())
    parser.add_argument("--every", type=int, default=75, help="take one recording in so many")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if "KALDI_BIN" not in os.environ:
        parser.error("set KALDI_BIN to the folder of Kaldi's programs")
    kaldi, jobs = Path(os.environ["KALDI_BIN"]).resolve(), options.jobs.split(",")
    os.environ["LD_LIBRARY_PATH"] = str(kaldi.parent / "lib" / "fst")  # for OpenFst's extra types
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    Path("model").unlink(missing_ok=True)
    Path("model").symlink_to(options.model)

    print(cpu_name())
    prepare_speech(options.corpus, options.every)
    if "lookahead" in jobs:
        name = "latgen-faster-lookahead"
        programs = {"kaldi": kaldi / f"nnet3-{name}", "ours": OURS / f"nnet-{name}"}
        graph = " ".join(f"model/graph/{n}" for n in ("HCLr.fst", "Gr.fst", "disambig_tid.int"))
        arguments = f"{DEPLOYED_BEAMS} {NETWORK} model/am/final.mdl {graph} ark:feats.ark"
        compare(
            f"lookahead graph, from features, {DEPLOYED_BEAMS}",
            programs,
            arguments,
            options.repeats,
        )
    if "whole" in jobs:
        if not Path("HCLG.fst").exists():
            make_whole_graph(kaldi)
        programs = {"kaldi": kaldi / "latgen-faster-mapped", "ours": OURS / "latgen-faster-mapped"}
        size = Path("HCLG.fst").stat().st_size / 2**20
        for beams in (DEPLOYED_BEAMS, RECIPE_BEAMS):
            arguments = f"{beams} model/am/final.mdl HCLG.fst ark:scores.ark"
            compare(
                f"whole graph of {size:.0f} MB, from scores, {beams}",
                programs,
                arguments,
                options.repeats,
            )
    if "hour" in jobs:
        time_long_recordings(options.corpus)
    if options.digits:
        compare_oracle_errors(*options.digits, kaldi, options.repeats)


if __name__ == "__main__":
    main()
