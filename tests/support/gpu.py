"""The CuPy that tests use: the real one where there is a GPU, and otherwise the stand-in."""

import os
import shutil
import sys
from functools import cache

import pytest

from nnetkit.backends.cuda.device import NoGpu, existing_device
from tests.backends.cuda.standin import kernels, modules


@cache
def has_gpu():
    try:
        existing_device(None)
    except NoGpu:
        if os.environ.get("NNETKIT_TEST_GPU"):
            raise
        return False
    return True


def use_cupy(monkeypatch):
    """The stand-in is CuPy for this test only."""
    if not has_gpu():
        if not (sys.platform == "linux" and shutil.which(kernels.COMPILER)):
            pytest.skip("needs a GPU, or Linux and g++")
        monkeypatch.setitem(sys.modules, "cupy", modules.cupy)
        monkeypatch.setitem(sys.modules, "cupyx", modules.cupyx)
    return sys.modules["cupy"]
