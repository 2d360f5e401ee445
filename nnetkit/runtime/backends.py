"""Chooses a back end by name, and feeds and runs the sections of a loaded plan."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnetkit.backends.interface import Backend, Executable, TensorSource
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.nnet.network import Nnet, NodeKind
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
    precision: str = option(
        "fp32", "The number format of matrix products", choices=("fp32", "bf16", "int8")
    )
    num_threads: int = option(1, "Threads that compute; the output is the same for any number")


def chosen_backend(nnet: Nnet, options: DeviceOptions) -> Backend:
    if not 1 <= options.num_threads <= MAX_THREADS:
        raise UsageError(f"--num-threads={options.num_threads} must be from 1 to {MAX_THREADS}")
    if options.use_gpu in ("yes", "wait"):
        raise NnetkitError(f"--use-gpu={options.use_gpu}: nnetkit has no GPU back end")
    if options.use_gpu == "optional":
        log.info("There is no GPU back end, so the CPU is used")
    return make_backend(nnet, options.backend, options.precision)


def sensitive_components(nnet: Nnet) -> frozenset[str]:
    """Those that see the inputs before a trained product has mixed them, or pooled statistics.

    The columns there differ widely in size, which one scale for a whole row cannot serve.
    """
    readers: dict[int, list[int]] = {}
    for node in range(len(nnet.nodes)):
        for source in nnet.sources_of(node):
            readers.setdefault(source, []).append(node)
    kinds = [node.kind for node in nnet.nodes]
    pending = [
        node
        for node, kind in enumerate(kinds)
        if kind is NodeKind.INPUT
        or (kind is NodeKind.COMPONENT and "Pooling" in nnet.component_at(node).type_name)
    ]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if (
            kinds[node] is NodeKind.COMPONENT
            and "weights" in nnet.component_at(node).parameter_names
        ):
            continue
        pending += set(readers.get(node, ())) - seen
        seen.update(readers.get(node, ()))
    used = (nnet.nodes[node].component for node in seen if kinds[node] is NodeKind.COMPONENT)
    return frozenset(nnet.component_names[component] for component in used)


def make_backend(nnet: Nnet, name: str = "cpu", precision: str = "fp32") -> Backend:
    components = dict(zip(nnet.component_names, nnet.components))

    def tensor_of(owner: str, tensor: str) -> FloatArray:
        return components[owner].tensor(tensor)

    in_float = frozenset() if precision == "fp32" else sensitive_components(nnet)
    return backend_over(tensor_of, name, precision, in_float)


def backend_over(
    tensor_of: TensorSource, name: str, precision: str, in_float: frozenset[str] = frozenset()
) -> Backend:
    if name == "cpu":
        from nnetkit.backends.cpu.backend import CpuBackend

        return CpuBackend(tensor_of, precision=precision, keep_float=in_float)
    if precision != "fp32":
        raise UsageError(f"the precision {precision} needs the cpu back end")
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
