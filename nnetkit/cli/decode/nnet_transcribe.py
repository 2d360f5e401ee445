from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.folder import FolderOptions, ModelFolder
from nnetkit.asr.transcription import Recording, TranscribeOptions, Transcriber
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.files import is_command, is_specifier
from nnetkit.io.holders import TOKEN_VECTOR
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.runtime.backends import DeviceOptions


@dataclass
class Options:
    output: str = option("ark,t:-", "Wspecifier of the transcripts")
    ctm: bool = option(False, "Write a line for each word: key, channel, start, length and word")
    channel: int = option(-1, "Channel to use, from 0; -1 expects mono, and else warns and uses 0")
    live: bool = option(False, "Print the words of raw 16-bit mono standard input as they come")
    sample_rate: int = option(0, "With --live, the audio's rate in Hz; 0 is the model's")


@tool(
    usage="<model-folder> <audio|wav-rspecifier>...",
    example="nnet-transcribe exp/chain/tdnn_online call.wav talk.flac scp:wav.scp",
    arguments=(1, ANY_NUMBER),
    options=[Options, FolderOptions, TranscribeOptions, DeviceOptions],
)
def main(
    arguments: list[str],
    options: Options,
    files: FolderOptions,
    decoding: TranscribeOptions,
    device: DeviceOptions,
) -> None:
    """Write the words of recordings, with a model's folder from Kaldi or Vosk.

    Each line starts with a key: the file's name without its extension. Audio is resampled to the
    model's rate.
    """
    folder, *sources = arguments
    if options.live and (
        sources not in ([], ["-"]) or options != Options(live=True, sample_rate=options.sample_rate)
    ):
        raise UsageError(
            "--live takes only the model's folder, and no --output, --ctm or --channel"
        )
    if not options.live and (options.sample_rate or not sources):
        raise UsageError("name the audio after the model's folder, or give --live for raw samples")
    transcriber = Transcriber(ModelFolder(Path(folder), files), decoding, device)
    if options.live:
        from nnetkit.cli.decode._live import transcribe_live

        return transcribe_live(transcriber, options.sample_rate)
    recordings = (_recording(key, wave, options.channel) for key, wave in _waves(sources))
    done = empty = 0
    with TableWriter(options.output, TOKEN_VECTOR) as writer:
        for key, words, path in log.progress(transcriber.transcribe(recordings)):
            if not options.ctm:
                writer.write(key, words)
            elif path:
                for fields in transcriber.timer.ctm_fields(key, path, words):
                    writer.write(key, fields)
            done, empty = done + 1, empty + (path is None)
        if not done:
            raise NnetkitError(f"there is no recording in {', '.join(sources)}")
        if done == empty:
            raise NnetkitError(f"no recording was transcribed; {empty} failed")
    log.info(f"Done {done - empty} recordings, failed for {empty}")


def _waves(sources: Sequence[str]) -> Iterator[tuple[str, Wave]]:
    stems = Counter(Path(source).stem for source in sources)
    for number, source in enumerate(sources, 1):
        if is_specifier(source):
            with TableReader(source, WAVE) as reader:
                yield from reader
            continue
        stem = Path(source).stem
        name = stem if stems[stem] == 1 else source
        if source == "-" or is_command(source):
            name = f"audio-{number}"
        yield re.sub(r"[\s\x00-\x1f\x7f]", "_", name), read_value(source, WAVE)


def _recording(key: str, wave: Wave, channel: int) -> Recording:
    count = len(wave.samples)
    if not -1 <= channel < count:
        raise NnetkitError(f"--channel={channel} counts from 0, and {quoted(key)} has {count}")
    if channel < 0 and count > 1:
        log.warn(f"{quoted(key)} has {count} channels, and the first is used; see --channel")
    return Recording(key, wave.samples[max(channel, 0)], wave.rate)
