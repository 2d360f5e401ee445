from __future__ import annotations

import sys
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.decode._scoring import ModeOptions
from nnetkit.cli.tool import tool
from nnetkit.decode.error_rate import word_errors
from nnetkit.io.holders import TOKEN_VECTOR
from nnetkit.io.tables import RandomAccessReader, TableReader

_MAX_REPLICATIONS = 1_000_000
_DEVIATIONS_FOR_95_PERCENT = 1.96


@dataclass
class Options(ModeOptions):
    replications: int = option(10_000, "How many test sets to draw from the sentences")


@tool(
    usage="<reference-rspecifier> <hypothesis-rspecifier> [<other-hypothesis-rspecifier>]",
    example="compute-wer-bootci --mode=present ark:data/test/text ark:hyp.txt",
    arguments=(2, 3),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Print the word error rate with a 95% confidence interval, found by the bootstrap.

    Given two systems, it also prints in what percentage of the drawn test sets the second is
    better. The draws are the same on every run, but are not Kaldi's.
    """
    if not 1 <= options.replications <= _MAX_REPLICATIONS:
        raise UsageError(f"--replications must be from 1 to {_MAX_REPLICATIONS}")
    # Sentences with the same counts are interchangeable, so it is enough to draw how many of each.
    kinds, frequencies = np.unique(_counts(arguments, options), axis=0, return_counts=True)
    size, chance = frequencies.sum(), np.random.default_rng(0)
    shares = frequencies / size
    totals = np.array(
        [chance.multinomial(size, shares) @ kinds for _ in range(options.replications)]
    )
    words, *errors = totals.T

    for number, its_errors in enumerate(errors, 1):
        rates = 100 * its_errors / np.maximum(words, 1)
        mean, margin = rates.mean(), _DEVIATIONS_FOR_95_PERCENT * rates.std()
        interval = f"[ {mean - margin:.2f}, {mean + margin:.2f} ]"
        sys.stdout.write(f"Set{number}: %WER {mean:.2f} 95% Conf Interval {interval}\n")
    if len(errors) == 2:
        share = np.mean(errors[1] < errors[0])
        sys.stdout.write(f"Probability of Set2 improving Set1: {100 * share:.2f}\n")


def _counts(rspecifiers: list[str], options: Options) -> IntArray:
    """A row for each sentence: its words, and the errors of each system."""
    rows = []
    with ExitStack() as tables:
        references = tables.enter_context(TableReader(rspecifiers[0], TOKEN_VECTOR))
        systems = [
            tables.enter_context(RandomAccessReader(r, TOKEN_VECTOR)) for r in rspecifiers[1:]
        ]
        for key, reference in log.progress(references):
            hypotheses = [options.look_up(system, key, reference) for system in systems]
            if options.mode == "all" or None not in hypotheses:
                errors = [sum(word_errors(reference, words or [])) for words in hypotheses]
                rows.append([len(reference), *errors])
    if not rows:
        raise NnetkitError(f"no sentence of {references.name} has a hypothesis to score")
    return np.array(rows)
