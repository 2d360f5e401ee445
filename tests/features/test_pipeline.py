from pathlib import Path

import numpy as np
import pytest

from nnetkit import TableReader
from nnetkit.features.ivector import IvectorExtractor, read_ivector_options
from nnetkit.features.ivector_stream import IvectorStream
from nnetkit.features.pipeline import (
    FeaturePipeline,
    GlobalCmvn,
    OnlineFeatures,
    RecordingCmvnOptions,
    spectral_features,
)
from nnetkit.features.windowed_cmvn import OnlineCmvnOptions
from nnetkit.io.conf_file import ConfFile

FBANK = ConfFile.parse(["--sample-frequency=8000", "--num-mel-bins=3", "--snip-edges=false"], "")
NOISE = np.random.default_rng(0).normal(0, 1000, 30_011).astype(np.float32)


@pytest.fixture
def extractor(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "data/ivector")
    return IvectorExtractor(read_ivector_options("extractor.conf"))


def taken_by_sevens(pipeline, rate, cuts):
    stream, taken = OnlineFeatures(pipeline, rate), []
    for piece in np.split(NOISE, cuts):
        stream.accept(piece)
        while stream.available >= 7:
            taken.append(stream.take(7))
    stream.finish()
    while stream.available:
        taken.append(stream.take(7))
    frames, ivectors = zip(*taken)
    return np.concatenate(frames), np.array(ivectors)


@pytest.mark.parametrize("rate", [8000, 44100, 6000])
@pytest.mark.parametrize("cmvn", ["online", "recording"])
def test_the_pieces_of_the_audio_change_no_bit(extractor, rate, cmvn):
    online = GlobalCmvn(OnlineCmvnOptions(), np.array([[5.0, 6, 7, 1], [50, 60, 70, 0]]))
    modes = (online, None) if cmvn == "online" else (None, RecordingCmvnOptions())
    pipeline = FeaturePipeline(spectral_features("fbank", FBANK), *modes, extractor)
    frames, ivectors = taken_by_sevens(pipeline, rate, [])
    cuts = np.sort(np.random.default_rng(1).integers(0, len(NOISE), 200))
    for ours, whole in zip(
        taken_by_sevens(pipeline, rate, [0, *cuts]), (frames, ivectors), strict=True
    ):
        np.testing.assert_array_equal(ours, whole)
    whole = OnlineFeatures(pipeline, rate)
    whole.accept(NOISE)
    whole.finish()
    np.testing.assert_allclose(whole.take_as_utterance(whole.available)[0], frames, atol=1e-5)


def test_a_streamed_ivector_equals_the_offline_one(extractor):
    features, stream = TableReader("feats.txt")["b1"], IvectorStream(extractor)
    for piece in np.split(features[: 21 + extractor.splice.right_context], [0, 1, 9]):
        stream.accept(piece)
        ivector = stream.estimate()
    np.testing.assert_allclose(ivector, extractor(features)[2], atol=1e-4)


def test_frames_that_turn_out_to_be_silence_leave_the_ivector(extractor):
    features, stream = TableReader("feats.txt")["b1"], IvectorStream(extractor)
    stream.accept(features[: 21 + extractor.splice.right_context])
    with_all = stream.estimate()
    stream.set_weights(10, np.float32([1, 1, 0]))
    expected = extractor(features, weights=np.arange(len(features)) < 12)[2]
    np.testing.assert_allclose(stream.estimate(), expected, atol=1e-4)
    assert np.abs(with_all - expected).max() > 0.01
