"""What a client may send, and the limits on it. asr/vosk_results.py writes the answers."""

from __future__ import annotations

import io
import json
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io import wav
from nnetkit.io.audio import is_audio_file
from nnetkit.io.buffer import InputBuffer

MAX_MESSAGE_BYTES = 1 << 20
MAX_ALTERNATIVES = 100
MAX_PHRASE_CHARACTERS = 100_000
LOWEST_RATE, HIGHEST_RATE = 4000, 192_000

# A resampler's table grows with the rate if the two rates have no common factor.
_HIGHEST_UNEVEN_RATE = 48_000
_WAV_INTEGERS = 1
_SAMPLES = "send raw 16-bit mono samples, as from ffmpeg -ac 1 -f s16le"


class StreamConfig(NamedTuple):
    sample_rate: int
    words: bool
    max_alternatives: int
    phrases: tuple[str, ...] = ()


class Command(Enum):
    RESET = "reset"  # give the last result, and take more audio
    EOF = "eof"  # give the last result, and close


def read_text_message(text: str, config: StreamConfig) -> Command | StreamConfig:
    """A config message changes only the keys that it has."""
    try:
        message = json.loads(text)
    except (ValueError, RecursionError):
        message = None
    if isinstance(message, dict):
        if "config" in message:
            return _changed(config, message["config"])
        for command in Command:
            if message.get(command.value):
                return command
    raise NnetkitError(
        'expected {"config": {...}}, {"eof": 1} or {"reset": 1}, or audio in a binary message; '
        f"found {quoted(text)}"
    )


def _changed(config: StreamConfig, keys: Any) -> StreamConfig:
    """Unknown keys pass, as in vosk-server: telephone systems add some of their own."""
    if not isinstance(keys, dict):
        raise NnetkitError('config must be an object, such as {"sample_rate": 16000}')
    if "model" in keys:
        raise NnetkitError("a client cannot choose the model; leave the key 'model' out")
    words = keys.get("words", config.words)
    if words not in (0, 1):
        raise NnetkitError("words must be true or false")
    return StreamConfig(
        checked_sample_rate(keys.get("sample_rate", config.sample_rate), "sample_rate"),
        bool(words),
        checked_alternatives(
            keys.get("max_alternatives", config.max_alternatives), "max_alternatives"
        ),
        _checked_phrases(keys["phrase_list"]) if "phrase_list" in keys else config.phrases,
    )


def _whole_number(value: Any, lowest: int, highest: int, name: str) -> int:
    """vosk-server takes 16000, 16000.0 and "16000" alike."""
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)
        if number.is_integer() and lowest <= number <= highest:
            return int(number)
    raise NnetkitError(f"{name} must be a whole number from {lowest} to {highest}")


def checked_sample_rate(value: Any, name: str) -> int:
    rate = _whole_number(value, LOWEST_RATE, HIGHEST_RATE, name)
    if rate > _HIGHEST_UNEVEN_RATE and rate % 100:
        raise NnetkitError(f"{name} must be a multiple of 100 above {_HIGHEST_UNEVEN_RATE}")
    return rate


def checked_alternatives(value: Any, name: str) -> int:
    return _whole_number(value, 0, MAX_ALTERNATIVES, name)


def _checked_phrases(phrases: Any) -> tuple[str, ...]:
    if phrases is None:
        return ()
    if not (isinstance(phrases, list) and all(isinstance(each, str) for each in phrases)):
        raise NnetkitError('phrase_list must be a list of strings, such as ["yes", "no thanks"]')
    size = sum(len(each) + 1 for each in phrases) - 1
    if size > MAX_PHRASE_CHARACTERS:
        raise NnetkitError(
            f"phrase_list has {size} characters, and the limit is {MAX_PHRASE_CHARACTERS}"
        )
    return tuple(phrases)


def without_file_header(first_audio: bytes, config: StreamConfig) -> tuple[bytes, StreamConfig]:
    """Some clients send a WAV file as it is. Its header knows the rate better than the config.

    The bytes of any other kind of audio file would be heard as noise, with words in it.
    """
    reader = InputBuffer(io.BytesIO(first_audio), True, "the first message of audio")
    if not wav.is_wav(reader):
        if is_audio_file(reader):
            raise NnetkitError(f"the audio is an encoded file; {_SAMPLES}")
        return first_audio, config
    header = wav.read_header(reader)
    form = (header.byte_order, header.coding, header.channels, header.frame_bytes)
    if form != ("<", _WAV_INTEGERS, 1, 2):
        raise NnetkitError(f"the audio is a WAV file that is not 16-bit mono; {_SAMPLES}")
    rate = checked_sample_rate(header.rate, "the WAV file's sample rate")
    return first_audio[len(header.raw) :], config._replace(sample_rate=rate)
