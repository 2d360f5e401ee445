"""A back-off n-gram model as a tree: the parent of an n-gram is that n-gram less its last word."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError

MAX_ORDER = 64
MAX_WORD = 2**26  # G.carpa has a table with an entry for every number up to its highest
ROOT = 0  # the n-gram of no words, whose children are the unigrams


class NgramModel(NamedTuple):
    """The arrays have an element for each n-gram, sorted by order, then parent, then word.

    So the children of an n-gram lie together. Logarithms are natural, where ARPA's are to base 10.
    """

    parents: IntArray  # -1 for the root
    words: IntArray  # the last word
    log_probs: FloatArray  # of that word, after the words of the parent
    log_backoffs: FloatArray  # what leaving out the first word costs, when this is the history
    order_starts: list[int]  # where the n-grams of 0, 1, 2... words start, and then the end

    @property
    def order(self) -> int:
        return len(self.order_starts) - 2

    def of_order(self, order: int) -> slice:
        return slice(self.order_starts[order], self.order_starts[order + 1])

    def unigram(self, word: int, role: str) -> int:
        """The number of the unigram of a word that must be there, such as <s>."""
        unigrams = self.of_order(1)
        (found,) = (self.words[unigrams] == word).nonzero()
        if not len(found):
            raise NnetkitError(
                f"the language model has no unigram for word {word}, which is to be {role}; "
                "was it numbered with another words.txt?"
            )
        return int(unigrams.start + found[0])
