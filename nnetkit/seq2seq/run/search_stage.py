"""Runs a beam search: one compiled step, whose rows are the rays that are still alive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import is_step, needed
from nnetkit.seq2seq.graph.policy import BeamSearchPolicy, Hypothesis
from nnetkit.seq2seq.graph.variables import Op, Value, Variable
from nnetkit.seq2seq.run.engine import Engine, rounded_up
from nnetkit.seq2seq.run.frames import RayFrame
from nnetkit.seq2seq.run.row_graph import RowGraph
from nnetkit.seq2seq.run.stages import Derivs, Values, for_samples
from nnetkit.seq2seq.run.word_tables import WordTables

_FEWEST_ROWS = 6  # a product of fewer takes as long
_SIZES = 4  # of steps, for each doubling of the rays
_GROUPS = 128


def _sorted_best(scores: FloatArray, count: int) -> IntArray:
    """The columns of each row's highest scores, best first."""
    columns = np.argpartition(scores, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(scores, columns, 1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1)


def best_words(scores: FloatArray, count: int) -> IntArray:
    """As _sorted_best, but it looks only into the groups of columns with the highest maxima."""
    rows, size = scores.shape
    if size < 4 * _GROUPS or 4 * count > _GROUPS:
        return _sorted_best(scores, count)
    whole = size - size % _GROUPS
    maxima = scores[:, :whole].reshape(rows, -1, _GROUPS).max(1)
    np.maximum(maxima[:, : size - whole], scores[:, whole:], out=maxima[:, : size - whole])
    groups = np.argpartition(maxima, -count, axis=1)[:, -count:]
    columns = (groups[:, :, None] + np.arange(0, size, _GROUPS)).reshape(rows, -1)
    candidates = np.take_along_axis(scores, np.minimum(columns, size - 1), 1)
    candidates[columns >= size] = -np.inf
    return np.take_along_axis(columns, _sorted_best(candidates, count), 1) % size


class SearchStage:
    def __init__(self, engine: Engine, results: Sequence[Variable]) -> None:
        self._tables = WordTables(engine, results[0].detail[0])
        self._search = self._tables.search
        self._results = list(results)
        _, self._states = needed(self._search.roots, self._search.states)
        carried = [s.following for s in self._states if s.following.op is not Op.SELECTED]
        outputs = list(dict.fromkeys([*self._search.roots, *carried]))
        self._graph = RowGraph(engine, self._search.name, outputs, is_step, RayFrame)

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

    def _run(
        self, policy: BeamSearchPolicy, given: dict[Variable, NDArray[Any]], count: int, seed: int
    ) -> None:
        search, graph, beam = self._search, self._graph, policy.beam_width
        states = {state.current: given[state.first] for state in self._states}
        widths = [(states | given)[each].shape[1] for each in graph.inputs]
        numbers = {variable: number for number, variable in enumerate(graph.inputs)}
        samples, rays = np.arange(count), np.zeros(count, int)  # of each row
        scores, frame = given[search.first_scores][:, 0].astype(np.float64), None
        while len(samples):
            shape = graph.shape(rounded_up(max(len(samples), _FEWEST_ROWS), _SIZES), widths)
            if shape is not frame:
                frame = shape
                shape.start({n: given[graph.inputs[n]] for n in graph.fixed or ()}, samples)
            for variable, values in states.items():
                graph.check_ids(variable, values)
            seed += 1
            results = shape.forward({numbers[each]: states[each] for each in states}, samples, seed)
            outputs = dict(zip(graph.outputs, results))
            if search.stop:
                going_on = np.isin(samples, samples[outputs[search.stop][:, 0] <= 0])
                scores = np.where(going_on, scores, -np.inf)
            options = self._options(outputs[search.log_probs], scores, samples, rays, beam)
            parents, likelihoods = policy.process_timestep(samples[-1] + 1, *options)
            row_of = np.zeros(parents.shape, int)
            row_of[samples, rays] = np.arange(len(samples))
            samples, rays = np.nonzero(likelihoods > -np.inf)
            sources, scores = row_of[samples, parents[samples, rays]], likelihoods[samples, rays]
            selected = options[1][samples, rays], scores
            states = {
                state.current: selected[state.following.detail][:, None]
                if state.following.op is Op.SELECTED
                else outputs[state.following][sources]
                for state in self._states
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
        gains = np.take_along_axis(log_probs, best, 1)
        if np.isnan(gains).any():
            raise SequenceError("the model's scores are NaN; its weights or its input are damaged")
        totals, words = np.full((count, beam, beam), -np.inf), np.zeros((count, beam, beam), int)
        totals[samples, rays, :kept], words[samples, rays, :kept] = scores[:, None] + gains, best
        totals, words = totals.reshape(count, -1), words.reshape(count, -1)
        order = np.argsort(-totals, axis=1, kind="stable")[:, :beam]
        return np.take_along_axis(totals, order, 1), np.take_along_axis(words, order, 1), order

    def backward(self, derivs: Derivs) -> None:
        """A search has no derivative."""
