"""From audio to words, with the files of a model's folder."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnetkit.asr.folder import ModelFolder
from nnetkit.asr.frontend import Frontend
from nnetkit.asr.word_times import WordTimer, read_phone_places
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.options import option
from nnetkit.compiler.time_use import time_use
from nnetkit.decode.graph import read_graph
from nnetkit.decode.search import BestPath, Decoder, SearchOptions
from nnetkit.fst.symbols import read_symbols
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.nnet.collapse import collapse
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.model_file import Model
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.inference import ChunkOptions, Inference, input_dims
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo

_CHAIN_SUBSAMPLING = 3
_PRIOR_FLOOR = 1e-20
_UNSET = -1


@dataclass
class TranscribeOptions:
    """-1 takes the value from the folder's online.conf or model.conf, or else as the help says."""

    acoustic_scale: float = option(-1.0, "-1 is the folder's, else 1 for a chain model, else 0.1")
    beam: float = option(-1.0, "Width of the search; -1 is the folder's, else 15")
    max_active: int = option(-1, "Most graph states for a frame; -1 is the folder's, else 7000")
    min_active: int = option(-1, "Fewest graph states for a frame; -1 is the folder's, else 200")
    frame_subsampling_factor: int = option(
        -1, "-1 is the folder's, else 3 for a chain topology, else 1"
    )
    frames_per_chunk: int = option(-1, "-1 is 150 for a recurrent network, else 50")
    extra_left_context: int = option(50, "Frames before each chunk, for a recurrence to warm up")
    extra_right_context: int = option(50, "Frames after each chunk, for a backward recurrence")


class Recording(NamedTuple):
    key: str
    samples: FloatArray  # one channel, on the 16-bit scale
    rate: float


class Transcript(NamedTuple):
    key: str
    words: list[str]
    path: BestPath | None  # None if the audio is shorter than a frame, or no path survived


class Transcriber:
    """Loads everything once. A folder's files never run a command."""

    def __init__(
        self, folder: ModelFolder, options: TranscribeOptions, device: DeviceOptions
    ) -> None:
        self._folder, self._threads = folder, device.num_threads
        graph_name, features = folder.graph(), folder.features()
        model = load_model(folder.model, allow_commands=False) if folder.model else None
        with located(str(folder.model)):
            takes_ivectors = bool(model and input_dims(model.nnet)[1])
        extractor = folder.extractor() if takes_ivectors else None
        normalization = folder.normalization()
        graph = read_graph(graph_name, allow_commands=False) if graph_name else None
        words_name = folder.words(graph_name, required=not (graph and graph.words))
        folder.check_complete()
        assert model and graph and graph_name and features
        words = read_symbols(words_name, allow_commands=False) if words_name else graph.words
        assert words
        log.info(f"Using {', '.join(map(str, (folder.model, features[1], graph_name)))}")
        self.words = words
        self._graph_name = graph_name
        self.frontend = Frontend(*features, normalization, extractor)
        with located(str(folder.model)):
            self.transitions = self._checked_transitions(model)
            chunks, search = self._settled(options, model)
            model.nnet.set_test_mode(True)
            collapse(model.nnet)
            self.backend = backend = chosen_backend(model.nnet, device)
            self.inference = Inference(model.nnet, backend, chunks, CompileOptions())
        self.decoder = Decoder(graph, self.transitions.pdf_of_transition, search)
        self._log_priors = np.log(np.maximum(model.priors, np.float32(_PRIOR_FLOOR)))

    def _checked_transitions(self, model: Model) -> TransitionModel:
        if model.acoustic is None:
            raise NnetkitError("this is a raw network; nnet-am-init adds the transition model")
        nnet, frontend, transitions = model.nnet, self.frontend, model.acoustic.transitions
        (dim, ivector_dim), outputs = input_dims(nnet), nnet.node_dim(nnet.node_index("output"))
        if dim != frontend.features.dim:
            raise NnetkitError(
                f"it takes features of dimension {dim}, but {frontend.config} gives "
                f"{frontend.features.dim}; --mfcc-config or --fbank-config names other options"
            )
        if frontend.extractor and frontend.extractor.dim != ivector_dim:
            raise NnetkitError(
                f"it takes i-vectors of dimension {ivector_dim}, but "
                f"{frontend.extractor.options.ivector_extractor} gives {frontend.extractor.dim}"
            )
        if transitions.num_pdfs != outputs or model.priors.size not in (0, outputs):
            raise NnetkitError(
                f"its network has {outputs} outputs, but it has {transitions.num_pdfs} pdfs and "
                f"{model.priors.size} priors"
            )
        return transitions

    def _settled(
        self, given: TranscribeOptions, model: Model
    ) -> tuple[ChunkOptions, SearchOptions]:
        options = self._folder.settings.applied_to(TranscribeOptions(), only_known=True)
        options.frames_per_chunk = _UNSET  # there it is the latency of a looped computation
        for each in fields(given):
            if (value := getattr(given, each.name)) != _UNSET:
                setattr(options, each.name, value)

        def chosen(name: str, otherwise: float) -> float:
            value: float = getattr(options, name)
            return otherwise if value == _UNSET else value

        by_topology = 1 if self.transitions.topology.is_hmm else _CHAIN_SUBSAMPLING
        step = int(
            chosen("frame_subsampling_factor", self._folder.subsampling_factor() or by_topology)
        )
        frames = int(chosen("frames_per_chunk", 150 if time_use(model.nnet).recurrent else 50))
        left, right = options.extra_left_context, options.extra_right_context
        search = SearchOptions(
            chosen("acoustic_scale", 1.0 if step > 1 or by_topology > 1 else 0.1),
            chosen("beam", 15.0),
            int(chosen("max_active", 7000)),
            int(chosen("min_active", 200)),
        )
        log.info(
            f"Decoding with --frame-subsampling-factor={step} --beam={search.beam:g} "
            f"--acoustic-scale={search.acoustic_scale:g} --max-active={search.max_active}"
        )
        return ChunkOptions(step, frames, left, right, 0, 0), search

    @cached_property
    def timer(self) -> WordTimer:
        name = self._folder.phone_places(self._graph_name)
        places = read_phone_places(name, allow_commands=False) if name else {}
        shift = self.frontend.frame_shift * self.inference.options.frame_subsampling_factor
        return WordTimer(self.transitions, places, shift)

    def log_likelihoods(self, output: FloatArray) -> FloatArray:
        """What a search accepts, from rows of the network's output."""
        return output - self._log_priors if self._log_priors.size else output

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript]:
        """A transcript for each recording, in order. Several share a run of the network."""
        waiting: deque[UtteranceIo] = deque()

        def with_frames() -> Iterator[UtteranceIo]:
            for recording in recordings:
                waiting.append(utterance := self.frontend.utterance(*recording))
                if len(utterance.features):
                    yield utterance

        online = self.frontend.extractor is not None
        for done in self.inference.compute(with_frames(), online, self._threads):
            while (first := waiting.popleft()) is not done:
                yield self._transcript(first)
            yield self._transcript(done)
        yield from map(self._transcript, waiting)

    def _transcript(self, utterance: UtteranceIo) -> Transcript:
        key = utterance.key
        if not len(utterance.features):
            log.warn(f"{quoted(key)} has no words: it is shorter than one frame")
            return Transcript(key, [], None)
        with located(f"recording {quoted(key)}"):
            path = self.decoder.decode(self.log_likelihoods(utterance.output))
        if path is None:
            log.warn(f"{quoted(key)} has no words: no path through the graph is that long")
        elif not path.is_complete:
            log.warn(f"{quoted(key)} reached no final state; giving the best partial path")
        return Transcript(key, self.words.look_up(path.words) if path else [], path)
