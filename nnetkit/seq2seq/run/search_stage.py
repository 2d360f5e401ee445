"""Runs a beam search: one compiled step, whose rows are the rays that are still alive."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import to_host
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import State, is_step, needed
from nnetkit.seq2seq.graph.policy import BeamSearchPolicy, Hypothesis
from nnetkit.seq2seq.graph.variables import IDS, SCORES, Op, Value, Variable
from nnetkit.seq2seq.run.best_words import best_words
from nnetkit.seq2seq.run.engine import Engine, rounded_up
from nnetkit.seq2seq.run.ray_frame import RayFrame
from nnetkit.seq2seq.run.row_graph import RowGraph
from nnetkit.seq2seq.run.stages import Derivs, Values, for_samples
from nnetkit.seq2seq.run.word_tables import WordTables

Rows = dict[Variable, NDArray[Any]]

_FEWEST_ROWS = 16


def _evaluate(
    graph: RowGraph[RayFrame], most: int, values: Rows, samples: IntArray, is_first: bool, seed: int
) -> Rows:
    inputs = dict(enumerate(values[each] for each in graph.inputs))
    frame = graph.shape(most, [rows.shape[1] for rows in inputs.values()])
    for variable in graph.inputs:
        graph.check_ids(variable, values[variable])
    fixed = {number: inputs.pop(number) for number in graph.fixed or ()}
    if is_first:
        frame.start(fixed)
    return dict(zip(graph.outputs, frame.forward(inputs, samples, seed)))


def _inherited_products(found: Sequence[Variable], carried: Sequence[State]) -> set[Variable]:
    """The layers that read only what a ray inherits, and so are the same for all siblings."""
    inherited = {state.current for state in carried}
    for variable in filter(is_step, found):
        if (
            variable.inputs
            and variable.op is not Op.DROPOUT
            and inherited.issuperset(variable.inputs)
        ):
            inherited.add(variable)
    return {each for each in inherited if each.op is Op.LAYER}


class SearchStage:
    """A step has two graphs: one with a row for each parent, and then one for each ray."""

    def __init__(self, engine: Engine, results: Sequence[Variable]) -> None:
        self._tables = WordTables(engine, results[0].detail[0])
        search = self._search = self._tables.search
        self._results, self._placed = list(results), engine.placed
        found, self._states = needed(search.roots, search.states)
        self._carried = [each for each in self._states if each.following.op is not Op.SELECTED]
        outputs = list(dict.fromkeys([*search.roots, *(s.following for s in self._carried)]))
        products = _inherited_products(found, self._carried)
        self._of_rays = RowGraph(
            engine, search.name, outputs, lambda x: is_step(x) and x not in products, RayFrame, True
        )
        shared = [each for each in self._of_rays.inputs if each in products]
        self._of_parents = RowGraph(engine, f"{search.name}-parents", shared, is_step, RayFrame)

    def forward(self, values: Values, seed: int) -> None:
        search = self._search
        count = max(values[each].samples for each in self._results[0].inputs)
        given = {each: for_samples(each, values[each], count) for each in self._results[0].inputs}
        self._tables.refresh()
        policy = search.make_policy()
        policy.initialize(count, given[search.limits])
        self._run(policy, given, count, seed)
        nothing = Hypothesis(np.zeros(0, np.int64), np.zeros(0))
        lists = [policy.hypotheses(sample) + [nothing] * policy.n_best for sample in range(count)]
        best = [each for found in lists for each in found[: policy.n_best]]
        lengths = np.array([len(each.ids) for each in best])
        for variable in self._results:
            column = np.concatenate([each[variable.detail[1]] for each in best])
            values[variable] = Value(column[:, None], lengths)

    def _run(self, policy: BeamSearchPolicy, given: Rows, count: int, seed: int) -> None:
        search, beam = self._search, policy.beam_width
        most = rounded_up(max(count * beam, _FEWEST_ROWS), 1)
        samples = sources = np.arange(count)  # for each ray; the source is its parent's row
        rays, scores = np.zeros(count, int), given[search.first_scores][:, 0].astype(np.float64)
        inherited = {state.current: given[state.first] for state in self._carried}
        chosen = {s.current: given[s.first] for s in self._states if s not in self._carried}
        given = {variable: self._placed(rows) for variable, rows in given.items()}
        for step in itertools.count():
            if self._of_parents.outputs:
                parents = np.arange(sources.max() + 1)
                inherited |= _evaluate(self._of_parents, most, inherited, parents, not step, seed)
            inputs = {x: inherited[x][sources] for x in self._of_rays.inputs if x in inherited}
            outputs = _evaluate(
                self._of_rays, most, given | inputs | chosen, samples, not step, seed + step
            )
            if search.stop:
                going_on = np.isin(samples, samples[to_host(outputs[search.stop])[:, 0] <= 0])
                scores = np.where(going_on, scores, -np.inf)
            options = self._options(outputs[search.log_probs], scores, samples, rays, beam)
            parent_rays, likelihoods = policy.process_timestep(samples[-1] + 1, *options)
            row_of = np.zeros(parent_rays.shape, int)
            row_of[samples, rays] = np.arange(len(samples))
            samples, rays = np.nonzero(likelihoods > -np.inf)
            if not len(samples):
                return
            rows, sources = np.unique(
                row_of[samples, parent_rays[samples, rays]], return_inverse=True
            )
            inherited = {state.current: outputs[state.following][rows] for state in self._carried}
            scores = likelihoods[samples, rays].astype(np.float64)
            selected = {IDS: options[1][samples, rays, None], SCORES: scores[:, None]}
            chosen = {
                s.current: selected[s.following.detail] for s in self._states if s.current in chosen
            }

    def _options(
        self,
        log_probs: FloatArray,
        scores: FloatArray,
        samples: IntArray,
        rays: IntArray,
        beam: int,
    ) -> tuple[FloatArray, IntArray, IntArray]:
        """The likelihoods, words and option indexes of each sample's best continuations."""
        kept = min(beam, self._search.words_per_ray, log_probs.shape[1])
        best, count = best_words(log_probs, kept), samples[-1] + 1
        best, gains = to_host(best), to_host(np.take_along_axis(log_probs, best, 1))
        if np.isnan(gains).any():
            raise SequenceError("the model's scores are NaN; its weights or its input are damaged")
        totals, words = np.full((count, beam, beam), -np.inf), np.zeros((count, beam, beam), int)
        totals[samples, rays, :kept], words[samples, rays, :kept] = scores[:, None] + gains, best
        totals, words = totals.reshape(count, -1), words.reshape(count, -1)
        order = np.argsort(-totals, axis=1, kind="stable")[:, :beam]
        return np.take_along_axis(totals, order, 1), np.take_along_axis(words, order, 1), order

    def backward(self, derivs: Derivs) -> None:
        """A search has no derivative."""
