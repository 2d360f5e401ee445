"""A writer that is killed at any point leaves each output as it was, or complete."""

import os
import random
import signal
import sys
from pathlib import Path

import pytest

from nnetkit.cli.main import _interrupt, run

pytestmark = [
    pytest.mark.usefixtures("files"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

KILLS = int(os.environ.get("NNETKIT_KILLS", 8))
WRITERS = {
    "copy-feats scp:feats.scp ark,scp:out.ark,out.scp": ["out.ark", "out.scp"],
    "copy-feats --compress ark:feats.ark ark:feats.ark": ["feats.ark"],
    "nnet-compute net.raw scp:feats.scp ark:out": ["out"],
    "nnet-copy --scale=2 net.raw net.raw": ["net.raw"],
    "nnet-optimize program program": ["program"],
    "nnet-train --write-state=state net.raw ark:egs.ark net.raw": ["state", "net.raw"],
}


def calls_until_killed(line, last_call, signal_number):
    """Run a tool in a child that signals itself before its nth call into C.

    Returns None if it was killed, and otherwise the numbers of its first call to open an output
    and of its last call.
    """
    reading, writing = os.pipe()
    if not (child := os.fork()):
        count = first_write = 0

        def on_call(frame, event, function):
            nonlocal count, first_write
            count += event == "c_call"
            if not first_write and frame.f_code.co_name == "_file_output":
                first_write = count
            if count == last_call:
                sys.setprofile(None)
                os.kill(os.getpid(), signal_number)

        try:
            signal.signal(signal.SIGTERM, _interrupt)
            sys.setprofile(on_call)
            code = run(line.split()[0], line.split()[1:])
            sys.setprofile(None)
            os.write(writing, b"%d %d" % (first_write, count) * (code == 0))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        numbers = pipe.read().split()
    os.waitpid(child, 0)
    return [int(each) for each in numbers] or None


def contents(names):
    return [Path(name).read_bytes() for name in names]


def put_back(names, old):
    for name, data in zip(names, old):
        Path(name).write_bytes(data)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("line", WRITERS)
def test_a_killed_writer_loses_nothing(tool, line, signal_number):
    names, chance = WRITERS[line], random.Random(f"{line} {signal_number}")
    old = [Path(name).read_bytes() if Path(name).exists() else b"old" for name in names]
    put_back(names, old)
    tool(*line.split())
    new = contents(names)
    put_back(names, old)
    first, last = calls_until_killed(line, -1, signal_number)
    assert contents(names) == new != old
    anywhere = [chance.randint(first, last) for _ in range(KILLS // 2)]
    while_naming = [last - chance.randrange(30) for _ in range(KILLS // 2)]
    killed = 0
    for call in anywhere + while_naming:
        put_back(names, old)
        killed += calls_until_killed(line, call, signal_number) is None
        # Files get their names one after another, in the order listed.
        assert contents(names) in [new[:done] + old[done:] for done in range(len(names) + 1)], call
    assert killed
