"""The shell around native/spectrum.c."""

from libc.stdint cimport int32_t, int64_t, uint32_t

import numpy as np


cdef extern from "spectrum.c" nogil:
    ctypedef struct spectrum_setup:
        int length, shift, fft_size
        float dither, preemphasis
        int remove_mean, raw_energy, use_power
        const float *window
        const float *twiddle
        int n_filters
        const float *filters
        const int32_t *ranges

    int spectrum_frames(const spectrum_setup *setup, const float *samples, int64_t n_samples,
                        int64_t start, int64_t first_frame, int64_t n_frames, uint32_t seed,
                        float *out)
    void spectrum_project(const float *rows, int64_t n_rows, int width, const float *matrix,
                          int out_width, float *out)


cdef class FilterBank:
    cdef spectrum_setup setup
    cdef float[::1] window, twiddle
    cdef float[:, ::1] filters
    cdef int32_t[:, ::1] ranges

    def __init__(self, window, filters, *, int shift, float dither, float preemphasis,
                 bint remove_mean, bint raw_energy, bint use_power):
        n_filters, n_bins = filters.shape
        if not (0 < len(window) <= 2 * n_bins and n_filters > 0 and shift > 0):
            raise ValueError("the window, the filters and the shift do not fit together")
        used = filters != 0
        ranges = [used.argmax(axis=1), n_bins - np.flip(used, axis=1).argmax(axis=1)]
        turns = np.exp(np.arange(2 * n_bins) * (-1j * np.pi / n_bins))
        self.window = np.array(window, np.float32)
        self.twiddle = turns.astype(np.complex64).view(np.float32)
        self.filters = np.array(filters, np.float32, order="C")
        self.ranges = np.stack(ranges, axis=1).astype(np.int32)
        self.setup = spectrum_setup(
            len(window), shift, 2 * n_bins, dither, preemphasis, remove_mean, raw_energy, use_power,
            &self.window[0], &self.twiddle[0], n_filters, &self.filters[0, 0], &self.ranges[0, 0],
        )

    def energies(self, const float[::1] samples, int64_t start, int64_t first_frame,
                 int64_t n_frames, uint32_t seed):
        if samples.shape[0] == 0 or n_frames <= 0:
            raise ValueError("there are no frames to compute")
        result = np.empty((n_frames, self.setup.n_filters + 1), np.float32)
        cdef float[:, ::1] out = result
        cdef int succeeded
        with nogil:
            succeeded = spectrum_frames(&self.setup, &samples[0], samples.shape[0], start,
                                        first_frame, n_frames, seed, &out[0, 0])
        if not succeeded:
            raise MemoryError
        return result


def project(const float[:, ::1] rows, const float[:, ::1] matrix, float[:, ::1] out):
    if not (
        rows.shape[0] == out.shape[0] > 0
        and rows.shape[1] == matrix.shape[0] > 0
        and matrix.shape[1] == out.shape[1] > 0
    ):
        raise ValueError("the matrices do not fit together")
    with nogil:
        spectrum_project(&rows[0, 0], rows.shape[0], rows.shape[1], &matrix[0, 0], out.shape[1],
                         &out[0, 0])
