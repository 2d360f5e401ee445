"""Kaldi's files of options, such as mfcc.conf: a `--name=value` on each line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from nnetkit.base.errors import UsageError, located, quoted
from nnetkit.base.options import FlagSet, split_flag
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines

T = TypeVar("T")


class Setting(NamedTuple):
    word: str  # as it was typed: --name=value
    place: str  # the file and line, for messages


class ConfFile(NamedTuple):
    settings: list[Setting]
    source: str

    @classmethod
    def parse(cls, lines: Iterable[str], source: str, shared_lines: bool = False) -> ConfFile:
        """`#` starts a comment. With `shared_lines`, as in cmvn_opts, spaces separate options."""
        settings = []
        for number, line in enumerate(lines, 1):
            content, place = line.partition("#")[0].strip(), f"{source}, line {number}"
            for word in content.split() if shared_lines or not content else [content]:
                if not word.startswith("--"):
                    raise UsageError(
                        f"{place}: expected an option such as --name=value, found {quoted(word)}"
                    )
                settings.append(Setting(word, place))
        return cls(settings, source)

    @classmethod
    def read(
        cls, rxfilename: str, allow_commands: bool = False, shared_lines: bool = False
    ) -> ConfFile:
        lines = read_lines(rxfilename, allow_commands, keep_bytes=True)
        return cls.parse(lines, input_name(rxfilename), shared_lines)

    @property
    def values(self) -> dict[str, str]:
        """By name, without the dashes. The last line of a name counts."""
        pairs = (split_flag(setting.word) for setting in self.settings)
        return {name: "true" if value is None else value for name, value in pairs}

    def fill(self, options: T, *more_options: object, skip_unknown: bool = False) -> T:
        """Set the options that the user has not given as flags, and return the first object."""
        flags = FlagSet(options, *more_options)
        for word, place in self.settings:
            if not skip_unknown or split_flag(word)[0] in flags.flags:
                with located(place):
                    flags.fill(word)
        return options
