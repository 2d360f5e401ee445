"""What a worker asks of Slurm or SGE: the lines that follow `#SBATCH` or `#$` in its script."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence

from nnetkit.base.errors import UsageError, quoted
from nnetkit.jobs.options import JobsOptions
from nnetkit.jobs.queue_config import QueueConfig, read_queue_config

_DEFAULT_CONFIGS = {"slurm": "conf/slurm.conf", "sge": "conf/queue.conf"}
_DEFAULT_MEMORY = "2G"
_DEFAULT_TIME = "24:00:00"


def queue_directives(options: JobsOptions, log_folder: str, earlier: Sequence[str]) -> list[str]:
    """The lines to add to the `earlier` ones. Both queues obey the last of two that disagree."""
    config = _config(options)
    named, passed_on = _split_queue_options(options)
    settings = config.defaults | _given_settings(options) | named

    from_config = list(config.always)
    ours = {"mem": _DEFAULT_MEMORY, "time": _DEFAULT_TIME}
    for name, value in settings.items():
        words = config.translate(name, value)
        if words is None:
            ours[name] = value
        else:
            from_config += words
            ours.pop(name, None)

    # A default of ours gives way to what the site or the user asks for in the queue's own words.
    asked = " ".join([*earlier, *from_config, *passed_on, options.resources])
    if "mem" not in settings and re.search(r"--mem|mem_free=", asked):
        del ours["mem"]
    if "time" not in settings and re.search(r"--time\b|(^| )-t |h_rt=", asked):
        del ours["time"]
    if "-pe" in passed_on:  # it names the site's parallel environment, where we would guess smp
        ours.pop("num_threads", None)

    in_queue_words = _slurm_words if options.cluster == "slurm" else _sge_words
    lines = _as_lines([*from_config, *in_queue_words(ours, options, log_folder), *passed_on])
    # With -sync, qsub would wait for a worker that waits for us. Slurm has the cores already.
    unwanted = ("-sync ", "-pe ") if options.cluster == "slurm" else ("-sync ",)
    return [line for line in lines if not line.startswith(unwanted)]


def _config(options: JobsOptions) -> QueueConfig:
    path = options.queue_config or _DEFAULT_CONFIGS[options.cluster]
    return (
        read_queue_config(path) if options.queue_config or os.path.exists(path) else QueueConfig()
    )


def _given_settings(options: JobsOptions) -> dict[str, str]:
    """Our options that a queue's config may describe, under the names that they have there."""
    settings = {}
    if options.mem:
        settings["mem"] = _memory_text(options.memory_bytes())
    if options.time:
        settings["time"] = options.time
    if options.num_threads > 1:
        settings["num_threads"] = str(options.num_threads)
    if options.gpu:
        settings["gpu"] = str(options.gpu)
    return settings


def _memory_text(size: int) -> str:
    """Both queues take whole numbers of M and G, and count in powers of 1024."""
    megabytes = -(-size // 2**20)
    if megabytes == 0:
        return "0"
    return f"{megabytes}M" if megabytes % 1024 else f"{megabytes // 1024}G"


def _split_queue_options(options: JobsOptions) -> tuple[dict[str, str], list[str]]:
    """The `--name=value` options, which a config may translate, and the words that go as typed."""
    try:
        words = shlex.split(options.queue_options)
    except ValueError as error:
        raise UsageError(f"bad value in --queue-options: {error}") from None
    named, passed_on = {}, []
    for word in words:
        if found := re.fullmatch(r"--([\w-]+)=(.*)", word, re.DOTALL):
            named[found[1].replace("-", "_")] = found[2]
        else:
            passed_on.append(word)
    return named, passed_on


def _slurm_words(settings: dict[str, str], options: JobsOptions, log_folder: str) -> list[str]:
    if options.resources:
        raise UsageError("Slurm has no resource list (-l); use its own options, as --constraint X")
    if any(name.startswith("mem_per_") for name in settings) and not options.mem:
        settings.pop("mem", None)  # Slurm refuses the two together
    words = ["-o", os.path.join(log_folder.replace("%", "%%"), "nnet-jobs-%J.log")]
    if options.queue:
        words += ["-p", options.queue]
    for name, value in settings.items():
        if name in ("mem", "gpu") and value == "0":  # to Slurm, --mem=0 is all of a node's
            continue
        if name == "gpu":
            words.append(f"--gres=gpu:{value}")
        elif name != "num_threads":  # dask-jobqueue asks for the cores
            words.append(f"--{name.replace('_', '-')}={value}")
    return words


def _sge_words(settings: dict[str, str], options: JobsOptions, log_folder: str) -> list[str]:
    resource_names = {"mem": "mem_free", "gpu": "gpu", "time": "h_rt"}
    for name in settings:
        if name not in resource_names and name != "num_threads":
            flag = "--" + name.replace("_", "-")
            raise UsageError(f"qsub has no option {flag}, and no queue config describes it")
    resources = [
        f"{resource}={settings[name]}"
        for name, resource in resource_names.items()
        if settings.get(name, "0") != "0"
    ]
    words = ["-o", log_folder + "/"]
    if options.queue:
        words += ["-q", options.queue]
    if settings.get("num_threads", "1") != "1":
        words += ["-pe", "smp", settings["num_threads"]]
    for resource_list in filter(None, [",".join(resources), options.resources]):
        words += ["-l", resource_list]
    return words


def _as_lines(words: Sequence[str]) -> list[str]:
    """One option with its values on each line."""
    lines: list[str] = []
    for word in words:
        if re.search(r'[\n\r"]', word):  # the rest of it would be read as a line of the script
            raise UsageError(
                f"a queue cannot be given a line break or a quote: {quoted(word, 200)}"
            )
        spelled = f'"{word}"' if re.search(r"[\s#']|^$", word) else word
        if re.match(r"--?[A-Za-z]", word) or not lines:
            lines.append(spelled)
        else:
            lines[-1] += f" {spelled}"
    return lines
