"""Filterbank and MFCC features."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option, option_group
from nnetkit.features._spectrum import FilterBank, project
from nnetkit.features.frames import FrameOptions, Framing, window
from nnetkit.features.mel import MelOptions, mel_filters

_LOG_FLOOR = 2.0**-23  # the precision of float32
_BLOCK_FRAMES = 1024


@dataclass
class SpectralOptions:
    frame: FrameOptions = option_group(FrameOptions)
    mel: MelOptions = option_group(MelOptions)
    energy_floor: float = option(0.0, "Least energy that a frame is given, before the logarithm")
    raw_energy: bool = option(True, "Measure the energy before pre-emphasis and the window")
    htk_compat: bool = option(False, "Put the energy, or C0 times sqrt(2), last as HTK does")


@dataclass
class FbankOptions(SpectralOptions):
    use_energy: bool = option(False, "Add a column with the frame's log energy")
    use_log_fbank: bool = option(True, "Take the logarithm of the filters' outputs")
    use_power: bool = option(True, "Filter the power spectrum; if false, the magnitudes")


@dataclass
class MfccOptions(SpectralOptions):
    use_energy: bool = option(True, "Put the frame's log energy in the place of C0")
    num_ceps: int = option(13, "Number of coefficients, counting C0")
    cepstral_lifter: float = option(22.0, "Length of the sine that scales them; 0 scales none")


class SpectralFeatures:
    """What Fbank and Mfcc share. One object serves many utterances and several threads."""

    dim: int

    def __init__(self, options: SpectralOptions, use_power: bool = True) -> None:
        frame = options.frame
        if not 0 <= frame.preemphasis_coefficient <= 1:
            raise UsageError("--preemphasis-coefficient must be from 0 to 1")
        self.framing = Framing(frame)
        self.rate = frame.sample_frequency
        self._options, self._use_power = options, use_power
        self._filter_bank = lru_cache(64)(self._make_filter_bank)
        self._resampler = lru_cache(8)(self._make_resampler)
        self._filter_bank(1.0)  # reports bad options before any audio is read
        self._floors = np.full(options.mel.num_mel_bins + 1, _LOG_FLOOR, np.float32)
        self._floors[-1] = max(options.energy_floor, _LOG_FLOOR)

    def __reduce__(self) -> tuple[type, tuple[SpectralOptions]]:
        return type(self), (self._options,)

    def __call__(
        self, samples: np.ndarray, rate: float, key: str = "", warp: float = 1.0
    ) -> np.ndarray:
        """The features of one channel, on the 16-bit scale. `key` seeds the dither."""
        if np.ndim(samples) != 1:
            raise NnetkitError(f"expected one channel of samples, found shape {np.shape(samples)}")
        if rate != self.rate:
            samples = self._resampler(rate)(samples)
        return self.frames(samples, range(self.framing.count(len(samples))), 0, key, warp)

    def frames(
        self, samples: np.ndarray, wanted: range, offset: int, key: str = "", warp: float = 1.0
    ) -> np.ndarray:
        """Some frames of a signal, of which `samples` holds the part from `offset` on."""
        samples = np.ascontiguousarray(samples, np.float32)
        bank = self._filter_bank(warp)
        seed = zlib.crc32(key.encode(errors="surrogateescape"))
        features = np.empty((len(wanted), self.dim), np.float32)
        for row in range(0, len(wanted), _BLOCK_FRAMES):
            first = wanted[row]
            out, start = features[row : row + _BLOCK_FRAMES], self.framing.start(first) - offset
            self._finish(bank.energies(samples, start, first, len(out), seed), out)
        return features

    def _finish(self, energies: np.ndarray, out: np.ndarray) -> None:
        """Turn rows of filter outputs, each followed by the frame's energy, into features."""
        raise NotImplementedError

    def _make_filter_bank(self, warp: float) -> FilterBank:
        frame = self._options.frame
        return FilterBank(
            window(frame, self.framing.length),
            mel_filters(self._options.mel, self.rate, self.framing.fft_size, warp),
            shift=self.framing.shift,
            dither=frame.dither,
            preemphasis=frame.preemphasis_coefficient,
            remove_mean=frame.remove_dc_offset,
            raw_energy=self._options.raw_energy,
            use_power=self._use_power,
        )

    def _make_resampler(self, rate: float) -> Callable[[np.ndarray], np.ndarray]:
        from nnetkit.features.resample import Resampler

        frame, down = self._options.frame, rate > self.rate
        if not (frame.allow_downsample if down else frame.allow_upsample):
            raise NnetkitError(
                f"the audio's sample rate is {rate:.10g} Hz, but the features are set up for "
                f"{self.rate:.10g} Hz; set --sample-frequency={rate:.10g}, "
                f"or --allow-{'down' if down else 'up'}sample=true to resample"
            )
        return Resampler(int(rate), int(self.rate))


class Fbank(SpectralFeatures):
    def __init__(self, options: FbankOptions) -> None:
        super().__init__(options, options.use_power)
        self.dim = options.mel.num_mel_bins + options.use_energy
        self._use_log = options.use_log_fbank
        self._energy_first = options.use_energy and not options.htk_compat

    def _finish(self, energies: np.ndarray, out: np.ndarray) -> None:
        logged = np.s_[:] if self._use_log else np.s_[-1:]
        values = energies[:, logged]
        np.log(np.maximum(values, self._floors[logged], out=values), out=values)
        if self._energy_first:
            out[:, 0], out[:, 1:] = energies[:, -1], energies[:, :-1]
        else:
            out[:] = energies[:, : self.dim]


class Mfcc(SpectralFeatures):
    def __init__(self, options: MfccOptions) -> None:
        super().__init__(options)
        self.dim = options.num_ceps
        self._transform = _cepstral_transform(options)

    def _finish(self, energies: np.ndarray, out: np.ndarray) -> None:
        np.log(np.maximum(energies, self._floors, out=energies), out=energies)
        project(energies, self._transform, out)


def _cepstral_transform(options: MfccOptions) -> np.ndarray:
    """One matrix for the DCT, the lifter, the energy column and the order of the columns."""
    n_filters, lifter = options.mel.num_mel_bins, options.cepstral_lifter
    if not 1 <= options.num_ceps <= n_filters:
        raise UsageError(
            f"--num-ceps={options.num_ceps} must be from 1 to --num-mel-bins, which is {n_filters}"
        )
    orders = np.arange(options.num_ceps)
    transform = np.zeros((n_filters + 1, options.num_ceps))
    angles = np.outer(np.arange(n_filters) + 0.5, orders) * np.pi / n_filters
    transform[:-1] = np.cos(angles) * math.sqrt(2 / n_filters)
    if lifter:
        transform *= 1 + lifter / 2 * np.sin(orders * np.pi / lifter)
    if options.use_energy:
        transform[:-1, 0], transform[-1, 0] = 0, 1
    elif not options.htk_compat:
        transform[:, 0] /= math.sqrt(2)
    if options.htk_compat:
        transform = np.roll(transform, -1, axis=1)
    return transform.astype(np.float32)
