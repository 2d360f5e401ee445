"""Against Kaldi's results for a tiny extractor; data/ivector/make.sh made them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.features import ivector
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader

EXTRACT = ("ivector-extract-online2", "--config=extractor.conf")
TABLES = ("ark:spk2utt", "ark:feats.txt", "ark:ours")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data" / "ivector", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read(name):
    return dict(TableReader(f"ark:{name}", MATRIX))


def assert_like_kaldi(name):
    ours, kaldis = read("ours"), read(f"{name}.ark")
    assert list(ours) == list(kaldis)
    for key, expected in kaldis.items():
        np.testing.assert_allclose(ours[key], expected, atol=1e-4)


@pytest.mark.parametrize("block", [512, 10, 1])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain", ""),
        ("repeat", "--repeat --ivector-period=7"),
        ("limited", "--max-count=1 --online-cmvn-iextractor"),
        ("greedy", "--greedy-ivector-extractor"),
        ("weighted", "--frame-weights-rspecifier=ark:vad.ark"),
    ],
)
def test_ivectors(tool, monkeypatch, name, options, block):
    monkeypatch.setattr(ivector, "_BLOCK_FRAMES", block)
    tool(*EXTRACT, *options.split(), *TABLES)
    assert_like_kaldi(name)


def test_the_exact_solver_takes_over(tool, monkeypatch):
    monkeypatch.setattr(ivector._ivector, "improve", lambda *_: False)
    tool(*EXTRACT, *TABLES)
    assert_like_kaldi("plain")


def test_library_call_leaves_out_pitch():
    extractor = ivector.IvectorExtractor(ivector.read_ivector_options("extractor.conf"))
    features = read("feats.txt")["b1"]
    for given in (features, np.hstack([features, features])):
        np.testing.assert_allclose(extractor(given), read("plain.ark")["b1"], atol=1e-4)
    with pytest.raises(NnetkitError, match=r"dimension 2, but .* needs 3"):
        extractor(features[:, :2])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--diag-ubm=final.ie", "expected a diagonal GMM, such as final.dubm, found an i-vector"),
        ("--ivector-extractor=final.dubm", "found a GMM"),
        ("--lda-matrix=global.stats", "global.stats has 4 columns"),
        ("--splice-config=", "--splice-config is not set"),
    ],
)
def test_wrong_parts(error_of, option, message):
    assert message in error_of(*EXTRACT, option, *TABLES)


def test_converted_line_endings(error_of):
    path = Path("final.ie")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "final.ie: the line endings" in error_of(*EXTRACT, *TABLES)


def test_online_cmvn(tool):
    options = ("--config=cmvn.conf", "--norm-vars", "--spk2utt=ark:spk2utt")
    tool("apply-cmvn-online", *options, "global.stats", *TABLES[1:])
    assert_like_kaldi("online-cmvn")


def test_vad(tool):
    tool("compute-vad", "--vad-energy-threshold=0", "--vad-frames-context=1", *TABLES[1:])
    assert Path("ours").read_bytes() == Path("vad.ark").read_bytes()
