from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Tally, write_value
from nnetkit.cli.tool import tool
from nnetkit.hmm.estimation import count_transitions, pdf_counts
from nnetkit.io.holders import POSTERIOR, VECTOR
from nnetkit.io.tables import TableReader
from nnetkit.nnet.transition_file import load_transitions


@dataclass
class Options:
    binary: bool = option(True, "Write the counts in binary")
    per_pdf: bool = option(False, "Count by pdf, not by transition id")


@tool(
    usage="<model> <posteriors-rspecifier> <counts-out>",
    example="ali-to-post 'ark:gunzip -c ali.1.gz |' ark:- | post-to-tacc final.mdl ark:- 1.tacc",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Add up posteriors of transition ids, into a vector of counts."""
    model = load_transitions(arguments[0])
    counts = np.zeros(len(model.log_probs))
    with TableReader(arguments[1], POSTERIOR) as reader:
        tally = Tally(reader)
        for key, posterior in log.progress(reader):
            with tally.entry(key):
                ids, weights = np.reshape(
                    [pair for frame in posterior for pair in frame], (-1, 2)
                ).T
                counts += count_transitions(model, ids.astype(np.int64), weights)
        tally.finish()
    result = pdf_counts(model, counts) if options.per_pdf else counts
    write_value(arguments[2], VECTOR, result.astype(np.float32), options.binary)
