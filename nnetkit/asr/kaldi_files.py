"""The small files that Kaldi's scripts leave beside a model, and whether they fit together."""

from __future__ import annotations

from pathlib import Path

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.text import read_lines


def _words_of(path: Path) -> list[str]:
    """Nothing if the file is not there."""
    lines = read_lines(str(path), allow_commands=False, keep_bytes=True) if path.is_file() else []
    return [word for line in lines for word in line.split()]


def _positive_integer(path: Path, words: list[str]) -> int:
    text = " ".join(words)
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise NnetkitError(f"{path}: expected a positive integer, found {quoted(text)}")
    return int(text)


def stated_subsampling_factor(folder: Path) -> int | None:
    path = folder / "frame_subsampling_factor"
    if path.is_file():
        return _positive_integer(path, _words_of(path))
    path = folder / "init/info.txt"  # of the chain2 scripts
    words = _words_of(path)
    if "frame_subsampling_factor" in words:
        return _positive_integer(path, words[words.index("frame_subsampling_factor") + 1 :][:1])
    return None


def word_boundaries_near(*folders: Path) -> str | None:
    names = ("phones/word_boundary.int", "word_boundary.int", "phones.txt")
    paths = (folder / name for folder in folders for name in names)
    return next((str(path) for path in paths if path.is_file()), None)


def stated_silence_phones(graph_folder: Path) -> str:
    """As in 1:2:3, or empty."""
    return "".join(_words_of(graph_folder / "phones/silence.csl"))


def check_graph_fits(model_folder: Path, graph_folder: Path, num_pdfs: int) -> None:
    ours, theirs = (folder / "phones.txt" for folder in (model_folder, graph_folder))
    if ours.is_file() and theirs.is_file():
        differences = _phones(ours) ^ _phones(theirs)
        if differences:
            raise NnetkitError(
                f"the graph was made for other phones than the model: {theirs} and {ours} "
                f"differ in {quoted(' '.join(min(differences)))}"
            )
    path = graph_folder / "num_pdfs"
    if path.is_file() and (stated := _positive_integer(path, _words_of(path))) != num_pdfs:
        raise NnetkitError(
            f"the graph was made for another model: {path} says {stated}, "
            f"and the model has {num_pdfs} pdfs"
        )


def _phones(path: Path) -> set[tuple[str, str]]:
    """Without the disambiguation symbols, whose number depends on the lexicon."""
    words = _words_of(path)
    return {pair for pair in zip(words[::2], words[1::2]) if not pair[0].startswith("#")}


def trained_with(model_folder: Path, extractor: Path) -> bool | None:
    """Whether the model learned from this final.ie. None if its folder does not say."""
    wanted = _words_of(model_folder / "final.ie.id")
    if not wanted:
        return None
    import hashlib

    stated = _words_of(extractor.with_name("final.ie.id"))
    return wanted == (
        stated or [hashlib.md5(extractor.read_bytes(), usedforsecurity=False).hexdigest()]
    )


def check_extractor_fits(model_folder: Path, extractor: Path) -> None:
    if trained_with(model_folder, extractor) is False:
        raise NnetkitError(
            f"the model was trained with another i-vector extractor than {extractor}, as "
            f"{model_folder / 'final.ie.id'} shows; --ivector-extractor names the right one"
        )
