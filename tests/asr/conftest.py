from types import SimpleNamespace

import numpy as np
import pytest

import nnetkit
from tests.support import toy_recognizer as toy
from tests.support.audio_files import read_wav


@pytest.fixture
def folder(tmp_path):
    toy.write_folder(tmp_path / "m")
    return tmp_path / "m"


@pytest.fixture(scope="session")
def digits(shared):
    """The model, and `speech(speaker, count)`: test strings end to end, with Kaldi's words."""
    corpus, folder = shared / "corpora/fsdd", shared / "digits-model"

    def speech(speaker, count):
        names, words = (
            [line.split()[1:] for line in path.read_text().splitlines() if line.startswith(speaker)]
            for path in (corpus / "strings-test.txt", folder / "hyp-strings.txt")
        )
        parts = [read_wav(corpus / f"recordings/{n}.wav") for each in names[:count] for n in each]
        return np.concatenate(parts), [word for each in words[:count] for word in each]

    return SimpleNamespace(folder=folder, model=nnetkit.load_speech_model(folder), speech=speech)
