"""An attention model from text or features to text, put together from the public parts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.nnet.network import Nnet
from nnetkit.seq2seq.decoders.beam import BeamSearchDecoder
from nnetkit.seq2seq.decoders.cell import InitState, StateCell
from nnetkit.seq2seq.decoders.training import TrainingDecoder
from nnetkit.seq2seq.functions import cross_entropy, dropout
from nnetkit.seq2seq.models.encoders import LSTMEncoder, NnetEncoder
from nnetkit.seq2seq.models.parts import Embedder, LSTMDecoder, MultiplicativeAttention, Projection
from nnetkit.seq2seq.models.settings import ModelSettings
from nnetkit.seq2seq.models.vocabulary import END, TokenVocabulary
from nnetkit.seq2seq.network import Network
from nnetkit.seq2seq.sequences import fill_like, from_lengths
from nnetkit.seq2seq.variables import Variable, data

Source = NDArray[Any]  # ids that end with END, or a matrix of features
Pair = tuple[Source, NDArray[Any]]  # the target's ids end with END

_SPARE_TOKENS = 10  # a short source may need more than twice its length


class Forced(NamedTuple):
    """The variables of a model that is told each previous word."""

    source: Variable
    previous: Variable
    target: Variable
    loss: Variable
    attention: Variable

    def feed(self, pairs: list[Pair]) -> dict[Variable, Any]:
        sources, targets = zip(*pairs)
        previous = [np.concatenate([[END], each[:-1]]) for each in targets]
        return {self.source: sources, self.previous: previous, self.target: targets}


class Searched(NamedTuple):
    source: Variable
    ids: Variable
    scores: Variable


@dataclass
class Seq2SeqModel:
    """It has a source vocabulary, or else an nnet3 network that reads features."""

    settings: ModelSettings
    network: Network
    target_vocabulary: TokenVocabulary
    source_vocabulary: TokenVocabulary | None = None
    front: Nnet | None = None

    @property
    def source_dim(self) -> int:
        return self.front.node_dim(self.front.node_index("input")) if self.front else 1

    def source_length(self, source: Source) -> int:
        """In the units of `max_length`."""
        return -(-len(source) // self.settings.subsampling) if self.front else len(source) - 1

    def _encoded(self, source: Variable, drop: float) -> tuple[Variable, list[Variable]]:
        s, network = self.settings, self.network
        states: list[Variable] = []
        if self.front:
            x, _ = NnetEncoder(self.front, s.subsampling).add_to_model(network, None, source)
        else:
            embedder = Embedder(len(self.source_vocabulary or ()), s.embedding_dim, "source")
            x = embedder.add_to_model(network, source)
        if s.encoder_layers:
            encoder = LSTMEncoder(s.encoder_units, s.encoder_layers, s.bidirectional, drop)
            x, states = encoder.add_to_model(network, None, dropout(x, drop))
        return dropout(x, drop), self._first_states(source, states)

    def _first_states(self, source: Variable, encoded: list[Variable]) -> list[Variable]:
        """The encoder's, through an affine layer if they do not fit. Zeros if it has none."""
        units, layers = self.settings.decoder_units, self.settings.decoder_layers
        if not encoded:
            return [fill_like(source, units, 0)] * (2 * layers)
        if (self.settings.encoder_layers, encoded[0].dim) != (layers, layers * units):
            named = zip(encoded, ("bridge.hidden", "bridge.cell"))
            encoded = [self.network.affine(each, layers * units, name) for each, name in named]
        return [each[:, n * units : (n + 1) * units] for n in range(layers) for each in encoded]

    def _cell(self, drop: float) -> tuple[Variable, Variable, StateCell]:
        """(source, memory, cell). The last attention vector is fed back with the word."""
        s, network = self.settings, self.network
        source = data("source", self.source_dim, True, "float32" if self.front else "int64")
        memory, first = self._encoded(source, drop)
        lstm = LSTMDecoder(s.decoder_units, s.decoder_layers, drop)
        attention = MultiplicativeAttention(s.decoder_units, s.embedding_dim)
        keys = attention.add_attention_keys(network, memory)
        names = [f"lstm-{number}" for number in range(len(first))]
        states = dict(zip(names, map(InitState, first)))
        states["vector"] = InitState(shape=s.embedding_dim, init_boot=source)
        cell = StateCell({"word": None}, states, "vector")

        @cell.state_updater
        def update(cell: StateCell) -> None:
            x = [cell.get_input("word"), cell.get_state("vector")]
            output, following = lstm.add_to_model(network, x, [cell.get_state(n) for n in names])
            attended = attention.add_to_model(network, output, keys, memory)
            for name, value in zip([*names, "vector", "weights"], [*following, *attended]):
                cell.set_state(name, value)

        return source, memory, cell

    def _embedded(self, ids: Variable) -> Variable:
        embedder = Embedder(len(self.target_vocabulary), self.settings.embedding_dim, "target")
        return embedder.add_to_model(self.network, ids)

    def _projected(self, vector: Variable) -> Variable:
        tied_to = "target" if self.settings.tie_projection else None
        projection = Projection(len(self.target_vocabulary), tied_to=tied_to)
        return projection.add_to_model(self.network, vector)

    def forced(self, drop: float = 0.0, smoothing: float = 0.0) -> Forced:
        source, _, cell = self._cell(drop)
        previous, target = (data(name, 1, True, "int64") for name in ("previous", "target"))
        decoder = TrainingDecoder(cell, "decoder")
        with decoder.block():
            word = dropout(self._embedded(decoder.step_input(previous)), drop)
            cell.compute_state({"word": word})
            cell.update_states()
            decoder.output(cell.out_state(), cell.get_state("weights"))
        vectors, weights = decoder()
        loss = cross_entropy(self._projected(dropout(vectors, drop)), target, smoothing)
        return Forced(source, previous, target, loss, weights)

    def searched(self, beam: int, length_penalty: float = 0.0, n_best: int = 1) -> Searched:
        source, memory, cell = self._cell(0.0)

        def max_lengths(source_lengths: NDArray[Any]) -> NDArray[Any]:
            return np.minimum(2 * source_lengths + _SPARE_TOKENS, self.settings.max_length + 1)

        decoder = BeamSearchDecoder(
            cell,
            fill_like(source, 1, END, "int64"),
            fill_like(source, 1, 0),
            len(self.target_vocabulary),
            self.settings.embedding_dim,
            topk_size=beam,
            max_len=from_lengths(memory, max_lengths),
            beam_size=beam,
            end_id=END,
            name="search",
            embedding=self._embedded,
            projection=self._projected,
            length_penalty=length_penalty,
            n_best=n_best,
        )
        decoder.decode()
        return Searched(source, *decoder())


def with_end(ids: list[int]) -> NDArray[Any]:
    return np.array([*ids, END])
