import math

import pytest

from nnetkit.asr import turns


@pytest.mark.parametrize(("small", "takes_turn"), [(math.inf, True), (0, False)])
def test_only_a_step_of_small_pieces_keeps_other_threads_waiting(monkeypatch, small, takes_turn):
    monkeypatch.setattr(turns, "_SMALL_PIECE_S", small)
    shared = turns.Turns()

    def step(number):
        return 1 // number, shared._lock.locked()

    assert shared.map(step, [1, 2]) == [(1, False), (0, False)]
    assert shared.map(step, [1]) == [(1, takes_turn)]
    with pytest.raises(ZeroDivisionError):
        shared.map(step, [0])
    assert not shared._lock.locked()
