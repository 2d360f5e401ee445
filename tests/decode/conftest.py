import pytest

from tests.support import toy_recognizer as toy


@pytest.fixture
def folder(tmp_path):
    toy.write_folder(tmp_path / "m")
    return tmp_path / "m"
