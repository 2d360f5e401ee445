from __future__ import annotations

from typing import Any

from nnetkit.cli.nnet._utterances import BatchOptions
from nnetkit.cli.nnet.nnet_compute import main as nnet_compute
from nnetkit.cli.tool import tool


@tool(
    usage=nnet_compute.usage,
    example="nnet-compute-batch --frame-subsampling-factor=3 final.mdl scp:feats.scp ark:out.ark",
    arguments=3,
    options=[BatchOptions, *nnet_compute.options],
    kaldi_name="nnet3-compute-batch",
)
def main(arguments: list[str], _: BatchOptions, *options: Any) -> None:
    """Do what nnet-compute does, which always batches, and take nnet3-compute-batch's options."""
    nnet_compute.function(arguments, *options)
