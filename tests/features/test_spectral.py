import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.features.frames import FrameOptions, window
from nnetkit.features.mel import MelOptions, mel_filters
from nnetkit.features.resample import Resampler
from nnetkit.features.spectral import Fbank, FbankOptions, Mfcc, MfccOptions

NOISE = np.random.default_rng(0).normal(0, 1000, 4000).astype("f4")


@pytest.mark.parametrize(("length", "size"), [(400, 512), (400, 400), (154, 154), (200, 256)])
def test_fbank_agrees_with_numpys_transform(length, size):
    frame = FrameOptions(dither=0.0, frame_length=length / 16, round_to_power_of_two=size > length)
    options = FbankOptions(frame=frame)
    frames = np.lib.stride_tricks.sliding_window_view(NOISE.astype(float), length)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    power = abs(np.fft.rfft(frames * window(frame, length), size)[:, :-1]) ** 2
    expected = np.log(power @ mel_filters(options.mel, 16000, size).T)
    np.testing.assert_allclose(Fbank(options)(NOISE, 16000), expected, atol=1e-3)


@pytest.mark.parametrize("count", [5, 13, 16])
def test_mfcc_is_the_cosine_transform_of_fbank(count):
    frame = FrameOptions(dither=0.0)
    options = MfccOptions(frame=frame, num_ceps=count, use_energy=False, cepstral_lifter=0.0)
    basis = np.cos(np.outer(np.arange(23) + 0.5, np.arange(count)) * np.pi / 23)
    expected = Fbank(FbankOptions(frame=frame))(NOISE, 16000) @ (
        basis / np.linalg.norm(basis, axis=0)
    )
    np.testing.assert_allclose(Mfcc(options)(NOISE, 16000), expected, atol=1e-4)


def test_dither_depends_on_the_key_alone():
    mfcc, silence = Mfcc(MfccOptions()), np.zeros(16000)
    first, other, again = (mfcc(silence, 16000, key) for key in "aba")
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.99
    assert np.exp(first[:, 0]).mean() / 400 == pytest.approx(1, abs=0.03)  # its variance


def test_a_filter_between_two_fft_bins_gives_kaldis_floor(capsys):
    features = Fbank(FbankOptions(mel=MelOptions(num_mel_bins=128)))(NOISE, 16000)
    assert np.flatnonzero(features.min(axis=0) < 0).tolist() == [3]
    np.testing.assert_allclose(features[:, 3], -15.94238, atol=1e-5)
    assert "1 of the 128 mel filters" in capsys.readouterr().err


@pytest.mark.parametrize("warp", [0, np.nan, 100])
def test_a_senseless_warp_is_refused(warp):
    with pytest.raises(NnetkitError, match="warp factor"):
        Mfcc(MfccOptions())(NOISE, 16000, warp=warp)


def test_a_wrong_rate_gives_both():
    with pytest.raises(NnetkitError, match=r"is 8000 Hz.*for 16000 Hz.*--allow-upsample"):
        Mfcc(MfccOptions())(NOISE, 8000)


@pytest.mark.parametrize(("old", "new"), [(44100, 16000), (8000, 16000)])
def test_resampling_keeps_a_tone(old, new):
    before, after = (np.sin(2 * np.pi * 440 * np.arange(rate) / rate) for rate in (old, new))
    np.testing.assert_allclose(Resampler(old, new)(before)[50:-50], after[50:-50], atol=5e-3)
