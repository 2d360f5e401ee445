"""Starts a process that cannot outlive us, even if we are killed without warning."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

# The watchdog reads two lines from a pipe: the process group to watch, and then an empty line
# that calls the watch off. If the pipe closes before the second, as it does when we die, it asks
# the group to end, and kills what is left after five seconds.
_WATCHDOG = """
read -r group || exit
read -r _ && exit
kill -TERM -- "-$group"
for _ in {1..50}; do kill -0 -- "-$group" || exit; sleep 0.1; done
kill -KILL -- "-$group"
"""

# The process gets that pipe in the place of its input, and itself writes the first line to it.
# So there is no moment at which it runs unwatched.
_REPORT_AND_RUN = 'echo $$ >&0 && exec "$@" </dev/null'


@contextmanager
def supervised(
    words: Sequence[str], *, keep_open: Sequence[int] = (), **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `words`, with the `options` of Popen, for no longer than the block lasts.

    If the process is cut short, all its children end too. The file descriptors in `keep_open`,
    and so any locks on them, stay open until they have.
    """
    watchdog = subprocess.Popen(
        ["bash", "-c", _WATCHDOG],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=keep_open,
        start_new_session=True,
    )
    assert watchdog.stdin
    with watchdog:
        line = ["bash", "-c", _REPORT_AND_RUN, "bash", *words]
        process = subprocess.Popen(line, stdin=watchdog.stdin, start_new_session=True, **options)
        try:
            yield process
        finally:
            code = process.poll()
            ended_by_itself = code is not None and code >= 0
            with suppress(BrokenPipeError), watchdog.stdin:
                if ended_by_itself:
                    watchdog.stdin.write(b"\n")
            process.wait()
