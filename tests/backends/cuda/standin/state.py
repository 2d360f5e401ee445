"""The pretended devices, their streams, and counts of what was done on them."""

import threading
import time
from collections import Counter
from itertools import count
from types import SimpleNamespace

FULL_FLOAT, TF32 = 1, 7  # CuPy's compute types; CUPY_TF32=1 makes it start with the second

machine = SimpleNamespace(
    devices=1,
    busy=set(),
    contexts=frozenset(),  # the devices on which this process has one
    capability="80",
    largest_allocation=1 << 40,
    captures_fail=False,
    compute_type=FULL_FLOAT,
)
counts = Counter()
lock = threading.RLock()  # the kernels' fibers serve one launch at a time

_local, _work_numbers = threading.local(), count(1)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status
        names = {2: "MemoryAllocation", 46: "DevicesUnavailable", 100: "NoDevice"}
        super().__init__(f"cudaError{names.get(status, status)}")


class CUDADriverError(RuntimeError):
    pass


class CUBLASError(RuntimeError):
    def __init__(self, status):
        self.status = status
        super().__init__(f"CUBLAS_STATUS {status}")


class OutOfMemoryError(MemoryError):
    pass


def device_count():
    if not machine.devices:
        raise CUDARuntimeError(100)
    return machine.devices


def current_device():
    return getattr(_local, "device", 0)


def current_context():
    """Not 0 once the thread has used a device."""
    return int(hasattr(_local, "device"))


def set_device(number):
    """As from CUDA 12 on, it makes a context there."""
    if number >= device_count() or number in machine.busy:
        raise CUDARuntimeError(46 if number in machine.busy else 101)
    _local.device = number
    machine.contexts |= {number}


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
        self.work = self.stream.work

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
    """Work is done at once, but must be ordered after what its thread gave another stream.

    A copy from pinned memory lands only when something waits for it, and one to the host only
    when the host does.
    """

    by_pointer = {}
    _pointers = count()

    def __init__(self, *, non_blocking=False):
        self.ptr, self._non_blocking = next(self._pointers), non_blocking
        self.captured, self.uploads, self.landings = None, [], []
        self.work = self._work_done = 0
        self._waited_for = Counter()  # how much of each other stream's work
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
        self.take_work()
        with lock:
            call()

    def take_work(self):
        self.check_order()
        self.work = next(_work_numbers)
        _local.last_work = self, self.work

    def check_order(self):
        other, work = getattr(_local, "last_work", (self, 0))
        ordered = other is self or work <= max(self._waited_for[other], other._work_done)
        assert ordered, "this would race with work on another stream"

    def refuse_in_capture(self, what):
        assert self.captured is None, f"{what} during a capture"

    def begin_capture(self):
        assert self._non_blocking, "a capture on this stream would break the default stream"
        self.captured = []

    def end_capture(self):
        calls, self.captured = self.captured, None
        if machine.captures_fail:
            raise CUDARuntimeError(901)
        counts["graphs"] += 1
        return Graph(calls)

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        assert event.stream is not self
        self._waited_for[event.stream] = event.work
        event.stream.land_uploads()

    def land_uploads(self):
        while self.uploads:
            self.uploads.pop(0)()

    def synchronize(self):
        self.refuse_in_capture("a wait")
        counts["waits"] += 1
        self._work_done = self.work
        self.land_uploads()
        while self.landings:
            self.landings.pop(0)()


_default_stream = Stream()


def current_stream():
    return (getattr(_local, "streams", None) or [_default_stream])[-1]
