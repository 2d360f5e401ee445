from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.options import RecognizerOptions
from nnetkit.asr.transcription import Transcriber
from nnetkit.base import log
from nnetkit.base.cores import usable_cores
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.decode._recordings import Failures, recordings_of
from nnetkit.cli.decode._transcripts import SUBTITLES, OutputOptions, transcript_writer
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.files import is_specifier
from nnetkit.runtime.backends import DeviceOptions

_RATES = range(1000, 1_000_000)
_USEFUL_THREADS = 16  # each holds a batch in memory, and a part of its work holds the GIL


@dataclass
class Options:
    channel: int = option(-1, "The one channel to use, from 0; -1 takes the speech of all")
    grammar: str = option("", "A file of phrases, or an ARPA file, to replace the language model")
    live: bool = option(False, "Print the words of standard input as they come")
    sample_rate: int = option(0, "With --live, the rate of raw 16-bit samples; 0 is the model's")


@dataclass
class ThreadedOptions(DeviceOptions):
    num_threads: int = option(
        0,
        f"0 is one for each core, up to {_USEFUL_THREADS}, or one with --use-gpu; "
        "the words are the same for any number",
    )


@tool(
    usage="<model-folder> <audio|wav-rspecifier>...",
    example="nnet-transcribe exp/chain/tdnn_online call.wav talk.flac scp:wav.scp",
    arguments=(1, ANY_NUMBER),
    options=[Options, OutputOptions, FolderOptions, RecognizerOptions, ThreadedOptions],
)
def main(
    arguments: list[str],
    options: Options,
    output: OutputOptions,
    files: FolderOptions,
    decoding: RecognizerOptions,
    device: ThreadedOptions,
) -> None:
    """Write the words of recordings, with a model's folder from Kaldi, Vosk or nnet-train-recipe.

    Each line starts with a key: the file's name without its extension. Audio is resampled to the
    model's rate. The folder's own settings take the place of the defaults below, and a chain model
    gets --frame-subsampling-factor=3 and --acoustic-scale=1. A flag beats both.
    """
    folder, *sources = arguments
    kind = output.chosen_format()
    _check(options, output, sources)
    if not device.num_threads:
        device.num_threads = min(usable_cores(), _USEFUL_THREADS) if device.use_gpu == "no" else 1
    model = SpeechModel(open_folder(Path(folder), files), decoding, device)
    if kind != "text" and isinstance(model.decoder, GraphDecoder):
        model.decoder.timer.warn_if_rough()
    decoder = None
    if options.grammar:
        from nnetkit.asr.grammar import grammar_decoder

        decoder = grammar_decoder(model, options.grammar)
    transcriber = Transcriber(
        model,
        options.channel,
        confidences=options.live or kind in ("ctm", "json"),
        alternatives=output.alternatives,
        threads=device.num_threads,
        decoder=decoder,
    )
    if options.live:
        from nnetkit.cli.decode._live import transcribe_live

        transcribe_live(transcriber, output, options.sample_rate or model.pipeline.rate)
        return
    if kind == "text" and isinstance(timed := decoder or model.decoder, GraphDecoder):
        # Plain text needs the times of words only to interleave channels.
        transcriber = transcriber._replace(mono_decoder=replace(timed, times_words=False))
    _transcribe_files(transcriber, sources, output)


def _check(options: Options, output: OutputOptions, sources: Sequence[str]) -> None:
    if options.channel < -1:
        raise UsageError(f"--channel={options.channel} must be -1, or count from 0")
    if options.live:
        if sources not in ([], ["-"]) or output.output != "-" or output.output_dir:
            raise UsageError("--live takes only the model's folder, and writes to standard output")
        if options.sample_rate and options.sample_rate not in _RATES:
            limits = f"from {_RATES[0]} to {_RATES[-1]}"
            raise UsageError(f"--sample-rate={options.sample_rate} must be {limits}")
    elif options.sample_rate or not sources:
        raise UsageError("name the audio after the model's folder, or give --live for raw samples")
    elif output.chosen_format() in SUBTITLES and len(sources) > 1 and not output.output_dir:
        raise UsageError("subtitles of several recordings need --output-dir")


def _transcribe_files(
    transcriber: Transcriber, sources: Sequence[str], output: OutputOptions
) -> None:
    """The transcripts of the good recordings are kept, whatever happens to the others."""
    model, failures, done, too_short = transcriber.model, Failures(), 0, 0
    results = transcriber.transcribe(recordings_of(sources, failures))
    total = None if any(map(is_specifier, sources)) else len(sources)
    with transcript_writer(output, model.decoder.frame_shift) as write:
        for result in log.progress(results, "recording", total):
            if isinstance(result, NnetkitError):
                failures.add(result)
                continue
            write(result)
            if model.pipeline.spectral.framing.count(round(result.duration * model.pipeline.rate)):
                done += 1
            else:
                log.warn(f"{quoted(result.key)} has no words: it is shorter than one frame")
                too_short += 1
        if failures.last and (not done or failures.whole_arguments == len(sources)):
            raise failures.last  # and no file is written
        if not done and too_short:
            raise NnetkitError(f"no recording was transcribed; {too_short} failed")
        if not done:
            raise NnetkitError(f"there is no recording in {', '.join(sources)}")
    log.info(f"Done {done} recordings, failed for {too_short + failures.count}")
    if failures.last:
        raise failures.last
