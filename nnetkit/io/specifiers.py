"""Table names, such as `ark,s,cs:-` and `ark,scp:feats.ark,feats.scp`."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.base.errors import NnetkitError, quoted

_READ_OPTIONS = ("b", "t", "o", "no", "p", "np", "s", "ns", "cs", "ncs", "bg")
_WRITE_OPTIONS = ("b", "t", "f", "nf", "p")


class ReadSpecifier(NamedTuple):
    is_script: bool
    filename: str
    permissive: bool
    once: bool
    sorted: bool
    called_sorted: bool


class WriteSpecifier(NamedTuple):
    archive: str | None
    script: str | None
    binary: bool
    flush: bool | None  # None: only into pipes
    permissive: bool


def _split(specifier: str, known: tuple[str, ...]) -> tuple[list[str], list[str], str]:
    """The kinds (ark, scp), the options and the text after the colon."""
    prefix, colon, rest = specifier.partition(":")
    words = [word.strip() for word in prefix.split(",")]
    kinds = [word for word in words if word in ("ark", "scp")]
    if not colon or not kinds:
        kind = "scp" if specifier.endswith(".scp") else "ark"
        raise NnetkitError(
            f"{quoted(specifier, 200)} is not a table: it must start with 'ark:' or 'scp:', "
            f"as in {quoted(f'{kind}:{specifier}', 200)}"
        )
    for word in words:
        if word not in kinds and word not in known:
            raise NnetkitError(
                f"{quoted(specifier, 200)}: unknown table option {quoted(word)}; "
                f"here the options are {', '.join(known)}"
            )
    return kinds, words, rest


def _switch(options: list[str], on: str, off: str) -> bool | None:
    """The last of two opposite options wins."""
    return next((word == on for word in reversed(options) if word in (on, off)), None)


def parse_rspecifier(rspecifier: str) -> ReadSpecifier:
    kinds, options, filename = _split(rspecifier, _READ_OPTIONS)
    if len(kinds) > 1:
        raise NnetkitError(f"{quoted(rspecifier, 200)}: a table is read as ark or as scp, not both")
    switches = [bool(_switch(options, name, f"n{name}")) for name in ("p", "o", "s", "cs")]
    return ReadSpecifier(kinds == ["scp"], filename, *switches)


def parse_wspecifier(wspecifier: str) -> WriteSpecifier:
    kinds, options, filename = _split(wspecifier, _WRITE_OPTIONS)
    archive: str | None
    script: str | None
    if len(kinds) == 1:
        archive, script = (filename, None) if kinds == ["ark"] else (None, filename)
    else:
        archive, comma, script = filename.partition(",")
        if kinds != ["ark", "scp"] or not comma or archive == script:
            raise NnetkitError(
                f"{quoted(wspecifier, 200)}: an archive with its script is written as "
                "'ark,scp:NAME.ark,NAME.scp', in that order"
            )
    binary = not _switch(options, "t", "b")
    return WriteSpecifier(archive, script, binary, _switch(options, "f", "nf"), "p" in options)
