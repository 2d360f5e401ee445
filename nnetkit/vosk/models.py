"""Vosk's models, found in the folders where Vosk keeps its downloads."""

from __future__ import annotations

import os
import re
from pathlib import Path

from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.speakers import SpeakerModel
from nnetkit.base.errors import NnetkitError, quoted

Folder = str | os.PathLike[str]

# They are searched in this order, after $VOSK_MODEL_PATH. A program may add its own.
MODEL_DIRS: list[Folder] = ["/usr/share/vosk", "~/AppData/Local/vosk", "~/.cache/vosk"]
_WHERE_TO_GET = "https://alphacephei.com/vosk/models"
_NAME_START = "vosk-model(?:-small)?-"


class Model:
    """Any number of recognizers and threads share one."""

    def __init__(
        self,
        model_path: Folder | None = None,
        model_name: str | None = None,
        lang: str | None = None,
    ) -> None:
        if model_path is None:
            model_path = self.get_model_path(model_name, lang)
        self.speech = SpeechModel(open_folder(Path(model_path), FolderOptions()))
        self.speech.check_runs_live()

    def vosk_model_find_word(self, word: str) -> int:
        """Its number, or -1."""
        decoder = self.speech.decoder
        number = decoder.vocabulary.number_of(word) if isinstance(decoder, GraphDecoder) else None
        return -1 if number is None else number

    def get_model_path(self, model_name: str | None, lang: str | None) -> str:
        if model_name is not None:
            return str(self.get_model_by_name(model_name))
        if lang is not None:
            return str(self.get_model_by_lang(lang))
        raise NnetkitError("Model needs a model_path, a model_name or a lang")

    def get_model_by_name(self, model_name: str) -> Path:
        return _first_installed(re.escape(model_name) + "$", f"named {quoted(model_name)}")

    def get_model_by_lang(self, lang: str) -> Path:
        pattern = f"(?i){_NAME_START}{re.escape(lang.replace('_', '-'))}(?![a-z])"
        return _first_installed(pattern, f"for the language {quoted(lang)}")


class SpkModel:
    def __init__(self, model_path: Folder) -> None:
        self.speakers = SpeakerModel(Path(model_path))


def _places() -> list[Path]:
    places = (os.environ.get("VOSK_MODEL_PATH"), *MODEL_DIRS)
    return [Path(os.path.expanduser(place)) for place in places if place]


def _installed() -> list[Path]:
    return [path for place in _places() for path in sorted(place.glob("*")) if path.is_dir()]


def _first_installed(pattern: str, description: str) -> Path:
    for path in _installed():
        if re.match(pattern, path.name):
            return path
    raise NnetkitError(
        f"there is no model {description} in {', '.join(map(str, _places()))}. nnetkit downloads "
        f"nothing: get one from {_WHERE_TO_GET} and unzip it there, or give Model its folder"
    )


def list_models() -> None:
    """Print those on this machine."""
    for path in _installed():
        print(path.name)


def list_languages() -> None:
    """Print those of the models on this machine."""
    pattern = _NAME_START + "([a-z]+(?:-[a-z]{2}(?![a-z]))?)"
    matches = (re.match(pattern, path.name) for path in _installed())
    for language in sorted({match[1] for match in matches if match}):
        print(language)
