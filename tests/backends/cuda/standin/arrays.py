"""Device arrays. Like CuPy's, they do not turn into NumPy's or mix with them unasked."""

import operator
from typing import NamedTuple

import numpy as np

from tests.backends.cuda.standin.state import (
    TF32,
    Device,
    OutOfMemoryError,
    counts,
    current_device,
    current_stream,
    machine,
)

# Those of NumPy's names that are in use and that CuPy has, with the same arguments.
FUNCTIONS = """argmax concatenate einsum empty_like hstack ndim shape size stack
    sum vdot where zeros_like take_along_axis argsort argpartition repeat broadcast_to"""
METHODS = """all any argmax astype clip copy fill item max min ravel reshape sum swapaxes trace
    tolist transpose repeat mean take"""
VIEWS = ("ravel", "reshape", "swapaxes", "transpose", "astype", "ascontiguousarray")
TABLE_ROWS = (9,), (6,)  # the kernels' structs Piece and Trained, which hold no values
OPERATORS = "add sub mul truediv floordiv mod pow and or"


class Pointer(NamedTuple):
    ptr: int
    owner: np.ndarray

    def __add__(self, offset):
        return Pointer(self.ptr + offset, self.owner)


def unwrapped(value):
    if isinstance(value, ndarray):
        if value.device_number != current_device():
            raise ValueError("the array is not on the current device")
        return value.values
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(value)(map(unwrapped, value)) if type(value) in (list, tuple) else value


def wrapped(value):
    if not isinstance(value, np.ndarray | np.generic):
        return type(value)(map(wrapped, value)) if type(value) in (list, tuple) else value
    if value.nbytes > machine.largest_allocation and value.dtype != np.uint8:
        raise OutOfMemoryError(f"Out of memory allocating {value.nbytes:,} bytes")
    array = object.__new__(ndarray)
    array.values, array.device_number = np.asarray(value), current_device()
    return array


def lifted(function):
    def call(*arguments, **options):
        current_stream().refuse_in_capture("an operation of CuPy's")
        options = {name: unwrapped(value) for name, value in options.items()}
        with np.errstate(all="ignore"):
            result = function(*unwrapped(arguments), **options)
        is_view = function.__name__ in VIEWS and np.may_share_memory(result, arguments[0].values)
        counts["launches"] += not is_view and isinstance(result, np.ndarray | np.generic)
        return wrapped(result)

    return call


def _index(key):
    """CuPy copies an index from the host by itself."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    return key.values if isinstance(key, ndarray) else key


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype, memptr, strides):
        offset = memptr.ptr - memptr.owner.ctypes.data
        self.values = np.ndarray(shape, dtype, memptr.owner, offset, strides)
        self.device_number = current_device()

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "strides", "flags"):
            return getattr(self.values, name)
        if name in METHODS.split():
            method = lifted(getattr(np.ndarray, name))
            return lambda *arguments, **options: method(self, *arguments, **options)
        raise AttributeError(name)

    @property
    def T(self):
        return wrapped(self.values.T)

    @property
    def device(self):
        return Device(self.device_number)

    @property
    def data(self):
        return Pointer(self.values.ctypes.data, self.values)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return (self[n] for n in range(len(self)))

    def __getitem__(self, key):
        return wrapped(unwrapped(self)[_index(key)])

    def __setitem__(self, key, value):
        current_stream().refuse_in_capture("an assignment")
        current_stream().take_work()
        counts["launches"] += 1
        unwrapped(self)[_index(key)] = unwrapped(value)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return lifted(getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        if function.__name__ not in FUNCTIONS.split():
            return NotImplemented
        return lifted(function)(*arguments, **options)

    def _waited_for(self):
        counts["waits"] += 1
        return self.values

    def __bool__(self):
        return bool(self._waited_for())

    def __float__(self):
        return float(self._waited_for())

    def __int__(self):
        return int(self._waited_for())

    def get(self, stream=None, order="C", out=None, blocking=True):
        stream, values = stream or current_stream(), self.values.copy()
        stream.refuse_in_capture("a copy to the host")
        stream.check_order()
        counts["bytes to the host"] += values.nbytes
        out = np.empty_like(values) if out is None else out
        assert (out.shape, out.dtype) == (values.shape, values.dtype) and out.flags.c_contiguous
        out.reshape(-1).view(np.uint8)[:] = 255
        stream.landings.append(lambda: np.copyto(out, values))
        if blocking:
            stream.synchronize()
        return out

    def set(self, values, stream=None):
        (stream or current_stream()).refuse_in_capture("a copy from the host")
        assert (values.shape, values.dtype) == (self.shape, self.dtype) and self.flags.c_contiguous
        is_table = values.dtype == np.int64 and values.shape[1:] in TABLE_ROWS
        counts["bytes of addresses" if is_table else "bytes to the device"] += values.nbytes
        counts["uploads"] += 1
        if stream is None:
            self.values[...] = values
            return
        sent = values.tobytes()

        def check_source():
            assert values.tobytes() == sent, "pinned memory changed before its copy was waited for"

        stream.uploads.append(lambda: np.copyto(self.values, values))
        stream.landings.append(check_source)


def matmul(a, b):
    if machine.compute_type == TF32 and a.dtype == b.dtype == np.float32:
        a, b = ((each.view(np.int32) & -(1 << 13)).view(np.float32) for each in (a, b))
    return a @ b


ndarray.__matmul__ = lifted(matmul)
for _name in OPERATORS.split():
    for _form in ("", "r", "i"):
        _special = f"__{_form}{_name}__"
        setattr(ndarray, _special, lifted(getattr(np.ndarray, _special)))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", lifted(getattr(operator, _name)))


def empty(shape, dtype=float):
    """All bits are set, which is NaN, except in bytes: cuBLAS's workspace is large and unused."""
    values = np.empty(shape, dtype)
    if values.dtype != np.uint8 or values.size < 1 << 20:
        values.reshape(-1).view(np.uint8)[:] = 255
    return wrapped(values)


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        moved = values.device_number != current_device()
        return wrapped(values.values.astype(dtype or values.dtype, copy=moved))
    values = np.array(values, dtype)
    array = wrapped(np.empty(values.shape, values.dtype))
    array.set(values)
    return array
