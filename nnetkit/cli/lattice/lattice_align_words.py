from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.cli.lattice._aligning import AlignedOutputOptions, align_table
from nnetkit.cli.tool import tool
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.files import input_name
from nnetkit.lattice.word_alignment import AlignmentOptions, WordAligner
from nnetkit.lattice.word_files import read_word_boundaries


@tool(
    usage="<word-boundary-file> <model> <lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-align-words word_boundary.int final.mdl ark:1.lats ark:aligned.lats",
    arguments=4,
    options=[AlignmentOptions, AlignedOutputOptions],
)
def main(arguments: list[str], options: AlignmentOptions, output: AlignedOutputOptions) -> None:
    """Give each word and pause of a lattice its own frames, by word_boundary.int.

    A phones.txt whose phones end in _B, _I, _E and _S serves in place of word_boundary.int.
    """
    boundaries = read_word_boundaries(arguments[0])
    if not boundaries:
        raise NnetkitError(
            f"{input_name(arguments[0])} has no phone that begins a word; "
            "lattice-align-words-lexicon needs none"
        )
    aligner = WordAligner(read_transition_model(arguments[1]), boundaries, options)
    align_table(aligner, arguments[2], arguments[3], output)
