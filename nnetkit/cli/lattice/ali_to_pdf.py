from __future__ import annotations

from nnetkit.base.arrays import IntArray
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.hmm.alignments import check_alignment
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.holders import INT_VECTOR


@tool(
    usage="<model> <alignment-rspecifier> <pdf-wspecifier>",
    example="ali-to-pdf final.mdl ark:1.ali ark,t:-",
    arguments=3,
)
def main(arguments: list[str]) -> None:
    """Turn the transition ids of alignments into pdf ids, which count the network's outputs."""
    model = read_transition_model(arguments[0])

    def pdfs(_: str, alignment: IntArray) -> IntArray:
        check_alignment(model, alignment)
        return model.pdf_of_transition[alignment]

    map_table(arguments[1], arguments[2], INT_VECTOR, pdfs, may_be_empty=True)
