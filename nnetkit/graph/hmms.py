"""The HMM of a phone in its context, as arcs whose inputs are transition ids.

Self-loops come last, when a graph is otherwise finished, as determinization is far cheaper
without them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import ARC, Fst
from nnetkit.hmm.transitions import TransitionModel


class PdfMap(Protocol):
    """A model's tree, or what stands in for it."""

    @property
    def width(self) -> int: ...

    @property
    def center(self) -> int: ...

    def pdf(self, window: Sequence[int], pdf_class: int) -> int | None: ...


class HmmArc(NamedTuple):
    source: int
    target: int
    transition: int  # 0 if the state has no pdf, and so takes no frame
    cost: float


class Hmm(NamedTuple):
    """It starts in state 0 and ends in the last."""

    num_states: int
    arcs: tuple[HmmArc, ...]


def needs_tree(model: TransitionModel) -> bool:
    """Whether the pdf of some HMM state depends on the phones around it."""
    return len(np.unique(model.tuples[:, :2], axis=0)) < len(model.tuples)


class HmmSet:
    """A window is `width` phones, of which the one at `center` is spoken. 0 is beyond the ends."""

    def __init__(
        self,
        model: TransitionModel,
        tree: PdfMap | None,
        transition_scale: float,
        self_loop_scale: float,
    ) -> None:
        self.model, self._tree = model, tree
        self.width, self.center = (tree.width, tree.center) if tree else (1, 0)
        # Transition states by phone, HMM state and two pdfs. Without a tree, the first two tell.
        keys = model.tuples if tree else model.tuples[:, :2]
        self._state_of = {tuple(key): state for state, key in enumerate(keys.tolist())}
        self._hmms: dict[tuple[int, ...], Hmm] = {}

        states = model.state_of_transition
        self._first_transition = 1 + states[1:].searchsorted(np.arange(len(keys)))
        loops = np.flatnonzero(model.is_self_loop)
        loop_of_state = np.zeros(len(keys), np.int32)
        loop_of_state[states[loops]] = loops
        # The arrays below have a value for each transition id.
        self._loop = loop_of_state[states]
        self._loop[0] = 0
        onward = np.where(model.is_self_loop, 0, np.exp(model.log_probs))
        leaving = np.bincount(states[1:], onward[1:])[states]
        log_leaving = np.log(np.where(self._loop > 0, leaving, 1))
        self._staying_cost = -self_loop_scale * model.log_probs[self._loop]
        self._leaving_cost = -self_loop_scale * log_leaving
        self._cost_once_leaving = -transition_scale * (model.log_probs - log_leaving)
        self._transition_scale = transition_scale

    def of_window(self, window: Sequence[int]) -> Hmm:
        """Windows that the tree does not tell apart get the same object."""
        phone, topology = window[self.center], self.model.topology
        states = []
        for number, state in enumerate(topology.entries[topology.entry_of_phone[phone]]):
            if state.forward_pdf_class < 0:
                states.append(-1)
                continue
            key: tuple[int | None, ...] = (phone, number)
            if self._tree:
                forward = self_loop = self._tree.pdf(window, state.forward_pdf_class)
                if state.self_loop_pdf_class != state.forward_pdf_class:
                    self_loop = self._tree.pdf(window, state.self_loop_pdf_class)
                key = (phone, number, forward, self_loop)
            if key not in self._state_of:
                raise NnetkitError(
                    f"the tree does not belong to the model, which lacks the pdfs that it gives "
                    f"to state {number} of phone {phone}"
                )
            states.append(self._state_of[key])
        if (hmm_key := (phone, *states)) not in self._hmms:
            self._hmms[hmm_key] = self._new_hmm(phone, states)
        return self._hmms[hmm_key]

    def _new_hmm(self, phone: int, transition_states: list[int]) -> Hmm:
        topology, arcs = self.model.topology, []
        entry = topology.entries[topology.entry_of_phone[phone]]
        for source, transition_state in enumerate(transition_states):
            for index, (target, probability) in enumerate(entry[source].transitions):
                if target == source:
                    continue
                if transition_state < 0:
                    transition, cost = 0, -self._transition_scale * np.log(probability)
                else:
                    transition = int(self._first_transition[transition_state]) + index
                    cost = self._cost_once_leaving[transition]
                arcs.append(HmmArc(source, target, transition, float(cost)))
        return Hmm(len(entry), tuple(arcs))

    def with_self_loops(self, graph: Fst) -> Fst:
        """A state's self-loop comes after the transition out of it, as with Kaldi's --reorder.

        So the loop belongs on the arc's target. If arcs with different loops meet in one state,
        each loop gets a state of its own on the way there.
        """
        arcs, sources, count = graph.arcs().copy(), graph.sources(), len(graph.states)
        loop_of_arc = self._loop[arcs["input"]]
        loop_of_state = np.zeros(count, np.int32)
        loop_of_state[arcs["target"]] = loop_of_arc
        loop_of_state[graph.start] = 0
        loop_of_state[arcs["target"][loop_of_state[arcs["target"]] != loop_of_arc]] = 0

        diverted = np.flatnonzero(loop_of_state[arcs["target"]] != loop_of_arc)
        pairs = arcs["target"][diverted].astype(np.int64) << 32 | loop_of_arc[diverted]
        pairs, pair_of_arc = np.unique(pairs, return_inverse=True)
        arcs["target"][diverted] = count + pair_of_arc
        links = np.zeros(len(pairs), ARC)
        links["target"] = pairs >> 32
        loop_of_state = np.concatenate([loop_of_state, (pairs & 0xFFFFFFFF).astype(np.int32)])

        looping = np.flatnonzero(loop_of_state).astype(np.int32)
        loops = np.zeros(len(looping), ARC)
        loops["input"], loops["target"] = loop_of_state[looping], looping
        loops["cost"] = self._staying_cost[loops["input"]]
        leaving_costs = self._leaving_cost[loop_of_state]
        arcs["cost"] += leaving_costs[sources]
        links["cost"] = leaving_costs[count:]
        final_costs = np.append(graph.states["final_cost"], np.full(len(links), np.inf))

        new_states = np.arange(count, count + len(links), dtype=np.int32)
        sources = np.concatenate([sources, new_states, looping])
        arcs = np.concatenate([arcs, links, loops])
        return Fst.from_arcs(graph.start, final_costs + leaving_costs, sources, arcs)
