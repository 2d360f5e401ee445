from __future__ import annotations

from nnetkit.base.arrays import IntArray
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT_VECTOR, POSTERIOR, Posterior


@tool(
    usage="<alignments-rspecifier> <posteriors-wspecifier>",
    example="ali-to-post 'ark:gunzip -c ali.1.gz |' ark,t:-",
    arguments=2,
)
def main(arguments: list[str]) -> None:
    """Turn alignments into posteriors, with a weight of 1 on each frame's label."""

    def posterior(_: str, alignment: IntArray) -> Posterior:
        return [[(label, 1.0)] for label in alignment.tolist()]

    map_table(arguments[0], arguments[1], INT_VECTOR, posterior, output=POSTERIOR)
