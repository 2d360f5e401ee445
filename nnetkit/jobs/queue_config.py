"""Kaldi's conf/queue.conf and conf/slurm.conf, which say how a site's queue is asked for things.

command qsub -cwd -l arch=*64*      options that every job gets
option mem=* -l ram_free=$0         what `--mem X` becomes, with X for $0
option mem=0                        what one particular value becomes: here nothing
default gpu=0                       the value of an option that is not given
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.text import read_text


@dataclass
class QueueConfig:
    """Options are named as in the file, with underscores."""

    path: str = ""
    always: list[str] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    rules: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by option and value

    def translate(self, name: str, value: str) -> list[str] | None:
        """The queue's words for `--name value`, or None if the file does not know the option."""
        rules = self.rules.get(name)
        if rules is None:
            return None
        if value not in rules and "*" not in rules:
            raise NnetkitError(f"{self.path} has no line for the option {name}={value}")
        return [word.replace("$0", value) for word in rules.get(value, rules.get("*", []))]


def read_queue_config(path: str) -> QueueConfig:
    config = QueueConfig(path)
    for number, line in enumerate(read_text(path, keep_bytes=True).splitlines(), 1):
        try:
            words = shlex.split(re.sub("#.*", "", line))
        except ValueError as error:
            raise NnetkitError(f"{path}, line {number}: {error}") from None
        match words:
            case []:
                pass
            case ["command", _, *queue_words]:
                config.always = queue_words
            case ["option", setting, *queue_words] if "=" in setting:
                name, value = setting.split("=", 1)
                config.rules.setdefault(name, {})[value] = queue_words
            case ["default", setting] if "=" in setting:
                name, value = setting.split("=", 1)
                config.defaults[name] = value
            case _:
                raise NnetkitError(
                    f"{path}, line {number}: expected `command ...`, `option name=value ...` or "
                    f"`default name=value`, found {quoted(line)}"
                )
    return config
