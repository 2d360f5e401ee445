from pathlib import Path

import pytest

from nnetkit.computation.program import program_from_cache
from nnetkit.nnet.loading import load_model


@pytest.fixture
def data():
    """Files that Kaldi made, and frozen programs."""
    return Path(__file__).parent / "data"


@pytest.fixture
def model(data):
    return load_model(str(data / "model.raw"))


@pytest.fixture
def program(data, model):
    return program_from_cache(model, str(data / "default.cache"))
