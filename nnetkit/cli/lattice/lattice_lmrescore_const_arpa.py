from __future__ import annotations

from nnetkit.cli.lattice._rescoring import RescoringOptions, rescore_table
from nnetkit.cli.tool import tool
from nnetkit.lm.const_arpa_file import read_const_arpa


@tool(
    usage="<lattice-rspecifier> <const-arpa-in> <lattice-wspecifier>",
    example="lattice-lmrescore-const-arpa ark:lm/lattices.ark lm/G.carpa ark:rescored.ark",
    arguments=3,
    options=[RescoringOptions],
)
def main(arguments: list[str], options: RescoringOptions) -> None:
    """Add the costs of a const-arpa language model to the graph costs of lattices.

    To replace the model that the lattices were decoded with, first take its costs out with
    `lattice-lmrescore --lm-scale=-1`.
    """
    rspecifier, model_name, wspecifier = arguments
    rescore_table(rspecifier, read_const_arpa(model_name), wspecifier, options.lm_scale)
