"""The decoder that feeds a cell its own best guesses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nnetkit.base.errors import quoted
from nnetkit.seq2seq.decoders.cell import StateCell
from nnetkit.seq2seq.decoders.decoder import CellDecoder
from nnetkit.seq2seq.errors import SequenceError, VariableTypeError
from nnetkit.seq2seq.functions import log_softmax
from nnetkit.seq2seq.graph.loops import BeamLoop, LoopState, SearchOutput, needed, outer_inputs
from nnetkit.seq2seq.graph.nodes import Level, Placeholder, SeqNode
from nnetkit.seq2seq.network import Network
from nnetkit.seq2seq.policy import BeamSearchPolicy
from nnetkit.seq2seq.variables import Variable, as_variable

Step = Callable[[Variable], Variable]


class BeamSearchDecoder(CellDecoder):
    """`decode` describes the usual step; for another, write a block that calls `select`.

    It makes no weights of its own. `embedding` and `projection` are functions of a variable, or
    the names of layers in `network`. `max_len` may be a variable with a row for each sample.
    `sparse_emb` changes no result: only the rows of the ids in use are ever touched.
    """

    type = 2

    def __init__(
        self,
        state_cell: StateCell,
        init_ids: Any,
        init_scores: Any,
        target_dict_dim: int,
        word_dim: int,
        input_var_dict: Mapping[str, Any] | None = None,
        topk_size: int = 50,
        sparse_emb: bool = True,
        max_len: int | Variable = 100,
        beam_size: int = 1,
        end_id: int = 1,
        name: str | None = None,
        *,
        network: Network | None = None,
        embedding: str | Step = "embedding",
        projection: str | Step = "projection",
        length_penalty: float = 0.0,
        n_best: int = 1,
    ) -> None:
        if min(topk_size, beam_size, 1 if isinstance(max_len, Variable) else max_len) < 1:
            raise SequenceError("topk_size, beam_size and max_len must be positive")
        if not 0 <= end_id < target_dict_dim:
            raise SequenceError(f"end_id is {end_id}, but there are {target_dict_dim} words")
        self._make_policy = partial(
            BeamSearchPolicy, end_id, None, beam_size, length_penalty, n_best
        )
        self._make_policy()  # it checks its options
        super().__init__(state_cell, name or "beam-search-decoder")
        self._init_ids, self._init_scores = init_ids, init_scores
        self._size, self._word_dim, self._topk_size = target_dict_dim, word_dim, topk_size
        self._extra_inputs = dict(input_var_dict or {})
        self._max_lengths = max_len if isinstance(max_len, Variable) else as_variable([[max_len]])
        self._network, self._embedding, self._projection = network, embedding, projection
        self._arrays: dict[SeqNode, LoopState] = {}
        self._ids: LoopState | None = None
        self._scores: LoopState | None = None
        self._chosen_ids = Variable(Placeholder("ids of select"), (), 1, Level.STEP, self)
        self._chosen_scores = Variable(Placeholder("scores of select"), (), 1, Level.STEP, self)
        self._log_probs: Variable | None = None
        self._stop: Variable | None = None
        self._complete = False

    def read_array(self, init: Any, is_ids: bool = False, is_scores: bool = False) -> Variable:
        """This step's slot of a new array that starts with `init`. Rows follow their parents."""
        self.require_block("read_array")
        if is_ids and is_scores:
            raise SequenceError("an array cannot hold both the ids and the scores")
        state = self.new_state(_variable(init, "init"))
        self._arrays[state.current] = state
        if (is_ids or is_scores) and state.current.dim != 1:
            raise SequenceError(f"ids and scores have one column, unlike {state.first}")
        if is_ids:
            self._ids = state
        if is_scores:
            self._scores = state
        return as_variable(state.current)

    def update_array(self, array: Variable, value: Any) -> None:
        """Queue the next slot of the array whose current one `read_array` returned."""
        self.require_block("update_array")
        array, value = _variable(array, "array"), _variable(value, "value")
        if array not in self._arrays:
            raise SequenceError(f"update_array takes a result of read_array, not {array}")
        self.carry(self._arrays[array], value, "the array")

    def early_stop(self, condition: Any = None) -> None:
        """End the search before this step's words are added.

        With a condition of one column, a sample ends once that is positive in all its rays.
        """
        self.require_block("early_stop")
        stop = self.step_value([[1]] if condition is None else condition, "the condition")
        if stop.dim != 1 or self._stop:
            raise SequenceError("a block has one early_stop, whose condition has one column")
        self._stop = stop

    def select(self, log_probs: Any) -> tuple[Variable, Variable]:
        """The (ids, scores) of the best continuations of all rays, to give to `update_array`."""
        self.require_block("select")
        log_probs = self.step_value(log_probs, "log_probs")
        if log_probs.dim != self._size or self._log_probs:
            raise SequenceError(f"a block selects once, among {self._size} words; got {log_probs}")
        self._log_probs = log_probs
        return self._chosen_ids, self._chosen_scores

    def _network_with(self, layer: str | Step) -> Network:
        if self._network is None or layer not in self._network.components:
            raise SequenceError(
                f"decode needs the trained layer {quoted(str(layer))}: give {self.name} the "
                "network that has it, or functions as its embedding and projection"
            )
        return self._network

    def _embedded(self, ids: Variable) -> Variable:
        layer = self._embedding
        if callable(layer):
            return layer(ids)
        return self._network_with(layer).embedding(ids, self._size, self._word_dim, layer)

    def _projected(self, output: Variable) -> Variable:
        layer = self._projection
        if callable(layer):
            return layer(output)
        return self._network_with(layer).affine(output, self._size, layer)

    def decode(self) -> None:
        """Every input of the cell that is not in `input_var_dict` gets the last word, embedded."""
        with self.block():
            cell = self.state_cell
            ids = self.read_array(self._init_ids, is_ids=True)
            scores = self.read_array(self._init_scores, is_scores=True)
            words = dict.fromkeys(cell.input_names, self._embedded(ids))
            cell.compute_state(words | self._extra_inputs)
            new_ids, new_scores = self.select(log_softmax(self._projected(cell.out_state())))
            cell.update_states()
            self.update_array(ids, new_ids)
            self.update_array(scores, new_scores)

    def _close(self) -> None:
        self._complete = True

    def __call__(self) -> tuple[Variable, Variable]:
        """(ids, running scores) as sequences: `n_best` for each sample in turn, best first.

        The end token is included. Where fewer hypotheses finish, the rest are empty.
        """
        self._require_after()
        ids, scores = self._ids, self._scores
        if not (self._complete and self._log_probs and ids and scores):
            raise SequenceError(
                f"the block of {self.name} must read the arrays of ids and scores, and call select"
            )
        chosen = self._chosen_ids, self._chosen_scores
        if (ids.following, scores.following) != chosen:
            raise SequenceError("the ids and the scores must be updated with those of select")
        search = BeamLoop(
            self.name,
            self._states,
            self._log_probs,
            self._stop,
            *chosen,
            first_scores=scores.first,
            max_lengths=self._max_lengths,
            words_per_ray=self._topk_size,
            make_policy=self._make_policy,
        )
        nodes, _ = needed(search.step_outputs, self._states)
        if any(each in chosen for node in nodes for each in node.inputs):
            raise SequenceError("the results of select() can only be given to update_array")
        inputs = ids.first, scores.first, self._max_lengths
        all_inputs = *inputs, *outer_inputs(search.step_outputs, self._states)
        best_ids = Variable(SearchOutput(search, "ids"), all_inputs, 1, Level.SEQUENCE)
        best_ids.dtype = np.dtype(np.int64)
        return best_ids, Variable(
            SearchOutput(search, "likelihoods"), all_inputs, 1, Level.SEQUENCE
        )


def _variable(given: Any, what: str) -> Variable:
    if not isinstance(given, Variable | np.ndarray):
        raise VariableTypeError(
            f"{what} must be a variable or an array, not {type(given).__name__}"
        )
    return as_variable(given)
