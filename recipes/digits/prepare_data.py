"""Makes Kaldi data folders from the Free Spoken Digit Dataset, which it can download.

`train` has single digits. `isolated` has those of the other takes, and `strings` joins them.
"""

import argparse
import http.client
import random
import re
import shutil
import sys
import tarfile
import urllib.request
import wave
import zlib
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEST_TAKES, DEV_TAKES = range(5), range(5, 15)
USES_IN_STRINGS = 5
_NAME = re.compile(r"([0-9])_([a-z]+)_([0-9]+)\.wav")


class BadData(Exception):
    pass


class Recording(NamedTuple):
    path: Path
    word: str
    speaker: str
    take: int


Utterances = dict[str, list[Recording]]


def download(url: str, corpus: Path) -> None:
    """Only recordings are taken from the archive, by their bare names."""
    partial = corpus / "recordings.partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    print(f"Downloading {url}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=60) as reply, open(partial / "tar", "wb") as file:
            shutil.copyfileobj(reply, file)
        with tarfile.open(partial / "tar", "r:gz") as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if (
                    member.isfile()
                    and path.parent.name == "recordings"
                    and _NAME.fullmatch(path.name)
                ):
                    (partial / path.name).write_bytes(archive.extractfile(member).read())
            archive.fileobj.read()  # the checksum comes last
    except (
        OSError,
        EOFError,
        ValueError,
        tarfile.TarError,
        zlib.error,
        http.client.HTTPException,
    ) as error:
        raise BadData(f"cannot download {url}: {error}; give a copy with --corpus") from None
    (partial / "tar").unlink()
    if not any(partial.iterdir()):
        raise BadData(f"{url} has no recordings/*.wav")
    partial.rename(corpus / "recordings")


def read_recordings(corpus: Path) -> dict[str, Recording]:
    names = (_NAME.fullmatch(path.name) for path in sorted(corpus.glob("recordings/*.wav")))
    recordings = {
        name[0][:-4]: Recording(
            corpus.absolute() / "recordings" / name[0], WORDS[int(name[1])], name[2], int(name[3])
        )
        for name in filter(None, names)
    }
    if not recordings:
        raise BadData(f"{corpus} has no files such as recordings/7_george_0.wav")
    return recordings


def read_strings(path: Path, recordings: dict[str, Recording]) -> Utterances:
    strings = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if line.strip():
            key, *names = line.split()
            if not names or key in strings or "/" in key:
                raise BadData(f"{path}, line {number}: expected a new name and its recordings")
            for name in names:
                if name not in recordings or recordings[name].take not in TEST_TAKES:
                    raise BadData(f"{path}, line {number}: {name!r} is no recording of takes 0-4")
            strings[key] = [recordings[name] for name in names]
    return strings


def make_strings(recordings: list[Recording], name: str) -> Utterances:
    """Strings of up to seven digits by one speaker."""
    rng, by_speaker, strings = random.Random(0), defaultdict(list), {}
    for recording in recordings:
        by_speaker[recording.speaker].append(recording)
    for speaker, own in by_speaker.items():
        left = [each for _ in range(USES_IN_STRINGS) for each in rng.sample(own, len(own))]
        while left:
            count = rng.randint(1, 7)
            strings[f"{speaker}-{name}-{len(strings):04}"], left = left[:count], left[count:]
    return strings


def join_audio(recordings: list[Recording], path: Path) -> None:
    samples = b""
    for recording in recordings:
        try:
            with wave.open(str(recording.path)) as audio:
                if audio.getparams()[:3] != (1, 2, 8000):
                    raise wave.Error("it is not mono, 16-bit and 8 kHz")
                samples += audio.readframes(audio.getnframes())
        except (wave.Error, EOFError) as error:
            raise BadData(f"cannot read {recording.path}: {str(error) or 'it is cut'}") from None
    with wave.open(str(path), "wb") as joined:
        joined.setparams((1, 2, 8000, 0, "NONE", ""))
        joined.writeframes(samples)


def write_folder(folder: Path, utterances: Utterances) -> None:
    if not utterances:
        raise BadData(f"the corpus has no recordings for {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"wav.scp": "", "text": "", "utt2spk": ""}
    for key, parts in sorted(utterances.items()):
        path = parts[0].path
        if len(parts) > 1:
            path = folder.absolute() / "audio" / f"{key}.wav"
            path.parent.mkdir(exist_ok=True)
            join_audio(parts, path)
        words = " ".join(part.word for part in parts)
        for name, value in zip(tables, (path, words, parts[0].speaker)):
            tables[name] += f"{key} {value}\n"
    for name, text in tables.items():
        (folder / name).write_text(text)


def singly(recordings: list[Recording]) -> Utterances:
    return {f"{each.speaker}-{each.take:02}-{each.word}": [each] for each in recordings}


def prepare(corpus: Path, out: Path, scored: str) -> None:
    recordings, listed = read_recordings(corpus), corpus / "strings-test.txt"
    takes = TEST_TAKES if scored == "test" else DEV_TAKES
    held_out = [each for each in recordings.values() if each.take in takes]
    write_folder(out / "train", singly([r for r in recordings.values() if r.take >= takes.stop]))
    write_folder(out / "isolated", singly(held_out))
    if scored == "test" and listed.exists():
        write_folder(out / "strings", read_strings(listed, recordings))
    else:
        write_folder(out / "strings", make_strings(held_out, scored))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that has recordings/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--url", help="download the corpus from here, unless it is there")
    parser.add_argument(
        "--score-on",
        choices=("test", "dev"),
        default="test",
        help="test scores takes 0-4; dev leaves them out, and scores takes 5-14",
    )
    options = parser.parse_args()
    try:
        if options.url and not (options.corpus / "recordings").exists():
            download(options.url, options.corpus)
        prepare(options.corpus, options.out, options.score_on)
    except (BadData, OSError) as error:
        sys.exit(f"ERROR (prepare_data.py) {error}")


if __name__ == "__main__":
    main()
