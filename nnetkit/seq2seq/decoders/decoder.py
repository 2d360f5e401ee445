"""What both decoders share: a block, and a cell that is theirs until it ends."""

from __future__ import annotations

from nnetkit.seq2seq.decoders.block import Block
from nnetkit.seq2seq.decoders.cell import StateCell
from nnetkit.seq2seq.errors import SequenceError


class CellDecoder(Block):
    type: int  # 1 for training, 2 for beam search

    def __init__(self, state_cell: StateCell, name: str) -> None:
        if not isinstance(state_cell, StateCell):
            raise SequenceError(f"a decoder takes a StateCell, not {type(state_cell).__name__}")
        super().__init__(name)
        self._cell = state_cell
        state_cell.claim(self)

    @property
    def state_cell(self) -> StateCell:
        self.require_block("state_cell")
        return self._cell

    def _release(self) -> None:
        self._cell.release()
