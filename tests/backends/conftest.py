"""One fixture for every back end that this machine can run."""

from functools import partial

import pytest

from nnetkit.backends.cpu.backend import CpuBackend, available_isas
from nnetkit.backends.reference import ReferenceBackend


@pytest.fixture(params=["reference", *available_isas()])
def make_backend(request):
    if request.param == "reference":
        return ReferenceBackend
    return partial(CpuBackend, isa=request.param)
