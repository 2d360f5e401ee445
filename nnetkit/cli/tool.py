"""What every tool shares: option parsing, `--help` and the argument count."""

from __future__ import annotations

import inspect
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from nnetkit.base import log
from nnetkit.base.errors import UsageError, located, quoted
from nnetkit.base.options import FlagSet, option, split_flag
from nnetkit.io.files import commands_off
from nnetkit.io.publishing import outputs_withheld

ANY_NUMBER = sys.maxsize


@dataclass
class StandardOptions:
    config: str = option("", "File of options, one --name=value on each line; may be repeated")
    no_commands: bool = option(False, "Refuse pipes in file names, scripts and configs")
    print_args: bool = option(True, "Print the command line to standard error")
    verbose: int = option(0, "Higher values log more")
    help: bool = option(False, "Print this message")


class Tool(NamedTuple):
    """A tool's function and what `--help` says about it."""

    function: Callable[..., None]
    usage: str
    example: str
    arguments: tuple[int, int]
    options: Sequence[Callable[[], Any]]
    kaldi_name: str = ""
    kaldi_variants: Sequence[str] = ()

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def help(self, name: str) -> str:
        own = FlagSet(*(make() for make in self.options)).describe()
        sections = [
            inspect.getdoc(self.function) or "",
            f"Usage:   {name} [options] {self.usage}\nExample: {self.example}",
            "\n".join(["Options:", *own]) if own else "",
            "\n".join(["Standard options:", *FlagSet(StandardOptions()).describe()]),
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def run(self, name: str, words: Sequence[str]) -> None:
        flags, arguments = _split_words(words)
        if "--help" in flags or words[:1] == ["-h"]:
            sys.stdout.write(self.help(name))
            return
        standard = StandardOptions()
        options = [make() for make in self.options]
        _set_options(standard, options, flags)
        if standard.help:
            sys.stdout.write(self.help(name))
            return
        log.configure(name, standard.verbose)
        if not words and self.arguments[1]:
            sys.stderr.write(self.help(name) + "\n")
        elif standard.print_args:
            sys.stderr.write(shlex.join([name, *words]) + "\n")
        late = [word for word in arguments if word.startswith("--")]
        if late and "--" not in words[: len(flags) + 1]:  # it would be taken for a file's name
            raise UsageError(f"option {quoted(late[0])} must come before the other arguments")
        self._check_count(name, arguments)
        writes_tables = "wspecifier" in self.usage  # the others may read what they wrote
        with _commands(standard), outputs_withheld() if writes_tables else nullcontext():
            self.function(arguments, *options)

    def _check_count(self, name: str, arguments: list[str]) -> None:
        fewest, most = self.arguments
        if fewest <= len(arguments) <= most:
            return
        raise UsageError(
            f"wrong number of arguments ({len(arguments)}); usage: {name} [options] {self.usage}"
        )


def tool(
    *,
    usage: str,
    example: str,
    arguments: int | tuple[int, int],
    options: Sequence[Callable[[], Any]] = (),
    kaldi_name: str = "",
    kaldi_variants: Sequence[str] = (),
) -> Callable[[Callable[..., None]], Tool]:
    """Declare a module's `main(arguments, *options)`. Its docstring heads `--help`.

    `arguments` is the count of positional arguments, or its lowest and highest value.
    `options` are dataclasses made of `option` fields. A tool fails by raising NnetkitError.
    `kaldi_name` is the program of Kaldi's whose arguments it takes, if that has another name.
    `kaldi_variants` are endings, such as `-parallel`, of more programs that it stands for.
    """
    counts = (arguments, arguments) if isinstance(arguments, int) else arguments
    return lambda function: Tool(
        function, usage, example, counts, options, kaldi_name, kaldi_variants
    )


def _split_words(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """As in Kaldi, options end at the first other word or at a bare `--`."""
    for position, word in enumerate(words):
        if word == "--":
            return list(words[:position]), list(words[position + 1 :])
        if not word.startswith("--"):
            return list(words[:position]), list(words[position:])
    return list(words), []


def _commands(standard: StandardOptions) -> AbstractContextManager[None]:
    return commands_off() if standard.no_commands else nullcontext()


def _set_options(standard: StandardOptions, options: list[Any], flags: list[str]) -> None:
    """Config files come first, so that the command line overrides them."""
    flag_set = FlagSet(standard, *options)
    for word in flags:
        if split_flag(word)[0] == "no-commands":  # it covers the names of config files too
            flag_set.set(word)
    for name, path in map(split_flag, flags):
        if name == "config" and path:
            from nnetkit.io.conf_file import ConfFile

            with _commands(standard):
                conf = ConfFile.read(path, allow_commands=True)
            for word, place in conf.settings:  # the user named the file, so these count as given
                with located(place):
                    flag_set.set(word)
    for word in flags:
        flag_set.set(word)
