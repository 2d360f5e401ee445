import pytest

import nnetkit
from tests.support.speech_folders import lookahead_layout


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return lookahead_layout(tmp_path_factory.mktemp("served") / "model")


@pytest.fixture(scope="session")
def model(folder):
    return nnetkit.load_speech_model(folder)


@pytest.fixture(scope="module")
def port(model):
    from tests.support.serving import served

    with served(model) as port:
        yield port
