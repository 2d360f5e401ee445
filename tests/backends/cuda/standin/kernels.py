"""Compiles kernels with the host's compiler, and checks each launch as a device would."""

import ctypes
import math
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.backends.cuda.standin.arrays import ndarray, unwrapped
from tests.backends.cuda.standin.state import counts, current_stream

HERE = Path(__file__).parent
COMPILER = "g++"


def kernel_names(code):
    return re.findall(r"^KERNEL (?:__launch_bounds__\(\d+\)\s+)?(\w+)\(", code, re.MULTILINE)


def build(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        command = [COMPILER, "-O1", "-shared", "-fPIC", *flags, "-", "-o", f"{folder}/built.so"]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(f"{folder}/built.so")


@cache
def _library(code):
    exports = "".join(f"EXPORT({name})\n" for name in kernel_names(code))
    flags = ["-std=c++17", "-fcf-protection=none", "-Wl,-Bsymbolic", "-x", "c++"]
    return build((HERE / "device.h").read_text() + code + exports, *flags)


class RawModule:
    def __init__(self, *, code, options):
        self._code = code

    def get_function(self, name):
        return _Kernel(name, self._code)


class _Kernel:
    def __init__(self, name, code):
        self._name, self._entry = name, getattr(_library(code), f"host_{name}")
        signature = ctypes.create_string_buffer(1000)
        self._entry(None, None, signature)
        self._signature = signature.value.decode().split()
        bound = re.search(rf"__launch_bounds__\((\d+)\)\s+{name}\(", code)
        self._most_threads = int(bound[1]) if bound else 256  # more may lack the registers

    def __call__(self, grid, block, arguments):
        assert type(grid) is type(block) is tuple
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        assert min(grid + block) > 0 and max(grid[1:]) < 65536, (grid, block)
        assert math.prod(block) <= self._most_threads
        values = [
            np.uint64(unwrapped(each).ctypes.data) if isinstance(each, ndarray) else each
            for each in arguments
        ]
        given = [f"{each.dtype.kind}{each.nbytes}" for each in values]
        assert given == self._signature and all(each.size == 1 for each in values), self._name
        sizes = (ctypes.c_uint * 6)(*grid, *block)
        packed = (ctypes.c_char_p * len(values))(*(each.tobytes() for each in values))
        counts[f"kernel {self._name}"] += 1
        counts["launches"] += current_stream().captured is None
        current_stream().submit(lambda: self._entry(sizes, packed, None))
