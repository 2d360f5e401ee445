from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import ignored_option
from nnetkit.cli.lattice._aligning import AlignedOutputOptions, align_table
from nnetkit.cli.tool import tool
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.lattice.word_alignment import AlignmentOptions, WordAligner
from nnetkit.lattice.word_files import read_lexicon


@dataclass
class Options(AlignedOutputOptions):
    allow_duplicate_paths: bool = ignored_option(False, "it belongs to Kaldi's self-test")


@tool(
    usage="<align-lexicon> <model> <lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-align-words-lexicon align_lexicon.int final.mdl ark:1.lats ark:aligned.lats",
    arguments=4,
    options=[AlignmentOptions, Options],
)
def main(arguments: list[str], options: AlignmentOptions, output: Options) -> None:
    """Give each word and pause of a lattice its own frames, by the words' pronunciations.

    A line of the lexicon has ids: a word in the lattice, the word to write for it, and its phones.
    Word 0 is an optional pause. A path that fits the lexicon in two ways comes out twice.
    """
    lexicon = read_lexicon(arguments[0])
    aligner = WordAligner(read_transition_model(arguments[1]), lexicon, options)
    align_table(aligner, arguments[2], arguments[3], output)
