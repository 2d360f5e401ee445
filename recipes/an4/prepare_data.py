"""Makes a lexicon and Kaldi data folders from CMU's AN4: `train`, and `test` or `dev` to score."""

import argparse
import re
import sys
from pathlib import Path
from typing import NamedTuple

DEV_SPACING = 5  # every fifth training speaker is in dev
_TRANSCRIPT = re.compile(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\w+-(\w+)-\w+)\)")


class BadData(Exception):
    pass


class Utterance(NamedTuple):
    key: str
    audio: Path
    words: str
    speaker: str


def read_part(corpus: Path, part: str, audio_folder: str) -> list[Utterance]:
    path, utterances = corpus / f"etc/an4_{part}.transcription", []
    if not path.is_file():
        raise BadData(f"{path} is missing; --corpus must name a copy of cmusphinx/an4")
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        if not (found := _TRANSCRIPT.fullmatch(line.strip())):
            raise BadData(
                f"{path}, line {number}: expected a line such as GO (an1-fash-b)"
            )
        words, name, speaker = found.groups()
        audio = corpus.absolute() / "wav" / audio_folder / speaker / f"{name}.wav"
        if not audio.is_file():
            raise BadData(f"{path}, line {number}: {audio} is missing")
        utterances.append(Utterance(f"{speaker}-{name}", audio, " ".join(words.split()), speaker))
    return sorted(utterances)


def write_folder(folder: Path, utterances: list[Utterance]) -> None:
    if not utterances:
        raise BadData(f"the corpus has no recordings for {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, field in (("wav.scp", "audio"), ("text", "words"), ("utt2spk", "speaker")):
        lines = (f"{each.key} {getattr(each, field)}\n" for each in utterances)
        (folder / name).write_text("".join(lines))


def write_lexicon(dictionary: Path, lexicon: Path) -> None:
    """The dictionary, but a word that sounds like an earlier one ends in a phone of its own.

    AN4's language model gives all words the same probability, so it cannot choose between the
    letter O and the digit OH. With two phones, the network learns to, from the speech around them.
    """
    lines, word_of_phones = [], {}
    for line in dictionary.read_text("utf-8-sig", "replace").splitlines():
        if fields := line.split():
            word, phones = fields[0].partition("(")[0], " ".join(fields[1:])
            is_homophone = word_of_phones.setdefault(phones, word) != word
            lines.append(f"{word} {phones}-{word}\n" if is_homophone else f"{word} {phones}\n")
    lexicon.write_text("".join(lines))


def prepare(corpus: Path, out: Path, scored: str) -> None:
    train = read_part(corpus, "train", "an4_clstk")
    if scored == "test":
        held_out = read_part(corpus, "test", "an4test_clstk")
    else:
        speakers = sorted({each.speaker for each in train})[::DEV_SPACING]
        held_out = [each for each in train if each.speaker in speakers]
        train = [each for each in train if each.speaker not in speakers]
    write_folder(out / "train", train)
    write_folder(out / scored, held_out)
    write_lexicon(corpus / "etc/an4.dic", out / "lexicon.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that has etc/ and wav/")
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--score-on",
        choices=("test", "dev"),
        default="test",
        help="dev takes a fifth of the speakers out of train, and does not read the test set",
    )
    options = parser.parse_args()
    try:
        prepare(options.corpus, options.out, options.score_on)
    except (BadData, OSError) as error:
        sys.exit(f"ERROR (prepare_data.py) {error}")


if __name__ == "__main__":
    main()
