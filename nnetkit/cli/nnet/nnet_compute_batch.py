from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nnetkit.base.options import ignored_option
from nnetkit.cli.nnet.nnet_compute import main as nnet_compute
from nnetkit.cli.tool import tool

_SIZES_ARE_CHOSEN = "the size of a batch is chosen for the machine"


@dataclass
class BatchOptions:
    minibatch_size: int = ignored_option(128, _SIZES_ARE_CHOSEN)
    edge_minibatch_size: int = ignored_option(32, _SIZES_ARE_CHOSEN)
    partial_minibatch_factor: float = ignored_option(0.5, _SIZES_ARE_CHOSEN)
    ensure_exact_final_context: bool = ignored_option(False, "the final context is always exact")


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
