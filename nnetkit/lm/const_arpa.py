"""Kaldi's const-arpa model (G.carpa): an n-gram tree laid out for use straight from a file.

`nodes` is one array of 32-bit values. A node stands for an n-gram, and its children follow it:

    log probability, log back-off weight, number of children, (word, link) for each child by word

    an even link        is the child's log probability less its last bit; the child has no node
    a link 2n + 1       leads to the node n places after this one
    a link -(2n + 1)    leads to the node at far_nodes[n], for a distance too great for a link

Unigrams always have a node, and longer n-grams only if they have children or a back-off weight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.lm.ngrams import NgramModel

NO_UNK = -1
_HEAD = 3  # the values of a node before its children
_MAX_DISTANCE = 2**30 - 1


class ConstArpa(NamedTuple):
    """The arrays may be views of a mapped file, so nothing in them is to be trusted."""

    bos: int  # <s>
    eos: int  # </s>
    unk: int  # stands in for words that the model lacks, unless it is NO_UNK
    order: int
    nodes: NDArray[np.int32]
    # These two hold a place in `nodes` plus one, and 0 for none.
    unigram_nodes: NDArray[np.int64]  # by word
    far_nodes: NDArray[np.int64]
    source: str = "the language model"  # for messages


def to_const_arpa(
    model: NgramModel, bos: int, eos: int, unk: int = NO_UNK, max_distance: int = _MAX_DISTANCE
) -> ConstArpa:
    if bos == eos:
        raise NnetkitError(f"<s> and </s> must be two words, but both are {bos}")
    model.unigram(bos, "<s>")
    model.unigram(eos, "</s>")
    unigrams = model.of_order(1)
    num_words = int(model.words[unigrams][-1]) + 1
    # Kaldi's scripts name the lexicon's unknown word even for a model that has no unigram for it.
    if unk != NO_UNK and not 0 < unk < num_words:
        raise NnetkitError(
            f"the unknown word must be -1 or a number from 1 to {num_words - 1}, not {unk}"
        )

    num_children = np.bincount(model.parents[1:], minlength=len(model.words))
    has_node = (num_children > 0) | (model.log_backoffs != 0)
    has_node[unigrams] = True
    sizes = np.where(has_node, _HEAD + 2 * num_children, 0)
    sizes[0] = 0  # the table of unigrams takes the place of the root
    places = _depth_first_places(model, sizes)

    nodes = np.empty(sizes.sum(), np.int32)
    far_nodes = np.zeros(0, np.int64)
    for order in range(1, model.order + 1):
        ngrams = model.of_order(order)
        with_node = ngrams.start + np.flatnonzero(has_node[ngrams])
        nodes[places[with_node]] = model.log_probs[with_node].view(np.int32)
        nodes[places[with_node] + 1] = model.log_backoffs[with_node].view(np.int32)
        nodes[places[with_node] + 2] = num_children[with_node]
        if order == 1:
            continue

        distances = places[with_node] - places[model.parents[with_node]]
        node_links = 2 * distances + 1
        is_far = distances > max_distance
        node_links[is_far] = -(2 * (len(far_nodes) + np.arange(is_far.sum())) + 1)
        far_nodes = np.concatenate([far_nodes, places[with_node[is_far]] + 1])
        links = model.log_probs[ngrams].view(np.int32) & ~1
        links[with_node - ngrams.start] = node_links

        parents = model.parents[ngrams]
        older_siblings = _sum_over_older_siblings(np.ones(len(parents), np.int64), parents)
        slots = places[parents] + _HEAD + 2 * older_siblings
        nodes[slots], nodes[slots + 1] = model.words[ngrams], links

    unigram_nodes = np.zeros(num_words, np.int64)
    unigram_nodes[model.words[unigrams]] = places[unigrams] + 1
    return ConstArpa(bos, eos, unk, model.order, nodes, unigram_nodes, far_nodes)


def _depth_first_places(model: NgramModel, sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each node starts, if it is followed by all that descends from it."""
    subtree_sizes = sizes.copy()
    for order in range(model.order, 1, -1):
        ngrams = model.of_order(order)
        with_node = ngrams.start + np.flatnonzero(sizes[ngrams])
        np.add.at(subtree_sizes, model.parents[with_node], subtree_sizes[with_node])
    places = np.zeros(len(sizes), np.int64)
    for order in range(1, model.order + 1):
        ngrams = model.of_order(order)
        with_node = ngrams.start + np.flatnonzero(sizes[ngrams])
        parents = model.parents[with_node]
        before = _sum_over_older_siblings(subtree_sizes[with_node], parents)
        places[with_node] = places[parents] + sizes[parents] + before
    return places


def _sum_over_older_siblings(values: NDArray[np.int64], parents: IntArray) -> NDArray[np.int64]:
    """For each element, the sum of the values before it that have its parent."""
    sums = values.cumsum() - values
    is_first_child = np.diff(parents, prepend=-1) != 0
    sums -= np.maximum.accumulate(np.where(is_first_child, sums, 0))
    return sums
