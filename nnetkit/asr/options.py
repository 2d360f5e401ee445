"""A recognizer's options, and how flags, the folder and the model settle them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from nnetkit.asr.endpoints import EndpointOptions, SilenceWeightingOptions
from nnetkit.base.errors import UsageError
from nnetkit.base.options import FlagSet, option, option_group, split_flag
from nnetkit.decode.search import SearchOptions
from nnetkit.io.conf_file import ConfFile
from nnetkit.nnet.model_file import StoredModel

_CHAIN_SUBSAMPLING = 3
# Options of Kaldi's decoders that a folder may set, and that concern only their speed or output.
_WITHOUT_EFFECT = (
    *("optimization.", "computation.", "determinize-", "memory-pool-", "debug-computation"),
    *("prune-interval", "hash-ratio", "delta", "max-mem", "minimize", "phone-determinize"),
    *("word-determinize", "chunk-length", "online", "num-threads-startup", "word-symbol-table"),
    *("print-args", "verbose"),
)


@dataclass
class RecognizerOptions:
    search: SearchOptions = option_group(SearchOptions, beam=15.0, max_active=7000)
    lattice_beam: float = option(8.0, "Paths this near the best give confidences and alternatives")
    decode_mbr: bool = option(False, "Give the words of least expected error, not the best path")
    lm_scale: float = option(1.0, "Weight of the graph's costs in the finished lattice")
    beam_size: int = option(8, "For a CTC model, the prefixes that the search keeps")
    frame_subsampling_factor: int = option(1, "Frames for each output; 3 for chain models")
    frames_per_chunk: int = option(
        0, "Frames computed at once; 0 is 24 in a stream, and else 50, or 150 for a recurrence"
    )
    extra_left_context: int = option(50, "Frames before each chunk, for a recurrence to warm up")
    extra_right_context: int = option(50, "Frames after each chunk, for a backward recurrence")
    extra_left_context_initial: int = option(0, "Extra copies of the first frame before it")
    do_endpointing: bool = option(False, "End an utterance at each pause of a file, as if live")
    endpoint: EndpointOptions = option_group(EndpointOptions, prefix="endpoint")
    silence_weighting: SilenceWeightingOptions = option_group(
        SilenceWeightingOptions, prefix="ivector-silence-weighting"
    )

    def check(self) -> None:
        self.search.check()
        for holds, rule in (
            (self.lattice_beam > 0, "--lattice-beam must be positive"),
            (0 <= self.lm_scale < math.inf, "--lm-scale cannot be negative"),
            (self.beam_size > 0, "--beam-size must be at least 1"),
            (self.frames_per_chunk >= 0, "--frames-per-chunk cannot be negative"),
            (
                0 <= self.silence_weighting.silence_weight <= 1,
                "--ivector-silence-weighting.silence-weight must be from 0 to 1",
            ),
        ):
            if not holds:
                raise UsageError(rule)


def settled_options(
    given: RecognizerOptions, of_folder: list[ConfFile], model: StoredModel
) -> RecognizerOptions:
    """Flags beat the folder, which beats what the model suggests. A flag of -1 is not given."""
    options = RecognizerOptions()
    flags = FlagSet(options)
    for name, flag in FlagSet(given).flags.items():
        if flag.was_given and flag.default != -1:
            flags.set(f"--{name}={flag.default}")

    def fill_from_folder() -> None:
        for conf in of_folder:
            used = [each for each in conf.settings if not _is_without_effect(each.word)]
            ConfFile(used, conf.source).fill(options)

    is_chain = model.acoustic and not model.acoustic.transitions.topology.is_hmm
    if is_chain:
        flags.fill(f"--frame-subsampling-factor={_CHAIN_SUBSAMPLING}")
    fill_from_folder()
    if is_chain or options.frame_subsampling_factor > 1:
        flags.fill("--acoustic-scale=1")
        fill_from_folder()
    options.check()
    return options


def _is_without_effect(word: str) -> bool:
    return split_flag(word)[0].startswith(_WITHOUT_EFFECT)
