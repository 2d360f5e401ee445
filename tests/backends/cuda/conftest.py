import os

import pytest

from nnetkit.backends.cuda import ranking
from tests.backends.cuda.standin import state
from tests.support.gpu import has_gpu


@pytest.fixture
def seats(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(ranking, "_seats", {})
    yield
    for each in ranking._seats.values():
        os.close(each)


@pytest.fixture
def machine(cupy, monkeypatch):
    """The stand-in's devices, to change at will, and `counts` of what they have done."""
    if has_gpu():
        pytest.skip("needs the stand-in for CuPy")
    for name, value in vars(state.machine).items():
        monkeypatch.setattr(state.machine, name, value)
    monkeypatch.setattr(state.machine, "counts", state.counts, raising=False)
    state.counts.clear()
    yield state.machine
    state.machine.devices, state.machine.busy = 1, set()
    state.set_device(0)
