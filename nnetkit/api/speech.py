"""From a model's folder and audio to words, or to a speaker's embedding."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from nnetkit.asr.channels import chosen_channel
from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.grammar import Grammar, grammar_decoder
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.live import live_recognizer, live_segments
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.options import RecognizerOptions
from nnetkit.asr.recordings import Recording, pieces_of_file, pieces_of_stream
from nnetkit.asr.results import Segment, Transcript
from nnetkit.asr.samples import BYTES, MonoSamples, checked_rate, on_16_bit_scale
from nnetkit.asr.speakers import SpeakerModel
from nnetkit.asr.transcription import Transcriber
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located
from nnetkit.base.options import FlagSet
from nnetkit.features.pipeline import OnlineFeatures
from nnetkit.io.audio import Wave
from nnetkit.runtime.backends import DeviceOptions

Folder = str | os.PathLike[str]
_NAME = "the audio"


def load_speech_model(folder: Folder, **options: Any) -> SpeechModel:
    """A folder from Kaldi, Vosk or nnet-train-recipe, for any number of calls and threads.

    The options are those of nnet-transcribe, as in `beam=10` or `precision="int8"`.
    """
    if not isinstance(folder, str | os.PathLike):
        raise NnetkitError(f"expected the path of a model's folder, found {folder!r:.40}")
    files, decoding, device = FolderOptions(), RecognizerOptions(), DeviceOptions()
    flags = FlagSet(files, decoding, device)
    for name, value in options.items():
        flags.set(f"--{name}={value}")
    return SpeechModel(open_folder(Path(folder), files), decoding, device)


def transcribe(
    model: SpeechModel | Folder,
    audio: Any,
    sample_rate: float | None = None,
    *,
    channel: int = -1,
    alternatives: int = 0,
    grammar: Grammar | None = None,
) -> Transcript:
    """The text, segments and words of a whole recording.

    `audio` is a file, an array, or an iterable of arrays or of bytes. All but a file need their
    `sample_rate`. Integers and raw bytes are 16-bit samples, and floats run from -1 to 1.
    `grammar` replaces the language model: a list of phrases, a file of them, or an ARPA file.
    """
    key = Path(audio).stem if isinstance(audio, str | os.PathLike) else "audio"
    recording = Recording(key, _waves(audio, sample_rate), _name_of(audio))
    (result,) = _transcriber(model, channel, alternatives, grammar).transcribe([recording])
    if isinstance(result, NnetkitError):
        raise result
    return result


def listen(
    model: SpeechModel | Folder,
    audio: Any,
    sample_rate: float | None = None,
    *,
    channel: int = -1,
    alternatives: int = 0,
    grammar: Grammar | None = None,
) -> Iterator[Segment]:
    """Like `transcribe`, for audio that is still arriving: each segment comes when it has ended."""
    transcriber = _transcriber(model, channel, alternatives, grammar)
    yield from live_segments(*live_recognizer(transcriber, _waves(audio, sample_rate), _NAME))


def load_speaker_model(folder: Folder) -> SpeakerModel:
    """Vosk's speaker model or a Kaldi x-vector folder, for any number of calls and threads."""
    return SpeakerModel(Path(folder))


def speaker_embedding(
    model: SpeakerModel | Folder, audio: Any, sample_rate: float | None = None, *, channel: int = -1
) -> FloatArray:
    """One vector for the speech in `audio`, which is as for `transcribe`.

    Channel -1 is the one that is loudest in the first half minute.
    """
    loaded = model if isinstance(model, SpeakerModel) else load_speaker_model(model)
    recording = Recording("audio", _waves(audio, sample_rate), _name_of(audio))
    features = OnlineFeatures(loaded.pipeline, recording.rate)
    for samples, _ in recording.blocks:
        if channel < 0:
            channel = int(np.square(samples, dtype=np.float64).sum(axis=1).argmax())
        with located(recording.source):
            features.accept(chosen_channel(samples, channel))
    with located(recording.source):
        features.finish()
        return loaded.embedding(features.take(features.available)[0])


def _name_of(audio: Any) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else _NAME


def _transcriber(
    model: SpeechModel | Folder, channel: int, alternatives: int, grammar: Grammar | None
) -> Transcriber:
    if not (isinstance(channel, Integral) and channel >= -1):
        raise NnetkitError(f"channel must be -1, or count from 0; found {channel!r:.40}")
    loaded = model if isinstance(model, SpeechModel) else load_speech_model(model)
    return Transcriber(
        loaded,
        channel,
        alternatives=alternatives,
        threads=loaded.device.num_threads,
        decoder=None if grammar is None else grammar_decoder(loaded, grammar),
    )


def _waves(audio: Any, rate: float | None) -> Iterator[Wave]:
    if isinstance(audio, str | os.PathLike):
        return pieces_of_file(os.fspath(audio), allow_commands=False)
    if isinstance(audio, io.TextIOBase):
        raise NnetkitError("the audio is open as text; open it with 'rb', or give its .buffer")
    if hasattr(audio, "read"):
        return pieces_of_stream(audio, _NAME, rate)
    if isinstance(audio, BYTES):
        audio = [audio]
    if hasattr(audio, "__array__"):
        return _of_array(audio, rate)
    if not isinstance(audio, Iterable):
        raise NnetkitError(f"expected a file, an array or chunks of audio, found {audio!r:.40}")
    rest = iter(audio)
    first = next(rest, b"")
    chunks = chain([first], rest)
    if isinstance(first, Real):
        return _of_array(list(chunks), rate)
    if isinstance(first, BYTES):  # they may be a file's, such as an upload's
        return pieces_of_stream(io.BufferedReader(_ChunkReader(chunks)), _NAME, rate)
    convert, known_rate = MonoSamples(), checked_rate(rate)
    if getattr(first, "ndim", 1) == 2:  # as a sound card gives them
        return _of_channel_chunks(chunks, int(np.argmin(first.shape)), known_rate)
    return (Wave(convert(chunk)[None], known_rate) for chunk in chunks)


def _of_array(audio: Any, rate: float | None) -> Iterator[Wave]:
    """Libraries differ in which axis has the channels, so the shorter one does."""
    samples = on_16_bit_scale(audio)
    if samples.ndim not in (1, 2):
        raise NnetkitError(f"expected samples, or a row for each channel; found {samples.shape}")
    if samples.ndim == 2 and samples.shape[0] > samples.shape[1]:
        samples = samples.T
    return iter([Wave(np.atleast_2d(samples if samples.size else []), checked_rate(rate))])


def _of_channel_chunks(chunks: Iterable[Any], axis: int, rate: float) -> Iterator[Wave]:
    channels = None
    for samples in map(on_16_bit_scale, chunks):
        if samples.ndim != 2 or channels not in (None, samples.shape[axis]):
            raise NnetkitError(f"a chunk of shape {samples.shape} follows {channels} channels")
        channels = samples.shape[axis]
        yield Wave(samples.T if axis else samples, rate)


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(len, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(bytes(next(self._chunks, b"")))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
