"""Chooses a back end by name, and feeds and runs the sections of a loaded plan."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnetkit.backends.interface import GPU_BATCH_FRAMES, Backend, Executable, TensorSource
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import put
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.base.threads import check_num_threads
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.plan.plan import Section

BACKENDS = ("cpu", "reference", "reference64")
MAX_GPU_BATCH_FRAMES = 1 << 20

_GPU_PRECISIONS = ("tf32", "fp16")
_FEWER_AT_A_TIME = "use fewer frames or sequences at a time"


@dataclass
class GpuOptions:
    use_gpu: str = option(
        "no",
        "yes fails without a free GPU, optional then uses the CPU, and wait waits for one",
        choices=("no", "yes", "optional", "wait"),
    )
    _chosen = ""

    def backend_name(self) -> str:
        """cpu, or a GPU that has been claimed and tried. The choice is made and logged once."""
        self._chosen = self._chosen or ("cpu" if self.use_gpu == "no" else self._choose())
        return self._chosen

    def _choose(self) -> str:
        from nnetkit.backends.cuda.device import NoGpu, claim_device

        try:
            number = claim_device(wait=self.use_gpu == "wait")
            backend_over(lambda *_: np.zeros(0), f"cuda:{number}", "fp32")
        except NoGpu as error:
            if self.use_gpu != "optional":
                raise NnetkitError(f"--use-gpu={self.use_gpu}: {error}") from None
            log.info(f"The CPU is used, since {error}")
            return "cpu"
        log.info(f"Using GPU {number}")
        return f"cuda:{number}"

    def usable(self, precision: str) -> str:
        """Where `optional` has fallen back, so does a precision that only a GPU has."""
        fell_back = self.use_gpu == "optional" and self.backend_name() == "cpu"
        return "fp32" if fell_back and precision in _GPU_PRECISIONS else precision


@dataclass
class DeviceOptions(GpuOptions):
    backend: str = option("cpu", "On the CPU: the tuned executor, or NumPy", choices=BACKENDS)
    precision: str = option(
        "fp32",
        "The number format of matrix products; int8 is for the CPU, tf32 and fp16 for a GPU",
        choices=("fp32", "tf32", "fp16", "bf16", "int8"),
    )
    num_threads: int = option(1, "CPU threads that compute; the output is the same for any number")
    gpu_batch_frames: int = option(
        GPU_BATCH_FRAMES, "Input frames that a GPU takes at once; four times this for a recurrence"
    )


def chosen_backend(nnet: Nnet, options: DeviceOptions) -> Backend:
    check_num_threads(options.num_threads)
    frames = options.gpu_batch_frames
    if not 1 <= frames <= MAX_GPU_BATCH_FRAMES:
        raise UsageError(f"--gpu-batch-frames={frames} must be from 1 to {MAX_GPU_BATCH_FRAMES}")
    if options.use_gpu != "no" and options.backend != "cpu":
        raise UsageError(f"--backend={options.backend} runs on the CPU; leave out --use-gpu")
    remedy = f"lower --gpu-batch-frames, which is {frames}, or else the length of a chunk"
    name = options.backend if options.use_gpu == "no" else options.backend_name()
    return make_backend(nnet, name, options.usable(options.precision), frames, remedy)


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


def make_backend(
    nnet: Nnet,
    name: str = "cpu",
    precision: str = "fp32",
    batch_frames: int = GPU_BATCH_FRAMES,
    remedy: str = _FEWER_AT_A_TIME,
) -> Backend:
    components = dict(zip(nnet.component_names, nnet.components))

    def tensor_of(owner: str, tensor: str) -> FloatArray:
        return components[owner].tensor(tensor)

    in_float = frozenset() if precision == "fp32" else sensitive_components(nnet)
    return backend_over(tensor_of, name, precision, in_float, batch_frames, remedy)


def backend_over(
    tensor_of: TensorSource,
    name: str,
    precision: str,
    in_float: frozenset[str] = frozenset(),
    batch_frames: int = GPU_BATCH_FRAMES,
    remedy: str = _FEWER_AT_A_TIME,
) -> Backend:
    """A GPU's name is `cuda`, or `cuda:1`. The last two arguments are for a GPU only."""
    if gpu := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name):
        from nnetkit.backends.cuda.device import existing_device

        number = existing_device(int(gpu[1]) if gpu[1] else None)
        from nnetkit.backends.cuda.backend import CudaBackend

        return CudaBackend(tensor_of, number, precision, in_float, batch_frames, remedy)
    if precision in _GPU_PRECISIONS:
        raise UsageError(f"the precision {precision} needs a GPU")
    if name == "cpu":
        from nnetkit.backends.cpu.backend import CpuBackend

        return CpuBackend(tensor_of, precision=precision, keep_float=in_float)
    if precision != "fp32":
        raise UsageError(f"the precision {precision} needs the cpu back end")
    if name not in BACKENDS:
        raise NnetkitError(
            f"there is no back end {quoted(name)}; choose from {(*BACKENDS, 'cuda')}"
        )
    from nnetkit.backends.reference import ReferenceBackend

    return ReferenceBackend(tensor_of, np.float64 if name == "reference64" else np.float32)


def draw_noise(executable: Executable, section: Section, seed: int) -> None:
    """Each draw has its own generator, so that optimizing cannot change which values it gets."""
    for view, key, sample in section.noise:
        generator = np.random.default_rng([seed, zlib.crc32(key.encode())])
        put(executable.array(view), sample(generator))


def feed(executable: Executable, section: Section, inputs: Mapping[str, FloatArray]) -> None:
    for name, view in section.inputs.items():
        if name not in inputs:
            raise NnetkitError(f"the computation needs a matrix for node {quoted(name)}")
        if np.shape(inputs[name]) != (view.rows, view.cols):
            raise NnetkitError(
                f"the matrix for node {quoted(name)} has the shape {np.shape(inputs[name])}, "
                f"but the computation takes {view.rows} x {view.cols}"
            )
        put(executable.array(view), inputs[name])
