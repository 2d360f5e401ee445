"""The pretended devices, their streams, and counts of what was done on them."""

import threading
import time
from collections import Counter
from itertools import count
from types import SimpleNamespace

machine = SimpleNamespace(devices=1, busy=set(), capability="80", largest_allocation=1 << 40)
counts = Counter()
lock = threading.RLock()  # the kernels' fibers serve one launch at a time

_local = threading.local()


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status
        names = {2: "MemoryAllocation", 46: "DevicesUnavailable", 100: "NoDevice"}
        super().__init__(f"cudaError{names.get(status, status)}")


class CUDADriverError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


def device_count():
    if not machine.devices:
        raise CUDARuntimeError(100)
    return machine.devices


def current_device():
    return getattr(_local, "device", 0)


def set_device(number):
    if number >= device_count() or number in machine.busy:
        raise CUDARuntimeError(46 if number in machine.busy else 101)
    _local.device = number


class Device:
    def __init__(self, number):
        self.id, self.compute_capability = number, machine.capability

    def __enter__(self):
        self._before = current_device()
        set_device(self.id)
        return self

    def __exit__(self, *error):
        set_device(self._before)


class Event:
    def record(self, stream=None):
        self.stream, self.time = stream or current_stream(), time.perf_counter()
        self.stream.refuse_in_capture("an event")

    def synchronize(self):
        self.stream.synchronize()


class Graph:
    def __init__(self, calls):
        self._calls = calls

    def launch(self):
        counts["graph launches"] += 1
        for call in self._calls:
            current_stream().submit(call)


class Stream:
    """Work is done at once, but a copy to the host lands only when the host waits for it."""

    by_pointer = {}
    _pointers = count()

    def __init__(self, *, non_blocking=False):
        self.ptr, self._non_blocking = next(self._pointers), non_blocking
        self.captured, self.landings = None, []
        self.by_pointer[self.ptr] = self

    def __enter__(self):
        vars(_local).setdefault("streams", []).append(self)
        return self

    def __exit__(self, *error):
        _local.streams.pop()

    def submit(self, call):
        if self.captured is not None:
            return self.captured.append(call)
        current_stream().refuse_in_capture("work on another stream")
        with lock:
            call()

    def refuse_in_capture(self, what):
        if self.captured is not None:
            raise RuntimeError(f"{what} during a capture")

    def begin_capture(self):
        if not self._non_blocking:
            raise RuntimeError("a capture on this stream would break the default stream")
        self.captured = []

    def end_capture(self):
        calls, self.captured = self.captured, None
        counts["graphs"] += 1
        return Graph(calls)

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        assert event.stream is not self

    def synchronize(self):
        self.refuse_in_capture("a wait")
        while self.landings:
            self.landings.pop(0)()


_default_stream = Stream()


def current_stream():
    return (getattr(_local, "streams", None) or [_default_stream])[-1]
