"""Translates many sources at once, in batches of like lengths."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.seq2seq.errors import SequenceError, VariableTypeError
from nnetkit.seq2seq.models.features import check_dim
from nnetkit.seq2seq.models.model import Seq2SeqModel, Source, with_end
from nnetkit.seq2seq.models.vocabulary import END
from nnetkit.seq2seq.run.session import Session

MAX_BEAM = 1024
_MAX_RAYS = 4096  # in one batch, which bounds the memory


class Translation(NamedTuple):
    text: str
    score: float  # the log-probability
    ids: list[int]


class Translator:
    def __init__(
        self,
        model: Seq2SeqModel,
        beam: int = 5,
        n_best: int = 1,
        length_penalty: float = 1.0,
        batch_size: int = 64,
        threads: int = 1,
        precision: str = "fp32",
        backend: str = "cpu",
    ) -> None:
        if not 1 <= beam <= MAX_BEAM or batch_size < 1 or not 1 <= threads <= 256:
            raise SequenceError(
                f"the beam is from 1 to {MAX_BEAM}, the threads from 1 to 256, and the batch size "
                "positive"
            )
        self.model = model
        self._beam, self._n_best, self._batch_size = beam, n_best, batch_size
        self._searched = model.searched(beam, length_penalty, n_best)
        outputs = [self._searched.ids, self._searched.scores]
        self.sessions = [
            Session(outputs, backend=backend, precision=precision)
            for _ in range(threads if backend == "cpu" else 1)
        ]

    def _parts(self, source: Any, place: str) -> list[Source]:
        """An empty source has no parts. One that is too long is cut into even parts."""
        vocabulary, settings = self.model.source_vocabulary, self.model.settings
        if isinstance(source, str) == (vocabulary is None):
            wanted = "matrices of features" if vocabulary is None else "lines of text"
            raise VariableTypeError(f"{place}: this model translates {wanted}")
        if vocabulary is None:
            units, most = np.asarray(source), settings.max_length * settings.subsampling
            check_dim(self.model, place, units)
        else:
            units, most = np.array(vocabulary.encode(source), int), settings.max_length
        count = -(-len(units) // most)
        if count > 1:
            log.warn(f"{place}: its length {len(units)} exceeds {most}; done in {count} parts")
        parts = np.array_split(units, count) if count else []
        return parts if vocabulary is None else [with_end(each.tolist()) for each in parts]

    def _batches(self, parts: list[Source]) -> list[list[int]]:
        order = sorted(range(len(parts)), key=lambda number: -len(parts[number]))
        size = min(self._batch_size, _MAX_RAYS // self._beam)
        return [order[start : start + size] for start in range(0, len(order), size)]

    def _search(self, parts: list[Source]) -> list[list[tuple[list[int], float]]]:
        """For each part, the ids and the score of each hypothesis, best first."""
        found: list[Any] = [None] * len(parts)
        waiting, n_best = iter(self._batches(parts)), self._n_best

        def work(session: Session) -> None:
            for batch in waiting:
                ids, scores = session.forward({self._searched.source: [parts[n] for n in batch]})
                for position, number in enumerate(batch):
                    rows = slice(position * n_best, (position + 1) * n_best)
                    pairs = zip(ids[rows], scores[rows])
                    found[number] = [(a[:, 0].tolist(), b[-1, 0]) for a, b in pairs if len(a)]

        if len(self.sessions) == 1:
            work(self.sessions[0])
        else:
            with ThreadPoolExecutor(len(self.sessions)) as pool:
                list(pool.map(work, self.sessions))
        return found

    def translate(
        self, sources: Sequence[Any], places: Sequence[str] | None = None
    ) -> list[list[Translation]]:
        """For each line or matrix, up to `n_best` translations. `places` name them in messages."""
        if isinstance(sources, str):
            raise VariableTypeError("translate takes a list of lines, not one string")
        places = places or [f"source {number}" for number in range(len(sources))]
        cut = [self._parts(source, place) for source, place in zip(sources, places)]
        found, results = iter(self._search([part for parts in cut for part in parts])), []
        for parts in cut:
            # The n-th translation of a source joins the n-th hypotheses of its parts.
            ranked = list(zip(*[next(found) for _ in parts])) or [()]
            results.append([self._joined(each) for each in ranked])
        return results

    def _joined(self, parts: Sequence[tuple[list[int], float]]) -> Translation:
        ids = [number for own, _ in parts for number in own]
        text = self.model.target_vocabulary.decode([number for number in ids if number != END])
        return Translation(text, float(sum(score for _, score in parts)), ids)

    def attention(self, source: Any) -> tuple[Translation, FloatArray]:
        """The best translation, and for each of its ids the weight of each source position."""
        parts = self._parts(source, "the source")
        if len(parts) != 1:
            raise SequenceError(
                "attention is shown for a source that is neither empty nor too long"
            )
        best, forced = self.translate([source])[0][0], self.model.forced()
        (weights,) = Session([forced.attention]).forward(
            forced.feed([(parts[0], np.array(best.ids))])
        )
        positions = self.model.source_length(parts[0]) + (self.model.front is None)
        return best, weights[0][:, :positions]
