"""One fixture for every back end that this machine can run."""

from functools import partial

import pytest

from nnetkit.backends.cpu.backend import CpuBackend, available_isas
from nnetkit.backends.reference import ReferenceBackend


@pytest.fixture(params=["reference", *available_isas(), "cuda"])
def make_backend(request):
    if request.param == "reference":
        return ReferenceBackend
    if request.param == "cuda":
        request.getfixturevalue("cupy")
        from nnetkit.backends.cuda.backend import CudaBackend

        return CudaBackend
    return partial(CpuBackend, isa=request.param)
