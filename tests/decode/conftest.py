import pytest

from tests.support import toy_recognizer as toy


@pytest.fixture
def folder(tmp_path):
    for name in ("kaldifst", "kaldi_decoder", "soxr"):
        pytest.importorskip(name, reason="needs the decode extra")
    toy.write_folder(tmp_path / "m")
    return tmp_path / "m"
