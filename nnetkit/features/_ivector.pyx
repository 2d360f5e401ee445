"""The shell around native/ivector.c, which trusts the shapes that are checked here."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef extern from "ivector.c" nogil:
    ctypedef struct ivector_model:
        int n_gaussians, feature_dim, dim
        const float *projections
        const float *quadratics

    void ivector_select(const float *likelihoods, const float *weights, int64_t n_frames,
                        int n_gaussians, int width, float min_post, float scale, int32_t *chosen,
                        float *shares)
    int ivector_accumulate(const ivector_model *model, const float *features,
                           const int32_t *chosen, const float *shares, int64_t n_frames, int width,
                           double *linear, double *quadratic, double *count)
    int ivector_improve(int dim, const double *quadratic, const double *linear, double prior,
                        double offset, int n_steps, double *x)


cdef class Frames:
    cdef ivector_model model
    cdef const float[:, :, ::1] projections
    cdef const float[:, ::1] quadratics, features
    cdef int32_t[:, ::1] chosen
    cdef float[:, ::1] shares

    def __init__(self, const float[:, :, ::1] projections, const float[:, ::1] quadratics,
                 const float[:, ::1] features, const float[:, ::1] likelihoods,
                 const float[::1] weights, *, int width, float min_post, float scale):
        cdef int64_t n_frames = features.shape[0]
        cdef int n_gaussians = projections.shape[0], dim = projections.shape[2]
        if not (
            n_frames == likelihoods.shape[0] == weights.shape[0] > 0
            and n_gaussians == quadratics.shape[0] == likelihoods.shape[1] >= width > 0
            and features.shape[1] == projections.shape[1] > 0
            and quadratics.shape[1] == dim * (dim + 1) // 2 > 0
        ):
            raise ValueError("the frames and the extractor do not fit together")
        self.projections, self.quadratics, self.features = projections, quadratics, features
        self.model = ivector_model(
            n_gaussians, features.shape[1], dim, &projections[0, 0, 0], &quadratics[0, 0]
        )
        self.chosen = np.empty((n_frames, width), np.int32)
        self.shares = np.empty((n_frames, width), np.float32)
        with nogil:
            ivector_select(&likelihoods[0, 0], &weights[0], n_frames, n_gaussians, width,
                           min_post, scale, &self.chosen[0, 0], &self.shares[0, 0])

    def add_to(self, double[::1] stats, int64_t start, int64_t end):
        cdef int dim = self.model.dim, succeeded
        if stats.shape[0] != 1 + dim + self.quadratics.shape[1]:
            raise ValueError("the statistics and the extractor do not fit together")
        if not 0 <= start <= end <= self.features.shape[0]:
            raise ValueError("there are no such frames")
        if start == end:
            return
        with nogil:
            succeeded = ivector_accumulate(
                &self.model, &self.features[start, 0], &self.chosen[start, 0],
                &self.shares[start, 0], end - start, self.chosen.shape[1],
                &stats[1], &stats[1 + dim], &stats[0],
            )
        if not succeeded:
            raise MemoryError


def improve(double[::1] ivector, const double[::1] stats, double prior, double offset, int n_steps):
    cdef int dim = ivector.shape[0], result
    if dim == 0 or stats.shape[0] != 1 + dim + dim * (dim + 1) // 2:
        raise ValueError("the statistics and the i-vector do not fit together")
    with nogil:
        result = ivector_improve(dim, &stats[1 + dim], &stats[1], prior, offset, n_steps,
                                 &ivector[0])
    if result < 0:
        raise MemoryError
    return result == 1
