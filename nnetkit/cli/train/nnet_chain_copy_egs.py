from __future__ import annotations

from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.cli.train._copying import CopyOptions, copy_examples
from nnetkit.train.egs.formats import CHAIN_EXAMPLE


@tool(
    usage="<egs-rspecifier> <egs-wspecifier> [<egs-wspecifier> ...]",
    example="nnet-chain-copy-egs --frame-shift=1 ark:egs.ark ark:1.egs ark:2.egs",
    arguments=(2, ANY_NUMBER),
    options=[CopyOptions],
    kaldi_name="nnet3-chain-copy-egs",
)
def main(arguments: list[str], options: CopyOptions) -> None:
    """Copy chain examples, with changes, to one archive or to several in turn."""
    copy_examples(arguments, CHAIN_EXAMPLE, options)
