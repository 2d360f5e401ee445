#!/usr/bin/env python3
"""Runs one program with `vosk` and with `nnetkit.vosk`: CPU time, errors, load time and memory.

The corpus is laid out as LibriSpeech is: KEY.flac files, and `KEY words` lines in *.trans.txt.
Clips from all over it are joined, with half a second of silence after each.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import timing
from vosk_program import BYTES_PER_SECOND, RATE

from nnetkit.asr.recordings import pieces_of_file
from nnetkit.decode.error_rate import word_errors

MANY_STREAMS, SECONDS_OF_EACH = 16, 8
PHRASES = 1000
SAME_WORD_SECONDS = 1.0  # a word is looked for this near to where the first round had it


def shuffled_clips(corpus: Path) -> list[tuple[Path, str]]:
    clips = [
        (path.with_name(f"{key}.flac"), text)
        for path in sorted(corpus.rglob("*.trans.txt"))
        for key, _, text in (line.partition(" ") for line in path.read_text().splitlines())
    ]
    random.Random(0).shuffle(clips)
    return clips


def joined_clips(corpus: Path, seconds: float) -> tuple[bytes, str]:
    audio, texts = b"", []
    for path, text in shuffled_clips(corpus):
        if len(audio) < seconds * BYTES_PER_SECOND and path.exists():
            for samples, rate in pieces_of_file(str(path)):
                if rate != RATE:
                    sys.exit(f"ERROR (benchmark) {path} is not at {RATE} Hz")
                audio += samples[0].astype("<i2").tobytes()
            audio += bytes(BYTES_PER_SECOND // 2)
            texts.append(text)
    if not audio:
        sys.exit(f"ERROR (benchmark) {corpus} has no *.trans.txt with .flac files beside it")
    return audio, " ".join(texts)


def characters(text: str) -> list[str]:
    return re.findall(r"\w", text.lower())


def error_rate(reference: str, hypothesis: str) -> str:
    errors = word_errors(characters(reference), characters(hypothesis))
    wrong = errors.insertions + errors.deletions + errors.substitutions
    return f"{100 * wrong / len(characters(reference)):.1f}%"


def long_stream_rows(report: dict, speech_seconds: float) -> dict[str, str]:
    rounds = report["rounds"]
    first, last = rounds[0]["words"], rounds[-1]["words"]
    shifts = [
        later - start
        for word, start in first
        for other, later in last
        if word == other and abs(later - start) < SAME_WORD_SECONDS
    ]
    shift = abs(np.median(shifts))
    doubled = [sum(a[0] == b[0] for a, b in pairwise(each["words"])) for each in rounds]
    in_silence = sum(start > speech_seconds for each in rounds for _, start in each["words"])
    memory = [rounds[number]["megabytes"] for number in (0, len(rounds) // 2, -1)]
    return {
        "Long stream, hours": f"{report['seconds'] / 3600:.1f}",
        "Its peak memory after the first, middle and last round, MB": ", ".join(
            f"{each:.0f}" for each in memory
        ),
        "Median shift of its words from the first round to the last, s": f"{shift:.2f}",
        "Words in its silences": str(in_silence),
        "Words twice in a row: in the first round, most in any": f"{doubled[0]}, {max(doubled)}",
    }


def measure(
    command: list[str], seconds: float, reference: str, phrases: Path, hours: float
) -> dict[str, str]:
    def run(*job: object) -> dict:
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        done = subprocess.run([*command, *map(str, job)], env=environment, capture_output=True)
        if done.returncode:
            sys.exit(f"ERROR (benchmark) {done.stderr[-2000:].decode(errors='replace')}")
        return json.loads(done.stdout)

    listed = run("phrases", phrases)  # as the first run, it also fills the caches
    one, many = run("streams", 1, seconds), run("streams", MANY_STREAMS, SECONDS_OF_EACH)
    rows = {
        "CPU time of the pushes, s": f"{one['cpu']:.2f}",
        "Character errors": error_rate(reference, one["text"]),
        "Load, CPU s: first run, next run": f"{listed['load']:.2f}, {one['load']:.2f}",
        "Peak memory with 1 stream, MB": f"{one['megabytes']:.0f}",
        f"Peak memory with {MANY_STREAMS} streams, MB": f"{many['megabytes']:.0f}",
        f"A recognizer for {PHRASES:,} phrases, CPU s": f"{listed['cpu']:.2f}",
    }
    return rows | long_stream_rows(run("long", hours), seconds) if hours else rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--vosk-python", default=sys.executable, help="one that has vosk")
    parser.add_argument("--seconds", type=float, default=120, help="of audio")
    parser.add_argument("--hours", type=float, default=0, help="also run one stream so long")
    parser.add_argument("--sides", default="vosk,nnetkit.vosk")
    arguments = parser.parse_args()
    audio, reference = joined_clips(arguments.corpus, arguments.seconds)
    seconds, columns = len(audio) / BYTES_PER_SECOND, {}
    print(f"{seconds:.0f} s of audio, {len(characters(reference))} characters, {timing.cpu_name()}")
    with tempfile.TemporaryDirectory() as folder:
        raw, phrases = Path(folder, "audio"), Path(folder, "phrases")
        raw.write_bytes(audio)
        texts = [text for _, text in shuffled_clips(arguments.corpus)[:PHRASES]]
        phrases.write_text(json.dumps(texts, ensure_ascii=False))
        for side in arguments.sides.split(","):
            python = arguments.vosk_python if side == "vosk" else sys.executable
            program = str(Path(__file__).with_name("vosk_program.py"))
            command = [python, program, side, arguments.model, str(raw)]
            columns[side] = measure(command, seconds, reference, phrases, arguments.hours)
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for row in columns[side]:
        print("|", row, "|", " | ".join(column[row] for column in columns.values()), "|")


if __name__ == "__main__":
    main()
