"""An example: named matrices with their (n, t, x) rows. A minibatch is a merged example."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.indexes import Indexes
from nnetkit.train.egs.values import Values

if TYPE_CHECKING:
    from nnetkit.fst.acceptor import Acceptor

SHAPES_REMEMBERED = 128


class NnetIo(NamedTuple):
    """The values of an input node, or the targets of an output node."""

    name: str
    indexes: Indexes
    values: Values


class Supervision(NamedTuple):
    """The numerator of LF-MMI for one output. Rows are frames, with n varying fastest.

    End to end there is a graph for each sequence. Otherwise there is one, without cycles, that
    runs through the sequences one after another. A label is a pdf plus one. Graphs that have not
    been through nnet3-chain-normalize-egs also have epsilon arcs, whose label is 0.
    """

    name: str
    indexes: Indexes
    weight: float
    num_sequences: int
    num_frames: int
    num_pdfs: int
    end_to_end: bool
    graphs: tuple[Acceptor, ...]
    deriv_weights: FloatArray  # one for each row, or none
    alignment: tuple[int, ...] = ()


class Example(NamedTuple):
    """A chain example has `supervisions`, and only inputs in `ios`."""

    ios: tuple[NnetIo, ...]
    supervisions: tuple[Supervision, ...] = ()

    @property
    def parts(self) -> tuple[NnetIo | Supervision, ...]:
        return (*self.ios, *self.supervisions)

    @property
    def num_sequences(self) -> int:
        return _count_sequences(self.ios[0].indexes.tobytes())


def timed_io(name: str, first_time: int, values: Values, step: int = 1) -> NnetIo:
    """One sequence whose rows are `step` apart in time."""
    return NnetIo(name, _timed_indexes(first_time, values.shape[0], step), values)


# Examples come in a few shapes, so what follows from their indexes is worked out once for each.


@lru_cache(SHAPES_REMEMBERED)
def _count_sequences(packed_indexes: bytes) -> int:
    return int(ix.n_of(np.frombuffer(packed_indexes, np.int64)).max()) + 1


@lru_cache(SHAPES_REMEMBERED)
def _timed_indexes(first_time: int, count: int, step: int) -> Indexes:
    indexes = ix.grid(first_time + step * np.arange(count))
    indexes.flags.writeable = False
    return indexes
