from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.nnet._models import WriteOptions, acoustic_part, save_acoustic_model
from nnetkit.cli.tables._entries import Tally
from nnetkit.cli.tool import tool
from nnetkit.hmm.estimation import (
    EstimationOptions,
    count_transitions,
    estimated_log_probs,
    pdf_counts,
)
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.tables import TableReader
from nnetkit.nnet.loading import load_model


@dataclass
class Options(WriteOptions):
    set_priors: bool = option(True, "Also set the priors, to each pdf's share of the frames")
    prior_floor: float = option(5e-6, "The lowest prior")


@tool(
    usage="<model> <alignments-rspecifier> <model-out>",
    example="nnet-am-train-transitions final.mdl 'ark:gunzip -c ali.1.gz |' 0.mdl",
    arguments=3,
    options=[Options, EstimationOptions],
    kaldi_name="nnet3-am-train-transitions",
)
def main(arguments: list[str], options: Options, estimation: EstimationOptions) -> None:
    """Estimate an acoustic model's transition probabilities and priors from alignments."""
    source, rspecifier, destination = arguments
    if not 0 < options.prior_floor < 1:
        raise UsageError("--prior-floor must lie between 0 and 1")
    model = load_model(source)
    acoustic = acoustic_part(model, source)
    transitions = acoustic.transitions
    counts = np.zeros(len(transitions.log_probs))
    with TableReader(rspecifier, INT_VECTOR) as reader:
        tally = Tally(reader)
        for key, alignment in log.progress(reader):
            with tally.entry(key):
                counts += count_transitions(transitions, alignment)
        tally.finish()
    if not counts.any():
        raise NnetkitError(f"the alignments in {reader.name} have no frames")
    log_probs = estimated_log_probs(transitions, counts, estimation)
    gain = counts @ (log_probs - transitions.log_probs) / counts.sum()
    log.info(f"The log probability rose by {gain:g} per frame, over {counts.sum():g} frames.")
    transitions.log_probs = log_probs
    if options.set_priors:
        priors = np.maximum(pdf_counts(transitions, counts) / counts.sum(), options.prior_floor)
        acoustic.priors = (priors / priors.sum()).astype(np.float32)
    save_acoustic_model(model.nnet, acoustic, source, destination, options.binary)
