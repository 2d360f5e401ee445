from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import located
from nnetkit.base.options import ignored_option, option
from nnetkit.cli.nnet._utterances import IvectorTableOptions, UtteranceSource
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.io.holders import VECTOR
from nnetkit.io.tables import TableWriter
from nnetkit.io.tokens import write_object
from nnetkit.nnet.loading import load_model_to_run
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.xvectors import XvectorExtractor, XvectorOptions

_UNUSED = "Kaldi ignores it too"


@dataclass
class KaldiOptions:
    cached_compiler_in: str = ignored_option("", "no length needs compiling")
    cached_compiler_out: str = option("", "Write an empty cache here, for scripts that expect one")
    acoustic_scale: float = ignored_option(1.0, _UNUSED)
    frame_subsampling_factor: int = ignored_option(1, _UNUSED)
    frames_per_chunk: int = ignored_option(50, _UNUSED)
    extra_left_context: int = ignored_option(0, _UNUSED)
    extra_right_context: int = ignored_option(0, _UNUSED)
    extra_left_context_initial: int = ignored_option(-1, _UNUSED)
    extra_right_context_final: int = ignored_option(-1, _UNUSED)


@tool(
    usage="<model> <features-rspecifier> <vector-wspecifier>",
    example="nnet-xvector-compute --min-chunk-size=25 final.raw scp:feats.scp ark:xvectors.ark",
    arguments=3,
    options=[XvectorOptions, DeviceOptions, CompileOptions, KaldiOptions],
    kaldi_name="nnet3-xvector-compute",
)
def main(
    arguments: list[str],
    options: XvectorOptions,
    device: DeviceOptions,
    compiling: CompileOptions,
    kaldi: KaldiOptions,
) -> None:
    """Compute one embedding for each utterance, with a network that pools over time."""
    model_name, rspecifier, wspecifier = arguments
    nnet = load_model_to_run(model_name).nnet
    nnet.set_test_mode(True)
    backend = chosen_backend(nnet, device)
    with located(input_name(model_name)):
        extractor = XvectorExtractor(nnet, backend, options, compiling)
    count = 0
    with (
        UtteranceSource(rspecifier, IvectorTableOptions()) as source,
        TableWriter(wspecifier, VECTOR) as writer,
    ):
        for key, xvector in extractor.compute(source, device.num_threads):
            writer.write(key, xvector)
            count += 1
        source.skipped += extractor.skipped
        source.report(count)
    if extractor.padded:
        log.info(f"Padded {extractor.padded} utterances to --min-chunk-size")
    if kaldi.cached_compiler_out:
        from nnetkit.computation.formats.kaldi_cache import Cache, write_cache

        with write_object(kaldi.cached_compiler_out, True) as cache:
            write_cache(cache, Cache(compiling.optimization, []))
