"""The two graphs of LF-MMI, for a model whose folder may have no tree, lexicon or den.fst.

Both are built from *units*: the transition ids that are not self-loops. In a chain model's graphs
a unit takes one frame, and its self-loop any further ones. A unit already stands for a phone in its
context, so no tree is needed to find its pdfs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.fst.acceptor import Acceptor
from nnetkit.fst.fst import ARC, Fst
from nnetkit.hmm.transitions import TransitionModel

_WALKS, _STEPS_OF_A_WALK = 1000, 500
_WALKS_SHARE = 0.5  # of the language model's counts; the others come from the alignments
_STAY_OR_LEAVE = math.log(2)  # the cost of each frame: chain models have no trained transitions
_TOLERANCE = 1  # frames by which an alignment may be off at each end of a chunk


def random_walks(graph: Fst, model: TransitionModel, rng: np.random.Generator) -> list[IntArray]:
    """The transition ids on random paths through HCLG or HCL."""
    # Arcs are read where they lie, as the graph may be a mapped file of gigabytes.
    fields = graph.arc_bytes.view("<i4")
    input_field, target_field = 0, 3  # of the four in an ARC
    labels = np.zeros((_WALKS, _STEPS_OF_A_WALK), np.int32)
    walks, states = np.arange(_WALKS), np.full(_WALKS, graph.start)
    for step in range(_STEPS_OF_A_WALK):
        goes_on = graph.states["num_arcs"][states] > 0
        walks, here = walks[goes_on], graph.states[states[goes_on]]
        first_bytes = here["first_arc"].astype(np.int64) * graph.arc_step
        arcs = (first_bytes + rng.integers(here["num_arcs"]) * ARC.itemsize) // fields.itemsize
        labels[walks, step], states = fields[arcs + input_field], fields[arcs + target_field]
    # The other labels are epsilon and those for disambiguation.
    return [walk[(walk > 0) & (walk < len(model.log_probs))] for walk in labels]


class UnitBigram:
    """The probability of each unit after each phone, which is what the denominator expects.

    Minutes of speech show only some of the units. The others need a place in the denominator too,
    or nothing would stop them from winning in the decoder. Walks through its graph supply them.
    """

    def __init__(
        self, model: TransitionModel, alignments: Iterable[IntArray], walks: Iterable[IntArray]
    ) -> None:
        self._model = model
        states = model.state_of_transition
        # These arrays have a value for each transition id. A label is a pdf plus one.
        self._label = model.pdf_of_transition + 1
        loop_label_of_state = np.zeros(len(model.tuples), np.int32)
        loop_label_of_state[states[model.is_self_loop]] = self._label[model.is_self_loop]
        self._loop_label = loop_label_of_state[states]  # 0 if the unit has no self-loop
        # What the bigram remembers of a unit: its phone, and the state of that phone's HMM.
        _, history_of_state = np.unique(model.tuples[:, :2], axis=0, return_inverse=True)
        self._history = history_of_state.ravel()[states]

        counts = (1 - _WALKS_SHARE) * self._shares(alignments) + _WALKS_SHARE * self._shares(walks)
        with np.errstate(divide="ignore", invalid="ignore"):
            probabilities = np.nan_to_num(counts / counts.sum(axis=1, keepdims=True))
            self._costs: FloatArray = _STAY_OR_LEAVE - np.log(probabilities)

    def _shares(self, paths: Iterable[IntArray]) -> FloatArray:
        """Of all pairs in these paths: a row for each history, and a column for each unit."""
        # Each path is closed to a ring, so that no unit is a dead end.
        units = [path[~self._model.is_self_loop[path]] for path in paths]
        earlier = np.concatenate([np.roll(each, 1) for each in units])
        counts = np.zeros((self._history.max() + 1, len(self._history)))
        np.add.at(counts, (self._history[earlier], np.concatenate(units)), 1 / max(len(earlier), 1))
        return counts

    def denominator(self) -> Acceptor:
        """All sequences of units. Those with the same history and self-loop end in one state."""
        histories, units = np.nonzero(np.isfinite(self._costs))
        ends = np.column_stack((self._history[units], self._loop_label[units]))
        states, target_of_pair = np.unique(ends, axis=0, return_inverse=True)
        arcs = []
        for state, (history, loop_label) in enumerate(states.tolist()):
            pairs = slice(*histories.searchsorted([history, history + 1]))
            following, targets = units[pairs], target_of_pair.ravel()[pairs]
            costs, sources = self._costs[history, following], np.full(len(targets), state)
            arcs.append(np.column_stack((sources, targets, self._label[following], costs)))
            if loop_label:
                arcs.append(np.array([[state, state, loop_label, _STAY_OR_LEAVE]]))
        return Acceptor.from_arcs(0, np.zeros(len(states)), *np.concatenate(arcs).T)

    def numerator(self, alignment: IntArray, first: int, end: int) -> Acceptor:
        """The units that the alignment has in these frames, each for any length of time.

        The alignment comes from a model that does not suit the audio yet, so its times are loose.
        """
        enters_unit = ~self._model.is_self_loop[alignment]
        unit_at = enters_unit.cumsum() - 1

        def units_near(frame: int) -> range:
            frames = max(frame - _TOLERANCE, 0), min(frame + _TOLERANCE, len(alignment) - 1)
            return range(unit_at[frames[0]], unit_at[frames[1]] + 1)

        starts, ends = units_near(first), units_near(end - 1)
        units = alignment[enters_unit][starts.start : ends.stop].tolist()
        arcs = []  # state 0 is the start, and state n lies within the nth of these units
        for state, unit in enumerate(units, 1):
            label, loop_label = self._label[unit], self._loop_label[unit]
            if state > 1:
                cost = self._costs[self._history[units[state - 2]], unit]
                arcs.append((state - 1, state, label, cost))
            if loop_label:
                arcs.append((state, state, loop_label, _STAY_OR_LEAVE))
            if state <= len(starts):
                arcs += [(0, state, each, _STAY_OR_LEAVE) for each in (label, loop_label) if each]
        final_costs = np.full(len(units) + 1, np.inf)
        final_costs[-len(ends) :] = 0
        return Acceptor.from_arcs(0, final_costs, *np.array(arcs).T)
