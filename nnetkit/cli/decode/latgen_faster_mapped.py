from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.options import option
from nnetkit.base.threads import check_num_threads
from nnetkit.cli.decode._latgen import OUTPUTS, LatgenOptions, open_decoders, write_lattices
from nnetkit.cli.tool import tool
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader
from nnetkit.nnet.transition_file import load_transitions


@dataclass
class ThreadOptions:
    num_threads: int = option(
        1, "Utterances decoded at once; the output is the same for any number"
    )


@tool(
    usage=f"<model> <HCLG.fst | graphs-rspecifier> <loglikes-rspecifier> {OUTPUTS}",
    example="latgen-faster-mapped --acoustic-scale=1 final.mdl HCLG.fst ark:loglikes.ark "
    "ark:lats.ark ark,t:words.int",
    arguments=(4, 6),
    options=[LatgenOptions, ThreadOptions],
)
def main(arguments: list[str], options: LatgenOptions, threads: ThreadOptions) -> None:
    """Decode matrices of log-likelihoods to lattices.

    The model only tells the pdf of each transition, so it may be of any kind.
    """
    model_name, graph_name, rspecifier, *wspecifiers = arguments
    options.check()
    check_num_threads(threads.num_threads)
    with (
        open_decoders(graph_name, load_transitions(model_name), options) as decoder_of,
        TableReader(rspecifier, MATRIX) as scores,
    ):
        write_lattices(
            log.progress(scores),
            scores.name,
            decoder_of,
            wspecifiers,
            options,
            threads.num_threads,
            lambda: scores.skipped,
        )
