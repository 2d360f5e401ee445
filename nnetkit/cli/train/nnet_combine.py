from __future__ import annotations

from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.cli.train._objectives import ObjectiveOptions
from nnetkit.cli.train._scoring import CombineOptions, combine_models
from nnetkit.train.egs.formats import EXAMPLE


@tool(
    usage="<newest-model> [<older-model> ...] <egs-rspecifier> <model-out>",
    example="nnet-combine 9.raw 8.raw 7.raw ark:combine.egs final.raw",
    arguments=(3, ANY_NUMBER),
    options=[ObjectiveOptions, CombineOptions],
    kaldi_name="nnet3-combine",
)
def main(arguments: list[str], kind: ObjectiveOptions, options: CombineOptions) -> None:
    """Average as many of the newest models as scores best on some examples.

    The statistics of batch norm are then computed anew on those examples.
    """
    combine_models(arguments, kind.make, EXAMPLE, options)
