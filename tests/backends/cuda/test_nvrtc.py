"""NVIDIA's compiler takes the kernels. It needs no device."""

import ctypes
import importlib.metadata
import re

import pytest

from nnetkit.backends.cuda.source import OPTIONS, kernel_source
from nnetkit.plan.primitives import Op
from tests.backends.cuda.standin.kernels import kernel_names


@pytest.fixture(scope="module")
def nvrtc():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs nvidia-cuda-nvrtc-cu12")
    (path,) = (each.locate() for each in files if each.name == "libnvrtc.so.12")
    return ctypes.CDLL(str(path))


def compiled(nvrtc, source, *options):
    """The status, the log and the machine code."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k", 0, None, None)
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    results = [nvrtc.nvrtcCompileProgram(program, len(options), words)]
    for part in ("ProgramLog", "CUBIN"):
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(program, text)
        results.append(text.raw)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return results


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_every_kernel_compiles_without_warnings_or_spills(nvrtc, architecture):
    source = kernel_source()
    options = *OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"
    status, log, code = compiled(nvrtc, source, *options)
    assert status == 0 and b"warning" not in log, log.decode()
    assert len(kernel_names(source)) == len(re.findall("^KERNEL", source, re.MULTILINE))
    assert all(f".text.{name}\0".encode() in code for name in kernel_names(source))
    assert set(re.findall(rb"(\d+) bytes (?:stack frame|spill)", log)) == {b"0"}, log.decode()


def test_the_kernels_number_the_functions_as_plans_do():
    listed = re.search(r"enum Op \{(.*?)\}", kernel_source(), re.DOTALL)[1]
    assert re.findall(r"\w+", listed) == [Op(number).name for number in range(len(Op))]
