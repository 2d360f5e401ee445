"""The dispatcher: picks the tool, and turns failures into one line and an exit code."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from nnetkit import __version__
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.cli.registry import GROUPS, load_tool, tool_modules
from nnetkit.io import pipes


def _tools_of(group: str) -> list[str]:
    package = f"nnetkit.cli.{group}."
    return [name for name, module in tool_modules().items() if module.startswith(package)]


def _overview() -> str:
    lines = ["Usage: nnetkit <tool> [options] <arguments>    (nnetkit <tool> --help says more)"]
    for group, title in GROUPS.items():
        lines += ["", f"{title}:"]
        lines += [f"  {name:<28}{load_tool(name).summary}" for name in _tools_of(group)]
    lines += ["", "Beside Kaldi:", f"  {'shims':<28}{load_tool('shims').summary}"]
    return "\n".join(lines) + "\n"


def reference() -> str:
    """Every tool's --help, as the page docs/tools.md."""
    standard = "\n\nStandard options:\n"
    shims, _, shared = load_tool("shims").help("nnetkit shims").partition(standard)
    parts = ["# Tools", "`nnetkit --reference` writes this page. Every tool takes these options:"]
    parts.append(f"```text\n{shared}```")
    for group, title in GROUPS.items():
        parts.append(f"## {title}")
        for name in _tools_of(group):
            text = load_tool(name).help(name).partition(standard)[0]
            parts += [f"### {name}", f"```text\n{text}\n```"]
    return "\n\n".join([*parts, "## nnetkit shims", f"```text\n{shims}\n```"]) + "\n"


def _dispatch(name: str, words: list[str]) -> None:
    if name == "nnetkit":
        if not words or words[0] in ("--help", "-h"):
            sys.stdout.write(_overview())
            return
        if words[0] == "--reference":
            sys.stdout.write(reference())
            return
        if words[0] == "--version":
            sys.stdout.write(f"nnetkit {__version__}\n")
            return
        name, words = words[0], words[1:]
    found = load_tool(name)
    log.configure(name, 0)
    found.run(name, words)


def run(name: str, words: Sequence[str]) -> int:
    """Run a tool in this process and return its exit code."""
    try:
        _dispatch(name, list(words))
        sys.stdout.flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except NnetkitError as error:
        log.error(str(error))
    except OSError as error:
        cause = error.strerror or str(error)
        log.error(f"{error.filename}: {cause}" if error.filename else cause)
    except MemoryError:
        log.error("out of memory")
    except Exception as error:
        if log.verbosity() >= 1:
            raise
        log.error(f"internal error: {error!r}; --verbose=1 shows where, for a bug report")
    else:
        return 0
    return 1


def _import_numpy_single_threaded() -> None:
    """Recipes run one process for each core, so a BLAS thread pool only slows the start."""
    variable = "OPENBLAS_NUM_THREADS"
    if variable not in os.environ:
        os.environ[variable] = "1"
        importlib.import_module("numpy")
        del os.environ[variable]  # commands in pipes must not inherit it


def _start_as_forks(command: str) -> object:
    from nnetkit.cli.forked_tools import start_as_forks

    return start_as_forks(command, run)


def _interrupt(signal_number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + signal_number)  # unwinding removes unfinished files


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    """A library's warning as one of our lines, without its source code."""
    log.warn(str(message))


def _fill_closed_streams() -> None:
    """Otherwise the next file to be opened would take the number of one, and get its output.

    A closed input or output still fails if it is used, while the log is just dropped.
    """
    for name, mode, access in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            setattr(
                sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False)
            )


def main() -> NoReturn:
    """The entry point of every command; the name that it was called by picks the tool."""
    gc.set_threshold(200_000, 50, 50)  # compiling makes many small objects, and few cycles
    _fill_closed_streams()
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup's choice stands
        signal.signal(signal.SIGHUP, _interrupt)
    warnings.showwarning = _show_warning
    if sys.argv[1:2] != ["shims"]:  # the one command that needs no NumPy
        _import_numpy_single_threaded()
    pipes.start_without_shell = _start_as_forks
    called = os.path.basename(sys.argv[0])
    code = run(called if called in tool_modules() else "nnetkit", sys.argv[1:])
    if code:
        # Python flushes standard output at exit, which must not report the failure again.
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    else:
        gc.freeze()  # or Python's exit searches all modules for cycles, for a tenth of a short run
    sys.exit(code)
