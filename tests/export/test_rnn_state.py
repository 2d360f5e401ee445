import copy
import pickle

import pytest

from nnetkit import NnetkitError

pytest.importorskip("google.protobuf", reason="needs the extra 'export'")
from nnetkit.export import RnnState
from nnetkit.export.rnn_state import consumed

FULL = RnnState(state_array="h", back_edge_source_array="o", size=300, num_dims=2, discardable=True)
WIRE = bytes.fromhex("0a0168 12016f 18ac02 2002 2801")


def test_the_wire_format_is_tocos():
    assert (FULL.encode(), FULL.encoded_len()) == (WIRE, len(WIRE))
    assert RnnState.decode(WIRE) == FULL
    assert RnnState(size=-1).encode() == b"\x18" + b"\xff" * 9 + b"\x01"


def test_unset_fields_have_defaults_and_are_not_written():
    state = RnnState()
    assert (state.state_array, state.size, state.discardable, state.encode()) == ("", 0, False, b"")
    state.size = 0
    assert (state.encode(), repr(state)) == (b"\x18\x00", "RnnState(size=0)")
    assert state != RnnState()
    state.size = None
    assert state == RnnState()


def test_merging_takes_only_the_fields_that_are_set():
    state = RnnState(state_array="a", size=1)
    state.merge(RnnState(size=5).encode())
    state.merge(RnnState(num_dims=3))
    assert state == RnnState(state_array="a", size=5, num_dims=3)


def test_length_delimited_records_follow_each_other():
    long, state = RnnState(state_array="x" * 200), RnnState()
    data = long.encode_length_delimited() + FULL.encode_length_delimited()
    assert data.startswith(b"\xcb\x01")
    taken = state.merge_length_delimited(data)
    assert (state, RnnState.decode_length_delimited(data[taken:])) == (long, FULL)


def test_copies_are_independent():
    for twin in (
        FULL.copy(),
        copy.copy(FULL),
        copy.deepcopy(FULL),
        pickle.loads(pickle.dumps(FULL)),
    ):
        assert twin == FULL
        twin.clear()
        assert (twin, FULL.size) == (RnnState(), 300)


@pytest.mark.parametrize("data", [WIRE[:-1], WIRE[:2], b"\x0a\x01\xff"])
def test_damaged_bytes_raise(data):
    with pytest.raises(NnetkitError):
        RnnState.decode(data)
    with pytest.raises(NnetkitError):
        RnnState.decode_length_delimited(bytes([len(data) + 1]) + data)


def test_only_a_discardable_state_may_go_unread():
    needed = RnnState(state_array="c")
    assert consumed([FULL, needed], {"c"}) == [needed]
    with pytest.raises(NnetkitError, match="nothing reads 'c'"):
        consumed([FULL, needed], {"h"})


def test_a_looped_program_lists_its_back_edges(tool, model_file):
    tool("nnet-compile", "--looped", "--num-frames=4", model_file("late-recurrence"), "program")
    lines = tool("nnet-show", "--format=states", "program").stdout.splitlines()
    states = [eval(line) for line in lines]
    assert sum(state.size for state in states) == 9 * 16  # nine frames of cell and output
    assert len(states) == tool("nnet-show", "program").stdout.count("swap")
