from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import ignored_option
from nnetkit.cli.lattice._rescoring import RescoringOptions, rescore_table
from nnetkit.cli.tool import tool
from nnetkit.lattice.rescoring import load_fst_model


@dataclass
class Options(RescoringOptions):
    num_states_cache: int = ignored_option(50000, "the FST is searched where it lies")


@tool(
    usage="<lattice-rspecifier> <lm-fst-in> <lattice-wspecifier>",
    example="lattice-lmrescore --lm-scale=-1 ark:lm/lattices.ark lm/G.fst ark:without-lm.ark",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Add the costs of a language model FST to the graph costs of lattices.

    A word sequence gets the cost of its best path through the FST, times --lm-scale. G.fst may be
    given as it is, with #0 on its back-off arcs, or after fstproject as Kaldi needs it.
    """
    rspecifier, fst_name, wspecifier = arguments
    model = load_fst_model(fst_name)
    if model.changes_words:
        raise NnetkitError(
            f"{model.source} is no language model, since its arcs' inputs are not their outputs; "
            "give G.fst"
        )
    rescore_table(rspecifier, model, wspecifier, options.lm_scale)
