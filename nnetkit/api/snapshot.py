"""One version of a model's weights, with all that has been compiled for it.

`Model.set_weights` makes a new snapshot, so calls and streams that hold the old one go on with it.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nnetkit.backends.interface import as_device
from nnetkit.base.forks import ForkSafeLock
from nnetkit.io.tokens import Reader, Writer
from nnetkit.nnet import model_file
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.surgery import with_output
from nnetkit.nnet.weights import sharing_weights
from nnetkit.runtime.backends import make_backend

T = TypeVar("T")


class BackendSettings(NamedTuple):
    device: str
    precision: str
    gpu_batch_frames: int


class Snapshot:
    def __init__(self, stored: model_file.StoredModel, settings: BackendSettings) -> None:
        self.stored = stored  # as it would be saved; `nnet` is its network in test mode
        self.nnet = sharing_weights(stored.nnet)
        self.nnet.set_test_mode(True)
        remedy = "pass fewer utterances, or lower gpu_batch_frames in nnetkit.load"
        self.backend = make_backend(self.nnet, *settings, remedy)
        gpu = as_device(self.backend)  # "cuda" means whichever GPU is current at this moment
        self.settings = settings._replace(device=f"cuda:{gpu.device}") if gpu else settings
        self._runners: dict[object, Any] = {}
        self._lock = ForkSafeLock()

    def runner(self, node: str, options: object, make: Callable[[Nnet], T]) -> T:
        """What `make` gives for the network with `node` as its output, made once for `options`."""
        with self._lock:
            if (node, options) not in self._runners:
                nnet = self.nnet if node == "output" else with_output(self.nnet, node)
                self._runners[node, options] = make(nnet)
            runner: T = self._runners[node, options]
            return runner

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels in Kaldi's format, and is compiled again where it arrives."""
        file = io.BytesIO()
        model_file.write_model(Writer(file, binary=True), self.stored)
        return _unpickled, (file.getvalue(), tuple(self.settings))


def _unpickled(model: bytes, settings: tuple[str, str, int]) -> Snapshot:
    stored = model_file.read_model(Reader(io.BytesIO(model), True, "the pickled model"))
    return Snapshot(stored, BackendSettings(*settings))
