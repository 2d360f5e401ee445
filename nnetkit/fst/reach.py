"""What an `olabel_lookahead` FST stores after its arcs: the words that each state can reach."""

from __future__ import annotations

import struct
from itertools import pairwise

import numpy as np

from nnetkit.base.mapping import release_pages
from nnetkit.fst import _scan
from nnetkit.fst.fst import ReachSets
from nnetkit.fst.records import RecordLayout, read_records
from nnetkit.io.tokens import Reader, Writer

_WHAT = "the FST's lookahead data"
_SET = RecordLayout(head=8, counter=8, item=8, tail=4)  # intervals, then the count of their labels
# There is an add-on, it has no part for input labels, it has one for output labels, and that one
# is not about input labels.
_FLAGS = b"\1\0\1\0"
_STATES_AT_ONCE = 1 << 16


def read_reach_sets(reader: Reader, num_states: int) -> ReachSets:
    if reader.take(len(_FLAGS), _WHAT) != _FLAGS:
        raise reader.error(f"{_WHAT} is missing or damaged")
    if reader.take(1, _WHAT) != b"\0":  # the words' old numbers follow, which nothing needs
        reader.array(np.int64, struct.unpack("<q", reader.take(8, _WHAT))[0], _WHAT)
    final_label, count = struct.unpack("<iq", reader.take(12, _WHAT))
    if final_label < 0:
        raise reader.error(f"{_WHAT} is damaged: a label is negative")
    if count != num_states:
        raise reader.error(f"{_WHAT} is for {count} states, and the FST has {num_states}")
    sets = read_records(reader, count, _SET, _WHAT)
    set_of_state, firsts = _scan.number_distinct(sets.data, sets.bounds)

    first_bytes = sets.bounds[firsts] + _SET.head
    sizes = (sets.bounds[firsts + 1] - _SET.tail - first_bytes) // _SET.item
    set_starts = np.append(0, sizes.cumsum())
    rank_in_set = np.arange(set_starts[-1]) - set_starts[:-1].repeat(sizes)
    positions = first_bytes.repeat(sizes) + rank_in_set * _SET.item
    intervals = sets.values_at(positions[:, None] + [0, 4], "<i4")
    release_pages(sets.data)

    begins, ends = intervals.T
    overlaps = (begins[1:] < ends[:-1]) & (rank_in_set[1:] > 0)
    if (begins < 0).any() or (begins > ends).any() or overlaps.any():
        raise reader.error(f"{_WHAT} is damaged: its intervals are out of order")
    return ReachSets(set_of_state, set_starts, intervals, final_label)


def write_reach_sets(writer: Writer, reach: ReachSets) -> None:
    """The file has each state's set in full, and none of the words' old numbers."""
    writer.bytes(_FLAGS + struct.pack("<?iq", False, reach.final_label, len(reach.set_of_state)))
    labels_before = np.append(0, np.diff(reach.intervals).cumsum())
    records = [
        struct.pack("<q", end - start)
        + reach.intervals[start:end].tobytes()
        + struct.pack("<i", labels_before[end] - labels_before[start])
        for start, end in pairwise(reach.set_starts.tolist())
    ]
    for first in range(0, len(reach.set_of_state), _STATES_AT_ONCE):
        sets = reach.set_of_state[first : first + _STATES_AT_ONCE].tolist()
        writer.bytes(b"".join([records[number] for number in sets]))
