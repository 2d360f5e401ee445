"""Finds CuPy and a GPU, and words what goes wrong with them."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnetkit.backends.cuda.full_float import full_float_products
from nnetkit.backends.cuda.ranking import best_first
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError

_INSTALL = "install it with pip install 'nnetkit[gpu]', or for CUDA 13 'cupy-cuda13x[ctk]'"
_RETRY_S = 5.0

# Codes of the CUDA runtime. The driver has the same one for memory.
_NO_MEMORY, _BUSY = 2, 46
_CUBLAS_NOT_STARTED, _CUBLAS_NO_MEMORY = 1, 3


class NoGpu(NnetkitError):
    """CuPy, or a device that it can use, is missing."""


class CublasError(RuntimeError):
    """From our own calls. CuPy's raise its CUBLASError, which has the same `status`."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} gave the status {status}")
        self.status = status


def _gist(error: BaseException) -> str:
    lines = [line.strip() for line in str(error.__cause__ or error).splitlines()]
    return next((line for line in lines if line.strip("=")), type(error).__name__)


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise NoGpu(f"CuPy is not installed; {_INSTALL}") from None
        raise NoGpu(f"CuPy cannot be loaded ({_gist(error)}); {_INSTALL}") from None
    if int(cupy.__version__.split(".")[0]) < 14:
        raise NoGpu(f"CuPy is at version {cupy.__version__}, and 14 is needed; {_INSTALL}")
    return cupy


def _count_devices(cupy: Any) -> int:
    try:
        count, reason = int(cupy.cuda.runtime.getDeviceCount()), "CUDA lists none"
    except RuntimeError as error:
        count, reason = 0, _gist(error)
    if not count:
        raise NoGpu(
            f"CuPy is installed, but there is no CUDA device ({reason}); "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return count


def claim_device(wait: bool = False) -> int:
    """Make current the freest device that takes this process.

    In compute-exclusive mode a device takes one process, and `wait` waits for one to be free.
    """
    cupy = import_cupy()
    runtime, count, announced = cupy.cuda.runtime, _count_devices(cupy), False
    try:
        bus_ids = [runtime.deviceGetPCIBusId(n) for n in range(count)] if count > 1 else []
    except runtime.CUDARuntimeError:
        bus_ids = []
    while True:
        errors = []
        for number in best_first(bus_ids) if bus_ids else range(count):
            try:
                runtime.setDevice(number)
                runtime.memGetInfo()  # which needs a context
                return number
            except runtime.CUDARuntimeError as error:
                errors.append(error)
        if not any(error.status in (_BUSY, _NO_MEMORY) for error in errors):
            raise NoGpu(f"no CUDA device can be used ({_gist(errors[-1])})")
        if not wait:
            raise NoGpu(f"no CUDA device is free ({_gist(errors[-1])}); --use-gpu=wait waits")
        if not announced:
            log.info(f"No CUDA device is free; trying again every {_RETRY_S:g} seconds")
        announced = True
        time.sleep(_RETRY_S)


def existing_device(number: int | None) -> int:
    """The device of that number, or else the current one."""
    cupy = import_cupy()
    count = _count_devices(cupy)
    if number is not None and number >= count:
        raise NoGpu(f"there is no CUDA device {number}; the last is {count - 1}")
    return int(cupy.cuda.runtime.getDevice()) if number is None else number


def _is_cublas_error(error: BaseException) -> bool:
    """By name, since importing CuPy's class would load the library."""
    return isinstance(error, CublasError) or type(error).__name__ == "CUBLASError"


def is_device_error(error: BaseException) -> bool:
    cuda = sys.modules["cupy"].cuda
    kinds = cuda.memory.OutOfMemoryError, cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError
    return isinstance(error, kinds) or _is_cublas_error(error)


def _in_words(error: Any, remedy: str) -> str:
    no_memory = _CUBLAS_NO_MEMORY if _is_cublas_error(error) else _NO_MEMORY
    if isinstance(error, MemoryError) or error.status == no_memory:
        return f"the GPU is out of memory ({_gist(error)}); {remedy}"
    if _is_cublas_error(error) and error.status == _CUBLAS_NOT_STARTED:
        return f"cuBLAS cannot start ({_gist(error)}); the GPU may be full, or its driver too old"
    return f"the GPU failed: {_gist(error)}"


@contextmanager
def _current_device(cupy: Any, number: int) -> Iterator[None]:
    """Afterwards the thread is back on its device, if it was using one.

    A thread that has used none counts as being on GPU 0. Going back there would make a context,
    which takes memory, or fails if another process holds that GPU. So such a thread stays.
    """
    if cupy.cuda.driver.ctxGetCurrent():
        with cupy.cuda.Device(number):
            yield
    else:
        cupy.cuda.runtime.setDevice(number)
        yield


@contextmanager
def working_on(number: int, remedy: str) -> Iterator[None]:
    """Make a device current, and turn its failures into errors. `remedy` saves memory."""
    cupy = sys.modules["cupy"]
    try:
        with _current_device(cupy, number), full_float_products(cupy):
            yield
    except (MemoryError, RuntimeError) as error:
        if not is_device_error(error):
            raise
        raise NnetkitError(_in_words(error, remedy)) from None
