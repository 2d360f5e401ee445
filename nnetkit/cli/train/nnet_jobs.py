from __future__ import annotations

from collections.abc import Sequence

from nnetkit.base import log
from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import FlagSet, split_flag
from nnetkit.cli.tool import ANY_NUMBER, Tool
from nnetkit.jobs.arrays import RANGE, JobsOptions, expand, run_array

_SHORT = {"-tc": "max-jobs-run", "-q": "queue", "-l": "resources", "-pe": "num-threads"}
_SWITCHES = ("--export-all", "--help", "--no-commands", "--print-args")
_WITHOUT_VALUE = {"-V": "--export-all"} | {word: word for word in _SWITCHES}


def _in_our_form(words: Sequence[str]) -> list[str]:
    """run.pl takes `--name value`, on either side of the range, and ignores a queue's options."""
    known, rest = {*FlagSet(JobsOptions()).flags, "verbose"}, list(words)
    flags, job_range, limits = ["--print-args=false"], list[str](), []
    while rest and (rest[0].startswith("-") or (RANGE.fullmatch(rest[0]) and not job_range)):
        word = rest.pop(0)
        if word == "--":
            break
        if not word.startswith("-"):
            job_range.append(word)
        elif word.startswith("--") and split_flag(word)[0] == "max-jobs-run" and "=" in word:
            rest[:0] = word.split("=", 1)
        elif word in _WITHOUT_VALUE or (word.startswith("--") and "=" in word):
            flags.append(_WITHOUT_VALUE.get(word, word))
        else:
            count = 2 if word == "-pe" else 1
            if len(rest) < count:
                raise UsageError(f"option {quoted(word)} needs a value")
            name, value = _SHORT.get(word) or split_flag(word)[0], rest[count - 1]
            del rest[:count]
            if name == "max-jobs-run" and value.isdecimal():
                limits.append(int(value))  # a script's limit must not lift that of cmd.sh
            elif name in known:
                flags.append(f"--{name}={value}")
    if any(limits):
        flags.append(f"--max-jobs-run={min(filter(None, limits))}")
    return [*flags, "--", *job_range, *rest]


class _RunPlTool(Tool):
    def run(self, name: str, words: Sequence[str]) -> None:
        super().run(name, _in_our_form(words) if words and words[0] != "-h" else words)


def _main(arguments: list[str], options: JobsOptions) -> None:
    """Run a command once for each job number, on this machine or on Dask.

    It takes the arguments of Kaldi's run.pl, and so serves as $cmd. JOB stands for the number in
    the log's name and in the command, which bash runs: write \\| and \\> for a pipe and a
    redirection. Options may be written `--name value`, and in that form the ones that only
    queue.pl knows are ignored. It fails if any job does.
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
