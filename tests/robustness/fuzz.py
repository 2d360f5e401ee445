"""Feeds mutated files to the parsers. Each must load and run, or raise NnetkitError.

An input is known by its kind and number, so `--first=N --rounds=1 KIND` repeats it.
"""

import argparse
import faulthandler
import io
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

from nnetkit.base.errors import NnetkitError
from tests.robustness.mutations import mutated
from tests.robustness.samples import KINDS

ROUNDS = int(os.environ.get("NNETKIT_FUZZ_ROUNDS", 300))
HANG_SECONDS = 10  # of CPU time, for one input


class Hang(BaseException):
    pass


def _give_up(signal_number, frame):
    raise Hang(f"no result after {HANG_SECONDS} seconds")


def _outcome(use, path):
    """'ran', 'refused', or the exception that should not have been raised."""
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        with redirect_stderr(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # damaged weights overflow
            use(path)
    except NnetkitError:
        return "refused"
    except (Exception, Hang) as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "ran"


def outcomes(kind, numbers):
    """Each input's number and outcome. The file `input` in the working folder holds the latest."""
    samples = list(KINDS[kind]())
    signal.signal(signal.SIGPROF, _give_up)
    with open("input", "wb", buffering=0) as file:
        for number in numbers:
            chance = random.Random(f"{kind} {number}")
            sample = chance.choice(samples)
            file.truncate(os.pwrite(file.fileno(), mutated(sample.data, chance), 0))
            yield number, _outcome(sample.use, "input")


def _report(kind, numbers):
    """Print each new kind of fault and keep its input. Returns the number of faults."""
    counts, seen, start = Counter(), set(), time.process_time()
    for number, outcome in outcomes(kind, numbers):
        counts[outcome if isinstance(outcome, str) else "faults"] += 1
        if not isinstance(outcome, str):
            place = traceback.extract_tb(outcome.__traceback__)[
                -2 if isinstance(outcome, Hang) else -1
            ]
            if place[:2] not in seen:
                seen.add(place[:2])
                kept = Path(f"{kind}-{number}").absolute()
                kept.write_bytes(Path("input").read_bytes())
                print(f"FAULT {kept}\n", *traceback.format_exception(outcome, limit=-4), flush=True)
        if counts.total() % 100 == 1:  # the signal cannot stop a loop in C
            faulthandler.dump_traceback_later(600, exit=True, file=sys.__stderr__)
        if counts.total() % 10_000 == 0 or number == numbers[-1]:
            seconds = time.process_time() - start
            print(f"{kind} {numbers[0]}-{number}: {dict(counts)}, {seconds:.0f} s", flush=True)
    return counts["faults"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=" ".join(KINDS))
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="inputs of each kind")
    parser.add_argument("--first", type=int, default=0, help="the first input's number")
    options = parser.parse_args()
    os.chdir(tempfile.mkdtemp(prefix="nnetkit-fuzz-"))
    os.environ["NNETKIT_CACHE"] = "off"
    print(f"After a crash, its input is {os.getcwd()}/input", flush=True)
    numbers = range(options.first, options.first + options.rounds)
    sys.exit(any([_report(kind, numbers) for kind in options.kinds]))


if __name__ == "__main__":
    main()
