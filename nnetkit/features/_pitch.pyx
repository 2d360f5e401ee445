# distutils: language = c++
"""The shell around native/pitch.hpp."""

from libc.stdint cimport int64_t

import numpy as np


cdef extern from "pitch.hpp" nogil:
    cdef struct Framing "pitch::Framing":
        int length, shift, first_lag, last_lag
        float preemphasis

    void native_correlate "pitch::correlate"(
        const Framing &framing, const float *signal, int64_t signal_size, int64_t start,
        int64_t num_frames, float *products, float *energies) except +

    cdef cppclass NativeLags "pitch::Lags":
        int num_measured
        void assign(const float *seconds, int states, const float *weights, int measured) except +

    cdef cppclass NativeSearch "pitch::Search":
        NativeSearch(const NativeLags &lags, float soft_min_f0, float step_cost) except +
        int64_t size()
        void add_frame(const float *search_nccf, const float *output_nccf) except +
        void redo(const float *search_nccf)
        void trace_back(int64_t count, float *out)
        int count_undecided(int most)
        void keep_last(int64_t count)


def correlate(const float[::1] signal, int64_t start, int64_t num_frames, *, int length, int shift,
              int first_lag, int last_lag, float preemphasis):
    if not (signal.shape[0] > 0 and num_frames > 0 and length > 0 and 0 <= first_lag <= last_lag):
        raise ValueError("there is nothing to correlate")
    cdef Framing framing = Framing(length, shift, first_lag, last_lag, preemphasis)
    result = np.empty((2, num_frames, last_lag - first_lag + 1), np.float32)
    cdef float[:, :, ::1] out = result
    with nogil:
        native_correlate(framing, &signal[0], signal.shape[0], start, num_frames, &out[0, 0, 0],
                         &out[1, 0, 0])
    return result[0], result[1]


cdef class Lags:
    cdef NativeLags native

    def __cinit__(self, const float[::1] seconds, const float[:, ::1] weights):
        if not (0 < seconds.shape[0] == weights.shape[1] < 2**15 and weights.shape[0] > 0):
            raise ValueError("the lags and their weights do not fit together")
        self.native.assign(&seconds[0], seconds.shape[0], &weights[0, 0], weights.shape[0])


cdef class LagSearch:
    cdef NativeSearch *native
    cdef Lags lags  # which the native search refers to

    def __cinit__(self, Lags lags not None, float soft_min_f0, float step_cost):
        self.lags = lags
        self.native = new NativeSearch(lags.native, soft_min_f0, step_cost)

    def __dealloc__(self):
        del self.native

    cdef check_shape(self, const float[:, ::1] nccf, int64_t rows):
        if nccf.shape[0] != rows or nccf.shape[1] != self.lags.native.num_measured:
            raise ValueError("the correlations have the wrong shape")

    def add_frames(self, const float[:, ::1] search_nccf, const float[:, ::1] output_nccf):
        cdef int64_t row, rows = search_nccf.shape[0]
        self.check_shape(search_nccf, rows)
        self.check_shape(output_nccf, rows)
        with nogil:
            for row in range(rows):
                self.native.add_frame(&search_nccf[row, 0], &output_nccf[row, 0])

    def redo(self, const float[:, ::1] search_nccf):
        self.check_shape(search_nccf, self.native.size())
        if search_nccf.shape[0]:
            with nogil:
                self.native.redo(&search_nccf[0, 0])

    def trace_back(self, int64_t count):
        if not 0 <= count <= self.native.size():
            raise ValueError("these frames have been dropped")
        result = np.empty((count, 2), np.float32)
        cdef float[:, ::1] out = result
        if count:
            self.native.trace_back(count, &out[0, 0])
        return result

    def count_undecided(self, int most):
        return self.native.count_undecided(most)

    def keep_last(self, int64_t count):
        self.native.keep_last(max(count, 0))
