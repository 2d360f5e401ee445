from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, map_table
from nnetkit.cli.tool import tool
from nnetkit.fst.acceptor_file import load_acceptor
from nnetkit.graph.chain import Normalizer
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.formats import CHAIN_EXAMPLE


@dataclass
class Options:
    normalization_fst_scale: float = option(1.0, "Weight of the costs that are added")


@tool(
    usage="<normalization-fst> <egs-rspecifier> <egs-wspecifier>",
    example="nnet-chain-normalize-egs normalization.fst ark:plain.cegs ark:normalized.cegs",
    arguments=3,
    options=[Options],
    kaldi_name="nnet3-chain-normalize-egs",
)
def main(arguments: list[str], options: Options) -> None:
    """Add the denominator's costs to chain examples that were made without them.

    It needs the extra `graph`.
    """
    graph_file, source, target = arguments
    if not 0 <= options.normalization_fst_scale < 1e6:
        raise UsageError("--normalization-fst-scale cannot be negative")
    normalizer = Normalizer(load_acceptor(graph_file), options.normalization_fst_scale)

    def normalized(key: str, example: Example) -> Example:
        supervision, *others = example.supervisions
        if others or supervision.num_sequences > 1:
            raise NnetkitError("expected one output and one sequence; normalize before merging")
        normalize = normalizer.normalized if supervision.end_to_end else normalizer.aligned
        graph = normalize(supervision.graphs[0])
        if graph is None:
            raise Skip(f"{graph_file} has none of its phone sequences")
        return example._replace(supervisions=(supervision._replace(graphs=(graph,)),))

    map_table(source, target, CHAIN_EXAMPLE, normalized)
