"""Everything that a recognizer needs, loaded once from a model's folder."""

from __future__ import annotations

import math
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.asr.ctc_words import CtcDecoder
from nnetkit.asr.folder import ModelFolder
from nnetkit.asr.frontend import FeatureFiles, load_pipeline
from nnetkit.asr.graph_loading import GraphParts, load_graph_decoder
from nnetkit.asr.layouts import CtcFolder
from nnetkit.asr.options import RecognizerOptions, settled_options
from nnetkit.asr.segmenter import WordDecoder
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located
from nnetkit.compiler.looped import stream_layout
from nnetkit.compiler.time_use import time_use
from nnetkit.decode.ctc import Units
from nnetkit.nnet.collapse import collapse
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.inference import ChunkOptions, Inference, input_dims
from nnetkit.runtime.planner import CompileOptions

if TYPE_CHECKING:
    from nnetkit.runtime.streaming.stream import StreamNetwork

_PRIOR_FLOOR = 1e-20
_STREAM_CHUNK, _PLAIN_CHUNK, _RECURRENT_CHUNK = 24, 50, 150  # frames, as in Kaldi
_WHOLE_UTTERANCE_CHUNK = 3000  # for a network that was trained without chunks


class SpeechModel:
    """It does not change once it is loaded, so any number of streams and threads share it.

    Nothing in the folder can run a command.
    """

    def __init__(
        self,
        folder: ModelFolder,
        options: RecognizerOptions | None = None,
        device: DeviceOptions | None = None,
        *,
        with_decoder: bool = True,
    ) -> None:
        """Alignment brings its own graphs, so it needs no `decoder` and no graph in the folder."""
        self.folder, self._given = folder, options
        self.device = device or DeviceOptions()
        stored = load_model(folder.model, allow_commands=False) if folder.model else None
        with located(str(folder.model)):
            input_dim, ivector_dim = input_dims(stored.nnet) if stored else (0, 0)
        # All parts are looked for first, so that one error names all that are missing.
        features = FeatureFiles.find(folder, takes_ivectors=ivector_dim > 0)
        needs_graph = with_decoder and not isinstance(folder, CtcFolder)
        graph = GraphParts.find(folder) if needs_graph else None
        folder.check_complete()
        assert stored
        log.info(f"Reading {folder.root} as {folder.layout}")
        self.options = settled_options(options or RecognizerOptions(), folder.settings(), stored)
        self.pipeline = load_pipeline(folder, features, input_dim, ivector_dim)
        self._nnet = stored.nnet
        self._log_priors = np.log(np.maximum(stored.priors, np.float32(_PRIOR_FLOOR)))
        with located(str(folder.model)):
            self._nnet.set_test_mode(True)
            collapse(self._nnet)
            self._time_use = time_use(self._nnet)
            self.backend = chosen_backend(self._nnet, self.device)
            self.inference = Inference(self._nnet, self.backend, self._chunks(), CompileOptions())
        # Chunks start at multiples of this.
        self.frame_grid = math.lcm(self.options.frame_subsampling_factor, self._nnet.modulus)
        if with_decoder:
            self.decoder = self._load_decoder(stored, graph)
        self.files_run_as_streams = self._files_run_as_streams()
        self._stream_network: StreamNetwork | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Another process loads the folder anew, and shares the pages of its mapped graph."""
        return SpeechModel, (self.folder, self._given, self.device)

    def _chunks(self) -> ChunkOptions:
        options = self.options
        frames = _RECURRENT_CHUNK if self._time_use.recurrent else _PLAIN_CHUNK
        if isinstance(self.folder, CtcFolder) and not self._time_use.finite:
            frames = _WHOLE_UTTERANCE_CHUNK
        return ChunkOptions(
            options.frame_subsampling_factor,
            options.frames_per_chunk or frames,
            options.extra_left_context,
            options.extra_right_context,
            options.extra_left_context_initial,
            extra_right_context_final=0,
        )

    def _load_decoder(self, stored: StoredModel, graph: GraphParts | None) -> WordDecoder:
        outputs = self.inference.output_dim
        frame_shift = self.pipeline.frame_shift * self.options.frame_subsampling_factor
        if graph is None:
            path = Path(self.folder.root, "units.txt")
            units = Units.read(str(path), allow_commands=False)
            if len(units) != outputs:
                raise NnetkitError(
                    f"{self.folder.model} has {outputs} outputs, but {path} has {len(units)} units"
                )
            return CtcDecoder(units, self.options.beam_size, frame_shift)
        with located(str(self.folder.model)):
            transitions = stored.transitions_for_search()
        return load_graph_decoder(self.folder, graph, transitions, self.options, frame_shift)

    @property
    def stream_network(self) -> StreamNetwork:
        """The network as a loop. It is compiled when the first stream needs it."""
        from nnetkit.runtime.streaming.stream import StreamNetwork

        with self._lock, located(str(self.folder.model)):
            if self._stream_network is None:
                options = self.options
                layout = stream_layout(
                    self._nnet,
                    options.frames_per_chunk or _STREAM_CHUNK,
                    options.frame_subsampling_factor,
                    max(options.extra_left_context_initial, 0),
                )
                network = StreamNetwork.of_model(StoredModel(self._nnet), self.backend, layout)
                self._stream_network = network
            return self._stream_network

    @property
    def frames_per_check(self) -> int:
        """The rows of scores between two looks for an endpoint: one chunk of a stream."""
        frames = self.options.frames_per_chunk or _STREAM_CHUNK
        return -(-frames // self.options.frame_subsampling_factor)

    def _files_run_as_streams(self) -> bool:
        """Whether whole files must take the loop too, as large batches would change the scores."""
        has_ivectors = self.pipeline.extractor is not None
        if self._time_use.finite and not has_ivectors:
            return False
        weighs_silence = has_ivectors and self.options.silence_weighting.silence_weight != 1
        if not (self.folder.keeps_state or weighs_silence):
            return False
        try:
            stream_layout(self._nnet, _STREAM_CHUNK, 1)
        except NnetkitError:  # it looks too far ahead, so chunks are the only way
            return False
        return True

    def check_runs_live(self) -> None:
        if self.pipeline.needs_whole_recording:
            raise NnetkitError(
                f"the model in {self.folder.root} normalizes by each whole recording, "
                "so it cannot run live"
            )

    def log_likelihoods(self, output: FloatArray) -> FloatArray:
        """What a search accepts, from rows of the network's output."""
        return output - self._log_priors if self._log_priors.size else output
