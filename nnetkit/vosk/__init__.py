"""Vosk's Python API: write `from nnetkit.vosk import` where a program has `from vosk import`."""

from __future__ import annotations

from nnetkit.base import log
from nnetkit.vosk.batch import BatchModel, BatchRecognizer
from nnetkit.vosk.models import MODEL_DIRS, Model, SpkModel, list_languages, list_models
from nnetkit.vosk.recognizer import EndpointerMode, KaldiRecognizer

__all__ = [
    "MODEL_DIRS",
    "BatchModel",
    "BatchRecognizer",
    "EndpointerMode",
    "GpuInit",
    "GpuThreadInit",
    "KaldiRecognizer",
    "Model",
    "SetLogLevel",
    "SpkModel",
    "list_languages",
    "list_models",
]


def SetLogLevel(level: int) -> None:
    """From 0 on, standard error tells what is loaded. Warnings always show."""
    log.configure("nnetkit", level)


def GpuInit() -> None:
    """It does nothing, as in the Vosk on PyPI, which runs on the CPU too."""


def GpuThreadInit() -> None:
    """It does nothing, like `GpuInit`."""
