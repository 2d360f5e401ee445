from __future__ import annotations

import shlex
from collections.abc import Sequence

from nnetkit.base import log
from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import FlagSet, split_flag
from nnetkit.cli.tool import ANY_NUMBER, Tool
from nnetkit.jobs.arrays import RANGE, expand, run_array
from nnetkit.jobs.options import JobsOptions

_SHORT_NAMES = {"-tc": "max-jobs-run", "-q": "queue", "-l": "resources"}
_SWITCHES = ("--export-all", "--help", "--no-commands", "--print-args")


class _Flags:
    """Our flags, collected from options in the forms that run.pl and queue.pl take."""

    def __init__(self) -> None:
        self._known = {*FlagSet(JobsOptions()).flags, "verbose"}
        self._flags = ["--print-args=false"]
        # Both cmd.sh and the calling script may give these, and neither overrules the other.
        self._limits: list[int] = []
        self._lists: dict[str, list[str]] = {"queue": [], "resources": [], "queue-options": []}

    def take(self, rest: list[str]) -> None:
        """Remove one option, with its values, from the front of `rest`."""
        word = rest.pop(0)
        if word == "-V" or word in _SWITCHES:
            self._flags.append("--export-all" if word == "-V" else word)
            return
        if word.startswith("--") and "=" in word:  # our own form, in which a typo is an error
            name, value = split_flag(word)
            self._set(name, value or "")
            return
        if len(rest) < (2 if word == "-pe" else 1):
            raise UsageError(f"option {quoted(word)} needs a value")
        value = rest.pop(0)
        name = split_flag(word)[0] if word.startswith("--") else _SHORT_NAMES.get(word, "")
        if word == "-pe":  # SGE's parallel environment, and its slots: a number or a range
            slots = rest.pop(0)
            self._set("num-threads", slots.strip("-").partition("-")[0])
            self._set("queue-options", shlex.join([word, value, slots]))
        elif name == "config":
            self._set("queue-config", value)
        elif name in self._known:
            self._set(name, value)
        else:
            self._set("queue-options", shlex.join([f"--{name}={value}"] if name else [word, value]))

    def _set(self, name: str, value: str) -> None:
        if name == "max-jobs-run" and value.isdecimal():
            self._limits.append(int(value))
        elif name in self._lists:
            self._lists[name].append(value)
        else:
            self._flags.append(f"--{name}={value}")

    def words(self) -> list[str]:
        words = list(self._flags)
        if any(self._limits):
            words.append(f"--max-jobs-run={min(limit for limit in self._limits if limit)}")
        for name, values in self._lists.items():
            if values:
                separator = " " if name == "queue-options" else ","
                words.append(f"--{name}={separator.join(values)}")
        return words


def _in_our_form(words: Sequence[str]) -> list[str]:
    """run.pl takes options on either side of the job range."""
    flags, rest = _Flags(), list(words)
    job_range: list[str] = []
    while rest:
        if rest[0] == "--":
            del rest[0]
            break
        if rest[0].startswith("-"):
            flags.take(rest)
        elif RANGE.fullmatch(rest[0]) and not job_range:
            job_range.append(rest.pop(0))
        else:
            break
    return [*flags.words(), "--", *job_range, *rest]


class _RunPlTool(Tool):
    def run(self, name: str, words: Sequence[str]) -> None:
        super().run(name, _in_our_form(words) if words and words[0] != "-h" else words)


def _main(arguments: list[str], options: JobsOptions) -> None:
    """Run a command once for each job number, on this machine or on Dask.

    It takes the arguments of Kaldi's run.pl, and so serves as $cmd. JOB stands for the number in
    the log's name and in the command, which bash runs: write \\| and \\> for a pipe and a
    redirection. Options may be written `--name value`. In that form, those that it does not
    know go to the queue of --cluster, and are ignored without one. It fails if any job does.
    """
    options.validate()
    jobs = expand(arguments, options)
    log.detail(1, f"running {len(jobs)} jobs")
    run_array(jobs, options)


main = _RunPlTool(
    _main,
    usage="[JOB=1:N] <log-file> <command>...",
    example="nnet-jobs JOB=1:4 log/mfcc.JOB.log compute-mfcc-feats scp:wav.JOB.scp ark:JOB.ark",
    arguments=(2, ANY_NUMBER),
    options=[JobsOptions],
)
