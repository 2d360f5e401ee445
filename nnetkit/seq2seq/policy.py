"""Which rays of a beam live on, and which hypotheses have won.

The names are those of TensorRT's sampleNMT, where a ray is one of a sample's unfinished hypotheses.
"""

from __future__ import annotations

from bisect import insort
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.seq2seq.errors import SequenceError


class LikelihoodCombination(NamedTuple):
    """How likelihoods are held: the value at the start, and one below all real ones."""

    init: float
    smaller_than_minimal: float


LOG_LIKELIHOODS = LikelihoodCombination(0.0, -np.inf)
PROBABILITIES = LikelihoodCombination(1.0, -1.0)


class Hypothesis(NamedTuple):
    ids: IntArray  # with the end token, if it reached one
    likelihoods: FloatArray  # combined, after each id


class _Ending(NamedTuple):
    """The last step of a finished hypothesis."""

    rank: float  # its likelihood after the length penalty
    length: int
    parent: int
    word: int
    likelihood: float


class BeamSearchPolicy:
    """sampleNMT's rule: a ray lives only while it can still beat what has finished.

    With `n_best` it must beat the last of that many. With `length_penalty`, hypotheses are ranked
    by log-likelihood / length ** length_penalty.
    """

    def __init__(
        self,
        end_sequence_id: int,
        likelihood_combination_operator: LikelihoodCombination | None = None,
        beam_width: int = 1,
        length_penalty: float = 0.0,
        n_best: int = 1,
    ) -> None:
        combination = likelihood_combination_operator or LOG_LIKELIHOODS
        if not isinstance(combination, LikelihoodCombination):
            raise SequenceError("the second argument is LOG_LIKELIHOODS, PROBABILITIES or None")
        if not 1 <= n_best <= beam_width:
            raise SequenceError(f"n_best ({n_best}) must be from 1 to the beam ({beam_width})")
        if not 0 <= length_penalty <= 10 or (length_penalty and combination != LOG_LIKELIHOODS):
            raise SequenceError("a length penalty is from 0 to 10, and needs log-likelihoods")
        self.end_sequence_id, self.beam_width = end_sequence_id, beam_width
        self.length_penalty, self.n_best = length_penalty, n_best
        self._dead = combination.smaller_than_minimal
        self.initialize(0, [])

    def initialize(self, sample_count: int, max_output_sequence_lengths: ArrayLike) -> None:
        self._limits = np.asarray(max_output_sequence_lengths).reshape(-1)[:sample_count]
        if len(self._limits) < sample_count or (self._limits < 1).any():
            raise SequenceError(f"each of the {sample_count} samples needs a positive length limit")
        self._active = np.ones(sample_count, bool)
        self._last_live_step = np.zeros(sample_count, int)
        self._thresholds = np.full(sample_count, self._dead)  # the rank that a ray must beat
        self._endings: list[list[_Ending]] = [[] for _ in range(sample_count)]
        # For each step, the word, the parent and the likelihood of each sample's rays.
        self._history: list[tuple[IntArray, IntArray, FloatArray]] = []

    def process_timestep(
        self,
        valid_sample_count: int,
        combined_likelihoods: ArrayLike,
        vocabulary_indices: ArrayLike,
        ray_option_indices: ArrayLike,
        source_ray_indices: NDArray[Any] | None = None,
        source_likelihoods: NDArray[Any] | None = None,
    ) -> tuple[IntArray, FloatArray]:
        """Take each sample's `beam_width` options, best first.

        Returns each new ray's parent and likelihood, and fills the last two arguments if given.
        """
        count, beam, length = valid_sample_count, self.beam_width, len(self._history) + 1
        given = [
            np.ravel(each)
            for each in (combined_likelihoods, vocabulary_indices, ray_option_indices)
        ]
        if not 0 <= count <= len(self._active) or min(map(len, given)) < count * beam:
            raise SequenceError(f"expected {beam} options for each of {count} initialized samples")
        likelihoods, words, options = (each[: count * beam].reshape(count, beam) for each in given)
        parents, limits = options // beam, self._limits[:count, None]
        active = self._active[:count, None]
        ends = (words == self.end_sequence_id) | (length >= limits)
        ranks = likelihoods / length**self.length_penalty

        # A hypothesis that finishes raises the threshold for the worse options after it.
        thresholds = self._thresholds[:count, None].repeat(beam, 1)
        for sample, ray in np.argwhere(active & ends & (ranks > thresholds)).tolist():
            at = sample, ray
            ending = _Ending(ranks[at], length, parents[at], words[at], likelihoods[at])
            thresholds[sample, ray:] = self._finish(sample, ending)

        # A likelihood can only fall, so a ray ranks best if it keeps this one up to its limit.
        best_possible_ranks = likelihoods / limits**self.length_penalty
        alive = active & ~ends & (best_possible_ranks > thresholds)
        self._active[:count] = alive.any(1)
        self._last_live_step[np.flatnonzero(alive.any(1))] = length
        parents, likelihoods = np.where(alive, parents, 0), np.where(alive, likelihoods, self._dead)
        self._history.append((np.where(alive, words, self.end_sequence_id), parents, likelihoods))
        _fill(source_ray_indices, parents)
        _fill(source_likelihoods, likelihoods)
        return parents, likelihoods

    def _finish(self, sample: int, ending: _Ending) -> float:
        """Returns the rank that a hypothesis must beat from now on."""
        endings = self._endings[sample]
        insort(endings, ending, key=lambda each: -each.rank)
        del endings[self.n_best :]
        if len(endings) == self.n_best:
            self._thresholds[sample] = endings[-1].rank
        return float(self._thresholds[sample])

    def get_tail_with_no_work_remaining(self) -> int:
        """One past the last sample that has a live ray."""
        return int(np.flatnonzero(self._active).max(initial=-1)) + 1

    def hypotheses(self, sample: int) -> list[Hypothesis]:
        """Those that have finished, best first, or else the best ray so far."""
        found = [
            self._backtracked(sample, each.length - 1, each.parent, [(each.word, each.likelihood)])
            for each in self._endings[sample]
        ]
        return found or [self._backtracked(sample, self._last_live_step[sample], 0, [])]

    def _backtracked(self, sample: int, length: int, ray: int, path: list[Any]) -> Hypothesis:
        """Extend a path of (word, likelihood), which runs backwards, through the ray's parents."""
        for words, parents, likelihoods in reversed(self._history[:length]):
            path.append((words[sample, ray], likelihoods[sample, ray]))
            ray = parents[sample, ray]
        ids, scores = np.array(path[::-1], np.float64).reshape(-1, 2).T
        return Hypothesis(ids.astype(np.int64), scores)

    def read_generated_result(
        self,
        sample_count: int,
        max_output_sequence_length: int,
        output_data: NDArray[Any] | None = None,
        actual_lengths: NDArray[Any] | None = None,
    ) -> tuple[IntArray, IntArray]:
        """Each sample's best ids, cut or padded with the end token, and its uncut length."""
        if not 0 <= sample_count <= len(self._active):
            raise SequenceError(f"there are {len(self._active)} samples, not {sample_count}")
        best = [self.hypotheses(sample)[0].ids for sample in range(sample_count)]
        ids = np.full((sample_count, max_output_sequence_length), self.end_sequence_id)
        for row, own in zip(ids, best):
            row[: len(own)] = own[:max_output_sequence_length]
        lengths = np.array([len(own) for own in best], np.int64)
        _fill(output_data, ids)
        _fill(actual_lengths, lengths)
        return ids, lengths

    def get_info(self) -> str:
        return (
            f"Beam search policy, beam = {self.beam_width}, n-best = {self.n_best}, "
            f"length penalty = {self.length_penalty:g}"
        )


def _fill(out: NDArray[Any] | None, values: NDArray[Any]) -> None:
    """sampleNMT writes its results through pointers, so a caller may pass arrays for them."""
    if out is not None:
        out.flat[: values.size] = values.ravel()
