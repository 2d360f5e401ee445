import pytest

from tests.backends.cuda.standin import state
from tests.support.gpu import has_gpu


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
