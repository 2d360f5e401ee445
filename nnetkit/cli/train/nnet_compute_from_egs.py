from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.options import ignored_option, option
from nnetkit.base.threads import ThreadOptions, use_threads
from nnetkit.cli.tables._entries import Tally
from nnetkit.cli.tool import tool
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.nnet.loading import load_model
from nnetkit.runtime.backends import GpuOptions
from nnetkit.train.egs.formats import EXAMPLE
from nnetkit.train.outputs import outputs_for
from nnetkit.train.runner import RunOptions


@dataclass
class Options(ThreadOptions, GpuOptions):
    output_name: str = option("output", "The output node to compute")
    apply_exp: bool = option(False, "Exponentiate the output")
    binary: bool = ignored_option(True, "'ark,t:' means text")


@tool(
    usage="<model> <egs-rspecifier> <matrix-wspecifier>",
    example="nnet-compute-from-egs --apply-exp final.raw ark:egs.ark ark:- | "
    "matrix-sum-rows ark:- ark:- | vector-sum ark:- post.vec",
    arguments=3,
    options=[Options],
    kaldi_name="nnet3-compute-from-egs",
)
def main(arguments: list[str], options: Options) -> None:
    """Compute a network's output for each example, at the rows of its targets.

    Batch norm and dropout stay in the mode that the model is in; see nnet-copy --prepare-for-test.
    """
    nnet = load_model(arguments[0]).nnet
    with (
        use_threads(options.num_threads),
        TableReader(arguments[1], EXAMPLE) as reader,
        TableWriter(arguments[2], MATRIX) as writer,
    ):
        tally, examples = Tally(reader), log.progress(reader, "eg")
        for key, _, output in outputs_for(
            nnet, examples, options.output_name, RunOptions(options.use_gpu)
        ):
            with tally.entry(key), np.errstate(all="ignore"):
                writer.write(key, np.exp(output) if options.apply_exp else output)
        tally.finish(may_be_empty=True)
