"""Beam search: one compiled step, whose rows are the rays that are still alive.

A ray is sampleNMT's word for one of a sample's `beam_width` hypotheses.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import on_device, to_host
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.steps._beam import best_continuations
from nnetkit.runtime.steps.beam_step import BeamStep
from nnetkit.runtime.steps.workspace import Workspace
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import LoopState, SearchOutput, needed
from nnetkit.seq2seq.graph.nodes import Function, SeqNode, WeightedLayer
from nnetkit.seq2seq.graph.subgraph import Subgraph
from nnetkit.seq2seq.graph.values import Value
from nnetkit.seq2seq.policy import BeamSearchPolicy, Hypothesis
from nnetkit.seq2seq.run.best_words import best_words
from nnetkit.seq2seq.run.computations import Computation, Values, rows_for_batch
from nnetkit.seq2seq.run.word_tables import with_word_tables

Rows = dict[SeqNode, NDArray[Any]]

_MIN_COMPILED_ROWS = 16
_NO_HYPOTHESIS = Hypothesis(np.zeros(0, np.int64), np.zeros(0))


class _Rays(NamedTuple):
    """An entry for each row of a step, in the order of the samples."""

    samples: IntArray
    numbers: IntArray  # within the sample's beam
    scores: FloatArray


class _Step:
    """A BeamStep, whose inputs and outputs go by their nodes."""

    def __init__(self, workspace: Workspace, name: str, graph: Subgraph) -> None:
        self.graph, self._step = graph, BeamStep(workspace, graph.network(workspace, name))

    def run(
        self,
        rows: Rows,
        samples: IntArray,
        max_rows: int,
        step: int,
        seed: int,
        picks: Mapping[SeqNode, IntArray],
    ) -> Rows:
        """`picks` gives the rows to take of those inputs that do not have the step's own."""
        inputs = self.graph.inputs.items()
        changing = {name: rows[node] for name, node in inputs if node.in_step}
        if step == 0:
            static = {name: rows[node] for name, node in inputs if not node.in_step}
            self._step.start_batch(max_rows, changing, static)
        for _, node in inputs:
            self.graph.check_ids(node, rows[node])
        picked = {name: picks[node] for name, node in inputs if node in picks}
        results = self._step.run(changing, picked, samples, seed + step)
        return {node: results[name] for name, node in self.graph.outputs.items()}


def _layers_on_states_alone(nodes: Sequence[SeqNode], states: Sequence[LoopState]) -> set[SeqNode]:
    """Their outputs are the same for all children of one ray."""
    from_states = {state.current for state in states}
    for node in nodes:
        is_random = isinstance(node.origin, Function) and node.origin.is_random
        if node.in_step and node.inputs and not is_random and from_states.issuperset(node.inputs):
            from_states.add(node)
    return {node for node in from_states if isinstance(node.origin, WeightedLayer)}


class SearchComputation(Computation):
    """A step runs in two parts: one with a row for each parent, then one for each ray."""

    def __init__(self, workspace: Workspace, outputs: Sequence[SeqNode]) -> None:
        origins = {x: x.origin for x in outputs if isinstance(x.origin, SearchOutput)}
        self._fields = {node: origin.field for node, origin in origins.items()}
        self._workspace, self._inputs = workspace, outputs[0].inputs
        search, self._tables = with_word_tables(workspace, origins[outputs[0]].loop)
        self._search, self._tables_version = search, -1

        # A state is either what the beam chose for a ray, or inherited from the ray's parent.
        nodes, states = needed(search.step_outputs, search.states)
        self._chosen = [
            s for s in states if s.following in (search.chosen_ids, search.chosen_scores)
        ]
        self._inherited = [state for state in states if state not in self._chosen]

        shared = _layers_on_states_alone(nodes, self._inherited)
        wanted = dict.fromkeys([*search.step_outputs, *(s.following for s in self._inherited)])
        per_ray = Subgraph(list(wanted), lambda node: node.in_step and node not in shared)
        from_parents = [node for node in per_ray.inputs.values() if node in shared]
        per_parent = Subgraph(from_parents, lambda node: node.in_step)
        self._per_ray = _Step(workspace, search.name, per_ray)
        self._per_parent = _Step(workspace, f"{search.name}-parents", per_parent)

    def forward(self, values: Values, seed: int) -> Values:
        if self._tables_version != self._workspace.version:
            for table in self._tables:
                table.fill()
            self._tables_version = self._workspace.version
        count = max(values[node].samples for node in self._inputs)
        given = {node: rows_for_batch(node, values[node], count) for node in self._inputs}
        policy = self._search.make_policy()
        policy.initialize(count, to_host(given[self._search.max_lengths]))
        self._run(policy, given, count, seed)

        best = []
        for sample in range(count):
            found = policy.hypotheses(sample)
            best += found + [_NO_HYPOTHESIS] * (policy.n_best - len(found))
        lengths = np.array([len(each.ids) for each in best])
        return {
            node: Value(np.concatenate([getattr(each, field) for each in best])[:, None], lengths)
            for node, field in self._fields.items()
        }

    def _run(self, policy: BeamSearchPolicy, given: Rows, count: int, seed: int) -> None:
        search, beam = self._search, policy.beam_width
        max_rows = rounded_up(max(count * beam, _MIN_COMPILED_ROWS), 1)
        first_scores = to_host(given[search.first_scores])[:, 0].astype(np.float64)
        rays = _Rays(np.arange(count), np.zeros(count, int), first_scores)
        chosen = {state.current: given[state.first] for state in self._chosen}
        parents = {state.current: given[state.first] for state in self._inherited}
        parent_of_ray = np.arange(count)  # a row of the matrices in `parents`
        static = {node: self._workspace.to_backend(rows) for node, rows in given.items()}

        for step in itertools.count():
            if self._per_parent.graph.outputs:
                each_parent = np.arange(parent_of_ray.max() + 1)
                parents |= self._per_parent.run(parents, each_parent, max_rows, step, seed, {})
            inputs, picks = static | parents | chosen, dict.fromkeys(parents, parent_of_ray)
            outputs = self._per_ray.run(inputs, rays.samples, max_rows, step, seed, picks)
            if search.stop:
                going_on = rays.samples[to_host(outputs[search.stop])[:, 0] <= 0]
                rays.scores[~np.isin(rays.samples, going_on)] = -np.inf

            scores, words, rows = self._best_options(outputs[search.log_probs], rays, beam)
            options = rays.numbers[rows] * beam  # the policy needs only an option's ray
            _, scores = policy.process_timestep(len(scores), scores, words, options)
            alive = scores > -np.inf
            if not alive.any():
                return
            samples, numbers = np.nonzero(alive)
            rays = _Rays(samples.copy(), numbers, scores[alive])
            parent_rows, parent_of_ray = np.unique(rows[alive], return_inverse=True)
            parents = {s.current: outputs[s.following][parent_rows] for s in self._inherited}
            columns = {search.chosen_ids: words[alive], search.chosen_scores: scores[alive]}
            chosen = {s.current: columns[s.following][:, None] for s in self._chosen}

    def _best_options(
        self, log_probs: FloatArray, rays: _Rays, beam: int
    ) -> tuple[FloatArray, IntArray, IntArray]:
        """The scores and words of each sample's best continuations, and their rays' rows."""
        per_ray = min(beam, self._search.words_per_ray, log_probs.shape[1])
        candidates = None  # the word of each column, if they are narrowed down
        if on_device(log_probs) or per_ray < min(beam, log_probs.shape[1]):
            candidates, log_probs = map(to_host, best_words(log_probs, per_ray))
        found = best_continuations(log_probs, rays.samples, rays.scores, beam)
        if found is None:
            raise SequenceError("the model's scores are NaN; its weights or its input are damaged")
        scores, rows, columns = found
        return scores, columns if candidates is None else candidates[rows, columns], rows
