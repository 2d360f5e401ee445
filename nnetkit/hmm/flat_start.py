"""The topology and the trees of flat-start training, which need no alignments.

A phone set is the phones that share their pdfs, such as the forms of one phone at different
places in a word. Pdfs are numbered as by Kaldi's gmm-init-mono and gmm-init-biphone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from nnetkit.base.errors import NnetkitError
from nnetkit.hmm.topology import NO_PDF, HmmState, Topology
from nnetkit.hmm.tree import PDF_CLASS, Branch, Tree, table_split

PhoneSets = Sequence[Sequence[int]]

_NO_PHONE = 0  # the left context of an utterance's first phone
_LEFT, _SPOKEN = 0, 1  # the places in a biphone


class Tying(NamedTuple):
    """A rare biphone shares the pdfs of its phone, and all rare phones share theirs.

    The counts are those of whole phone sets, and stand under each set's lowest phone.
    """

    biphone_counts: Mapping[tuple[int, int], int]
    phone_counts: Mapping[int, int]
    min_biphone_count: int = 100
    min_monophone_count: int = 20

    @classmethod
    def of_sequences(
        cls,
        sequences: Iterable[Sequence[int]],
        phone_sets: PhoneSets,
        min_biphone_count: int = 100,
        min_monophone_count: int = 20,
    ) -> Tying:
        lowest = {phone: min(phones) for phones in phone_sets for phone in phones}
        biphones: Counter[tuple[int, int]] = Counter()
        phones: Counter[int] = Counter()
        for sequence in sequences:
            sets = [lowest[phone] for phone in sequence]
            biphones.update(pairwise(sets))
            phones.update(sets)
        return cls(biphones, phones, min_biphone_count, min_monophone_count)


def chain_topology(phones: Iterable[int]) -> Topology:
    """A phone has one pdf for its first frame and another for any further frames."""
    entry = [HmmState(0, 1, [(0, 0.5), (1, 0.5)]), HmmState(NO_PDF, NO_PDF, [])]
    return Topology([entry], dict.fromkeys(phones, 0))


def monophone_tree(topology: Topology, phone_sets: PhoneSets) -> Tree:
    _check_sets(topology, phone_sets)
    leaves = _Leaves(topology)
    by_phone: dict[int, Branch] = {}
    for phones in phone_sets:
        by_phone |= dict.fromkeys(phones, leaves.new(phones))
    return Tree(1, 0, table_split(0, by_phone))


def biphone_tree(
    topology: Topology,
    phone_sets: PhoneSets,
    context_independent: Collection[int] = (),
    tying: Tying | None = None,
) -> Tree:
    """Each phone set has its own pdfs after each phone set, and at the start of an utterance.

    A context-independent phone has the same pdfs everywhere, and what follows it has those of
    the start.
    """
    _check_sets(topology, phone_sets)
    if unknown := set(context_independent) - set(topology.entry_of_phone):
        raise NnetkitError(f"the context-independent phone {min(unknown)} is not in the topology")
    leaves = _Leaves(topology)
    by_phone = {phone: leaves.new([phone]) for phone in sorted(set(context_independent))}
    remaining = ([phone for phone in phones if phone not in by_phone] for phones in phone_sets)
    dependent_sets = [phones for phones in remaining if phones]
    for phones in dependent_sets:
        by_left: dict[int, Branch] = {}
        by_left |= dict.fromkeys([_NO_PHONE, *context_independent], leaves.new(phones))
        for lefts in dependent_sets:
            if not tying or _is_frequent(tying, min(lefts), min(phones)):
                pdfs = leaves.new(phones)
            elif tying.phone_counts.get(min(phones), 0) > tying.min_monophone_count:
                pdfs = leaves.shared(phones, owner=min(phones))
            else:
                pdfs = leaves.shared(phones, owner=_NO_PHONE)
            by_left |= dict.fromkeys(lefts, pdfs)
        by_phone |= dict.fromkeys(phones, table_split(_LEFT, by_left))
    return Tree(2, _SPOKEN, table_split(_SPOKEN, by_phone))


def _is_frequent(tying: Tying, left: int, phone: int) -> bool:
    return tying.biphone_counts.get((left, phone), 0) >= tying.min_biphone_count


class _Leaves:
    """Hands out pdfs, one for each pdf class of some phones' HMMs."""

    def __init__(self, topology: Topology) -> None:
        self._topology, self._num_pdfs = topology, 0
        self._shared: dict[tuple[int, int], Branch] = {}

    def new(self, phones: Sequence[int]) -> Branch:
        first = self._num_pdfs
        self._num_pdfs += self._num_classes(phones)
        return table_split(PDF_CLASS, dict(enumerate(range(first, self._num_pdfs))))

    def shared(self, phones: Sequence[int], owner: int) -> Branch:
        key = owner, self._num_classes(phones)
        if key not in self._shared:
            self._shared[key] = self.new(phones)
        return self._shared[key]

    def _num_classes(self, phones: Sequence[int]) -> int:
        entries = (self._topology.entries[self._topology.entry_of_phone[each]] for each in phones)
        states = [state for entry in entries for state in entry]
        return 1 + max(max(each.forward_pdf_class, each.self_loop_pdf_class) for each in states)


def _check_sets(topology: Topology, phone_sets: PhoneSets) -> None:
    counts = Counter(phone for phones in phone_sets for phone in phones)
    for phone in sorted({*counts, *topology.entry_of_phone}):
        if phone not in topology.entry_of_phone:
            raise NnetkitError(f"phone {phone} is in the phone sets, but not in the topology")
        if counts[phone] != 1:
            raise NnetkitError(
                f"phone {phone} is {counts[phone]} times in the phone sets, not once"
            )
