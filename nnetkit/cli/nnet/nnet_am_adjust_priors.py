from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.nnet._models import WriteOptions, acoustic_part, save_acoustic_model
from nnetkit.cli.tool import tool
from nnetkit.io.tokens import read_object
from nnetkit.nnet.loading import load_model


@dataclass
class Options(WriteOptions):
    prior_floor: float = option(1e-15, "The lowest prior, so that each has a finite logarithm")


@tool(
    usage="<model> <posterior-sums> <model-out>",
    example="nnet-am-adjust-priors final.mdl counts.vec final.mdl",
    arguments=3,
    options=[Options],
    kaldi_name="nnet3-am-adjust-priors",
)
def main(arguments: list[str], options: Options) -> None:
    """Set an acoustic model's priors from a vector of counts or summed posteriors."""
    source, vector_name, destination = arguments
    model = load_model(source)
    acoustic = acoustic_part(model, source)
    pdfs = model.nnet.node_dim(model.nnet.node_index("output"))
    with read_object(vector_name) as reader:
        counts = reader.vector()
    if len(counts) != pdfs:
        raise NnetkitError(
            f"{reader.source}: the vector has {len(counts)} values, but the model has {pdfs} pdfs"
        )
    if not (np.isfinite(counts).all() and counts.min() >= 0 and counts.any()):
        raise NnetkitError(f"{reader.source}: counts must be finite, not negative, and not all 0")
    priors = counts * np.float32(1 / counts.sum(dtype=np.float64))
    if floored := np.count_nonzero(priors < options.prior_floor):
        log.info(f"raised {floored} priors to the floor of {options.prior_floor:g}")
    priors = np.maximum(priors, np.float32(options.prior_floor))
    if len(old := acoustic.priors) == pdfs:
        pdf = np.abs(priors - old).argmax()
        log.info(f"the prior of pdf {pdf} changed most, from {old[pdf]:g} to {priors[pdf]:g}")
    acoustic.priors = priors
    save_acoustic_model(model.nnet, acoustic, source, destination, options.binary)
