"""Starts a pipeline of our own tools as forks of this process, which has loaded NumPy already.

Kaldi's scripts give a tool inputs such as `nnet3-copy-egs ... | nnet3-merge-egs ... |`, and to
start Python for each part takes longer than its work. A fork is a child process as a shell's would
be, with the same environment, limits, signals and exit status. Anything in doubt goes to a shell.
"""

from __future__ import annotations

import gc
import io
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from typing import NamedTuple, NoReturn

from nnetkit.cli.launchers import launched_tool
from nnetkit.cli.registry import load_tool, tool_modules

Run = Callable[[str, Sequence[str]], int]

# Words and quotes in which a shell would expand nothing.
_PLAIN_STAGE = re.compile(r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"[^"$`\\]*")+""", re.ASCII)
# Queues add up the sizes of a job's processes, and would count a large one once for each fork.
_MOST_KILOBYTES = 256_000
_STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class _Stage(NamedTuple):
    tool: str
    arguments: list[str]


def start_as_forks(command: str, run: Run) -> ForkedPipeline | None:
    stages = _stages(command) if _may_fork() else None
    return ForkedPipeline(stages, run) if stages else None


def _may_fork() -> bool:
    """Only on Linux, and with one thread: others, such as a GPU driver's, may hold locks."""
    with suppress(OSError), open("/proc/self/status", "rb") as file:
        found = re.search(rb"^VmRSS:\s*(\d+).*^Threads:\s*1$", file.read(), re.M | re.S)
        return found is not None and int(found[1]) <= _MOST_KILOBYTES
    return False


def _stages(command: str) -> list[_Stage] | None:
    """None unless it is a plain pipeline, and each program in it is one of our launchers."""
    texts = _PLAIN_STAGE.findall(command)
    if "|".join(texts) != command:
        return None
    stages = []
    for words in map(shlex.split, texts):
        tool = launched_tool(words[0]) if words and "/" not in words[0] else None
        if tool is None or tool not in tool_modules():
            return None
        stages.append(_Stage(tool, words[1:]))
    return stages


class ForkedPipeline:
    """What `io.pipes` uses of a Popen."""

    def __init__(self, stages: list[_Stage], run: Run) -> None:
        for stage in stages:
            load_tool(stage.tool)  # here, so that the modules that they share are loaded once
        sys.stdout.flush()
        sys.stderr.flush()
        self._children: list[int] = []
        source = os.dup(0)
        # Until it is ready, a child must not handle a signal: it would unwind its parent's work.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        try:
            for stage in stages:
                next_source, sink = os.pipe()
                if not (child := os.fork()):
                    os.close(next_source)
                    _run_in_child(stage, run, source, sink, blocked)
                self._children.append(child)
                os.close(source)
                os.close(sink)
                source = next_source
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        self.stdout = io.BufferedReader(io.FileIO(source))

    def terminate(self) -> None:
        for child in self._children:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGTERM)

    def wait(self) -> int:
        """For all of them. As in a shell, the status is that of the last."""
        status = 0
        while self._children:
            with suppress(ChildProcessError):  # none is kept where SIGCHLD is ignored
                status = os.waitstatus_to_exitcode(os.waitpid(self._children[0], 0)[1])
            del self._children[0]
        return status


def _run_in_child(
    stage: _Stage, run: Run, source: int, sink: int, blocked: set[int | signal.Signals]
) -> NoReturn:
    """It never returns into its parent's code, whose files are not its own to finish or remove."""
    status = 1
    try:
        gc.freeze()  # nor is its parent's garbage its own to finalize
        for descriptor, standard in ((source, 0), (sink, 1)):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        # New objects, without what the parent had read ahead or knew about its own files.
        # They must not own the descriptors, or a fork of this fork would close its own with them.
        sys.stdin = os.fdopen(0, "r", -1, sys.stdin.encoding, sys.stdin.errors, closefd=False)
        sys.stdout = os.fdopen(1, "w", -1, sys.stdout.encoding, sys.stdout.errors, closefd=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        status = Context().run(run, stage.tool, stage.arguments)
    except SystemExit as stop:  # from the handler of a signal
        status = stop.code if isinstance(stop.code, int) else 1
    except Exception:  # --verbose=1 asks where an internal error arose
        sys.excepthook(*sys.exc_info())
    finally:
        with suppress(BaseException):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)
