"""Orders the GPUs by how free they are, so that parallel jobs spread over them."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Iterator, Sequence

_MOST_JOBS = 64  # that are counted on one device

_seats: dict[tuple[str, int], int] = {}  # the files that this process has locked


def free_shares(bus_ids: Sequence[str]) -> list[float]:
    """Of each device's memory, or all 1 if that is not known for all.

    The driver's NVML is asked, since asking CUDA would leave a context on every device.
    """
    unknown = [1.0] * len(bus_ids)
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return unknown
    if nvml.nvmlInit_v2():
        return unknown
    try:
        shares, handle, memory = [], ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()
        for bus_id in bus_ids:
            failed = nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id.encode(), ctypes.byref(handle))
            if failed or nvml.nvmlDeviceGetMemoryInfo(handle, memory):
                return unknown
            total, free, _ = memory
            shares.append(free / max(total, 1))
        return shares
    finally:
        nvml.nvmlShutdown()


def _take(seat: tuple[str, int]) -> bool:
    """False if another process has it. The lock goes when this one ends, however it ends."""
    import fcntl

    if seat in _seats:
        return True
    try:
        name = f"nnetkit-{os.getuid()}-gpu-{seat[0]}-{seat[1]}.lock"
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        _seats[seat] = os.open(os.path.join(tempfile.gettempdir(), name), flags, 0o600)
        fcntl.flock(_seats[seat], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _leave(seat)
        return False
    except OSError:
        pass  # without locks, free memory alone decides
    return True


def _leave(seat: tuple[str, int]) -> None:
    if seat in _seats:
        os.close(_seats.pop(seat))


def best_first(bus_ids: Sequence[str]) -> Iterator[int]:
    """Device numbers by free memory for each job. Asking for the next gives up the last.

    Jobs that start together see the same free memory, so each also takes a seat at its device.
    """
    shares, left = free_shares(bus_ids), list(range(len(bus_ids)))
    places = [(number, jobs) for jobs in range(1, _MOST_JOBS + 1) for number in left]

    def rank(place: tuple[int, int]) -> tuple[bool, float]:
        number, jobs = place
        return (bus_ids[number], jobs) not in _seats, -shares[number] / jobs

    for number, jobs in sorted(places, key=rank):
        if number in left and _take((bus_ids[number], jobs)):
            yield number
            _leave((bus_ids[number], jobs))
            left.remove(number)
    yield from left
