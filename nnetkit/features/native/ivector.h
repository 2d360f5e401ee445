/* The steps of online i-vector estimation that are not large matrix products. */
#ifndef NNETKIT_IVECTOR_H
#define NNETKIT_IVECTOR_H

#include <stdint.h>

typedef struct {
    int n_gaussians, feature_dim, dim;
    const float *projections; /* n_gaussians x feature_dim x dim: precision times M */
    const float *quadratics;  /* n_gaussians lower triangles, by rows, of M' precision M */
} ivector_model;

/* Picks each frame's likeliest Gaussians, at most `width`, and drops those whose share is below
   min_post / |weight|. The shares sum to the frame's weight times `scale`; unused places get 0. */
void ivector_select(const float *likelihoods, const float *weights, int64_t n_frames,
                    int n_gaussians, int width, float min_post, float scale, int32_t *chosen,
                    float *shares);

/* Adds frames to `linear` (dim) and `quadratic` (a lower triangle), and their shares to `count`.
   Returns 0 if memory ran out. */
int ivector_accumulate(const ivector_model *model, const float *features, const int32_t *chosen,
                       const float *shares, int64_t n_frames, int width, double *linear,
                       double *quadratic, double *count);

/* Conjugate gradient steps on (quadratic + prior I) x = linear + prior * offset * e0, from the
   given x. Returns 1; or 0, with x unchanged, if the residual grew; or -1 if memory ran out. */
int ivector_improve(int dim, const double *quadratic, const double *linear, double prior,
                    double offset, int n_steps, double *x);

#endif
