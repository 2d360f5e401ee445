"""What the tools that run a network share: features and i-vectors in, scores out."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import ignored_option, option
from nnetkit.io.files import input_name
from nnetkit.io.holders import MATRIX, VECTOR
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter
from nnetkit.nnet.loading import load_model_to_run
from nnetkit.nnet.model_file import StoredModel
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.inference import ChunkOptions, Inference
from nnetkit.runtime.outputs import RecycledOutputs
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo

_PAUSE_S = 1.0  # when a pipe sends nothing for this long, the work that waits for company runs
_SIZES_ARE_CHOSEN = "the size of a batch is chosen for the machine"


@dataclass
class IvectorTableOptions:
    ivectors: str = option("", "Rspecifier of one i-vector for each utterance, or each speaker")
    utt2spk: str = option("", "Rspecifier that maps utterances to the keys of --ivectors")
    online_ivectors: str = option("", "Rspecifier of a matrix of i-vectors for each utterance")
    online_ivector_period: int = option(0, "Frames between the rows of --online-ivectors")


@dataclass
class ScoreOptions:
    use_priors: bool = option(False, "Subtract the log priors that a .mdl model holds")
    acoustic_scale: float = option(1.0, "Multiply the output by this, after the priors")
    apply_exp: bool = option(False, "Exponentiate the output, last of all")


@dataclass
class BatchOptions:
    minibatch_size: int = ignored_option(128, _SIZES_ARE_CHOSEN)
    edge_minibatch_size: int = ignored_option(32, _SIZES_ARE_CHOSEN)
    partial_minibatch_factor: float = ignored_option(0.5, _SIZES_ARE_CHOSEN)
    ensure_exact_final_context: bool = ignored_option(False, "the final context is always exact")


def load_inference(
    model_name: str, chunks: ChunkOptions, device: DeviceOptions, compiling: CompileOptions
) -> tuple[StoredModel, Inference]:
    chunks.check()
    model = load_model_to_run(model_name)
    model.nnet.set_test_mode(True)
    if any(each.type_name == "FixedAffineComponent" for each in model.nnet.components):
        from nnetkit.nnet.collapse import collapse

        collapse(model.nnet)  # an LDA transform joins the layer after it
    backend = chosen_backend(model.nnet, device)
    with located(input_name(model_name)):
        return model, Inference(model.nnet, backend, chunks, compiling)


class UtteranceSource(ExitStack):
    """Yields utterances, and None when the input pauses. It names those that it skips."""

    def __init__(self, rspecifier: str, options: IvectorTableOptions) -> None:
        super().__init__()
        self.frames = self.skipped = 0
        self.lender: RecycledOutputs | None = None  # for a reader that gives outputs back
        self._start = time.perf_counter()
        self._period = options.online_ivector_period if options.online_ivectors else 0
        self._ivectors: RandomAccessReader[FloatArray] | None = None
        if options.ivectors and options.online_ivectors:
            raise UsageError("give --ivectors or --online-ivectors, not both")
        if options.online_ivectors and self._period < 1:
            raise UsageError("--online-ivectors needs --online-ivector-period, which is often 10")
        with ExitStack() as opened:
            self._features = opened.enter_context(TableReader(rspecifier, MATRIX))
            self._features.expect_bursts()
            if options.ivectors:
                self._ivectors = RandomAccessReader(options.ivectors, VECTOR, options.utt2spk)
            elif options.online_ivectors:
                self._ivectors = RandomAccessReader(options.online_ivectors, MATRIX)
            if self._ivectors:
                opened.enter_context(self._ivectors)
            self.push(opened.pop_all())
        self.name = self._features.name

    def __iter__(self) -> Iterator[UtteranceIo | None]:
        paused = False
        for key, features in log.progress(self._features):
            ivectors = self._ivectors.get(key) if self._ivectors and len(features) else None
            if not len(features):
                self._skip(key, "it has no frames")
            elif self._ivectors and ivectors is None:
                self._skip(key, f"{self._ivectors.name} has no i-vector for it")
            else:
                self.frames += len(features)
                rows = None if ivectors is None else np.atleast_2d(ivectors)
                utterance = UtteranceIo(key, features, rows, self._period)
                utterance.lender = self.lender
                yield utterance
            paused = self._features.stalls(0 if paused else _PAUSE_S)
            if paused:
                yield None

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if isinstance(error, NnetkitError) and str(error).startswith("utterance "):
            error.args = (f"{self._features.name}: {error}",)
        super().__exit__(kind, error, trace)  # type: ignore[arg-type]

    def _skip(self, key: str, reason: str) -> None:
        log.warn(f"utterance {quoted(key)} is skipped: {reason}")
        self.skipped += 1

    def report(self, done: int) -> None:
        """Log the totals, and fail if there is nothing to show for them."""
        if not done:
            raise NnetkitError(
                f"{self._features.name}: no utterance was done, {self.skipped} skipped"
            )
        self.log_time()
        log.info(f"Done {done} utterances, failed for {self.skipped}")

    def log_time(self) -> None:
        seconds = time.perf_counter() - self._start
        factor = seconds * 100 / self.frames
        log.info(f"Time taken {seconds:.3g}s: real-time factor at 100 frames/s is {factor:.3g}")


def log_priors(model: StoredModel, options: ScoreOptions) -> FloatArray | None:
    if not options.use_priors:
        return None
    if model.acoustic is None:
        raise NnetkitError("--use-priors needs an acoustic model (.mdl), and this is a raw network")
    dim = model.nnet.node_dim(model.nnet.node_index("output"))
    if model.priors.size not in (0, dim):
        raise NnetkitError(f"the model has {model.priors.size} priors for {dim} outputs")
    with np.errstate(all="ignore"):
        return np.log(model.priors) if model.priors.size else None


def write_scores(
    done: Iterable[UtteranceIo],
    source: UtteranceSource,
    wspecifier: str,
    priors: FloatArray | None,
    options: ScoreOptions,
) -> None:
    """`done` takes its utterances from `source`, and must not have begun."""
    count = 0
    source.lender = lender = RecycledOutputs()
    with TableWriter(wspecifier, MATRIX) as writer, np.errstate(all="ignore"):
        writer.expect_bursts()
        for utterance in done:
            scores = utterance.output
            if priors is not None:
                scores -= priors
            if options.acoustic_scale != 1:
                scores *= options.acoustic_scale
            if options.apply_exp:
                np.exp(scores, out=scores)
            writer.write(utterance.key, scores)
            lender.give_back(scores)
            count += 1
        source.report(count)
