"""Chooses a back end by name, and feeds and runs the sections of a loaded plan."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnetkit.backends.interface import Backend, Executable
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Section

BACKENDS = ("cpu", "reference", "reference64")
MAX_THREADS = 1024


@dataclass
class DeviceOptions:
    use_gpu: str = option(
        "no",
        "There is no GPU back end: yes and wait fail, and optional uses the CPU",
        choices=("no", "yes", "optional", "wait"),
    )
    backend: str = option("cpu", "The tuned executor, or plain NumPy", choices=BACKENDS)
    num_threads: int = option(1, "Threads that compute; the output is the same for any number")


def chosen_backend(nnet: Nnet, options: DeviceOptions) -> Backend:
    if not 1 <= options.num_threads <= MAX_THREADS:
        raise UsageError(f"--num-threads={options.num_threads} must be from 1 to {MAX_THREADS}")
    if options.use_gpu in ("yes", "wait"):
        raise NnetkitError(f"--use-gpu={options.use_gpu}: nnetkit has no GPU back end")
    if options.use_gpu == "optional":
        log.info("There is no GPU back end, so the CPU is used")
    return make_backend(nnet, options.backend)


def make_backend(nnet: Nnet, name: str = "cpu") -> Backend:
    components = dict(zip(nnet.component_names, nnet.components))

    def tensor_of(owner: str, tensor: str) -> FloatArray:
        return components[owner].tensor(tensor)

    if name == "cpu":
        from nnetkit.backends.cpu.backend import CpuBackend

        return CpuBackend(tensor_of)
    if name not in BACKENDS:
        raise NnetkitError(f"there is no back end {quoted(name)}; choose from {BACKENDS}")
    from nnetkit.backends.reference import ReferenceBackend

    return ReferenceBackend(tensor_of, np.float64 if name == "reference64" else np.float32)


def draw_noise(executable: Executable, section: Section, seed: int) -> None:
    """Each draw has its own generator, so that optimizing cannot change which values it gets."""
    for view, key, sample in section.noise:
        generator = np.random.default_rng([seed, zlib.crc32(key.encode())])
        executable.array(view)[...] = sample(generator)


def feed(executable: Executable, section: Section, inputs: Mapping[str, FloatArray]) -> None:
    for name, view in section.inputs.items():
        if name not in inputs:
            raise NnetkitError(f"the computation needs a matrix for node {quoted(name)}")
        if np.shape(inputs[name]) != (view.rows, view.cols):
            raise NnetkitError(
                f"the matrix for node {quoted(name)} has the shape {np.shape(inputs[name])}, "
                f"but the computation takes {view.rows} x {view.cols}"
            )
        executable.array(view)[...] = inputs[name]
