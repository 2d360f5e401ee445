from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.cli.train._copying import CopyOptions, copy_examples
from nnetkit.train.egs.formats import EXAMPLE


@dataclass
class Options(CopyOptions):
    frame: str = option("", "Keep only the output frame with this time, or a 'random' one")


@tool(
    usage="<egs-rspecifier> <egs-wspecifier> [<egs-wspecifier> ...]",
    example="nnet-copy-egs --frame-shift=1 ark:egs.ark ark:1.egs ark:2.egs",
    arguments=(2, ANY_NUMBER),
    options=[Options],
    kaldi_name="nnet3-copy-egs",
)
def main(arguments: list[str], options: Options) -> None:
    """Copy training examples, with changes, to one archive or to several in turn."""
    copy_examples(arguments, EXAMPLE, options, options.frame)
