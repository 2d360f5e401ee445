"""Run Kaldi nnet3 models from Python. Only the names in `__all__` are public."""

from __future__ import annotations

from importlib import import_module

__version__ = "0.1.0"
__all__ = [
    "Model",
    "NnetkitError",
    "Recognizer",
    "Stream",
    "TableReader",
    "TableWriter",
    "feed_streams",
    "listen",
    "load",
    "load_speaker_model",
    "load_speech_model",
    "speaker_embedding",
    "transcribe",
]

TYPE_CHECKING = False  # importing `typing` would slow every tool's start
if TYPE_CHECKING:
    from nnetkit.api.model import Model, load
    from nnetkit.api.speech import (
        listen,
        load_speaker_model,
        load_speech_model,
        speaker_embedding,
        transcribe,
    )
    from nnetkit.api.stream import Stream, feed_streams
    from nnetkit.api.tables import TableReader, TableWriter
    from nnetkit.asr.recognizer import Recognizer
    from nnetkit.base.errors import NnetkitError

_HOMES = {
    "Model": "api.model",
    "load": "api.model",
    "Stream": "api.stream",
    "feed_streams": "api.stream",
    "load_speech_model": "api.speech",
    "transcribe": "api.speech",
    "listen": "api.speech",
    "load_speaker_model": "api.speech",
    "speaker_embedding": "api.speech",
    "Recognizer": "asr.recognizer",
    "TableReader": "api.tables",
    "TableWriter": "api.tables",
    "NnetkitError": "base.errors",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnetkit' has no attribute {name!r}")
    return getattr(import_module(f"nnetkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
