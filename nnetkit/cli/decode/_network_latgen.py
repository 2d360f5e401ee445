"""What the tools that generate lattices from features share: the network before the search."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import located
from nnetkit.base.options import option_group
from nnetkit.cli.decode._latgen import DecoderOf, LatgenOptions, write_lattices
from nnetkit.cli.nnet._utterances import (
    IvectorTableOptions,
    ScoreOptions,
    UtteranceSource,
    load_inference,
    log_priors,
)
from nnetkit.io.files import input_name
from nnetkit.runtime.backends import DeviceOptions
from nnetkit.runtime.inference import ChunkOptions
from nnetkit.runtime.planner import CompileOptions


@dataclass
class NetworkOptions:
    chunks: ChunkOptions = option_group(ChunkOptions)
    ivectors: IvectorTableOptions = option_group(IvectorTableOptions)
    device: DeviceOptions = option_group(DeviceOptions)
    compiling: CompileOptions = option_group(CompileOptions)


class AcousticModel:
    def __init__(self, rxfilename: str, options: NetworkOptions) -> None:
        self._options = options
        model, self._inference = load_inference(
            rxfilename, options.chunks, options.device, options.compiling
        )
        with located(input_name(rxfilename)):
            self.transitions = model.transitions_for_search()
            self._log_priors = log_priors(model, ScoreOptions(use_priors=True))

    def write_lattices(
        self, rspecifier: str, decoder_of: DecoderOf, wspecifiers: list[str], options: LatgenOptions
    ) -> None:
        ivectors, threads = self._options.ivectors, self._options.device.num_threads
        priors = self._log_priors
        with UtteranceSource(rspecifier, ivectors) as source:
            computed = self._inference.compute(source, bool(ivectors.online_ivectors), threads)
            scores = (
                (each.key, each.output if priors is None else each.output - priors)
                for each in computed
            )
            write_lattices(
                scores,
                source.name,
                decoder_of,
                wspecifiers,
                options,
                threads,
                lambda: source.skipped,
            )
            source.log_time()
