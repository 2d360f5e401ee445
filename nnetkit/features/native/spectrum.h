/* From samples to filterbank energies. Each vector lane holds one frame. */
#ifndef NNETKIT_SPECTRUM_H
#define NNETKIT_SPECTRUM_H

#include <stdint.h>

typedef struct {
    int length, shift, fft_size; /* in samples; fft_size is even and at least length */
    float dither, preemphasis;
    int remove_mean, raw_energy, use_power;
    const float *window;  /* length */
    const float *twiddle; /* fft_size pairs: exp(-2 pi i k / fft_size) */
    int n_filters;
    const float *filters;  /* n_filters x fft_size / 2 */
    const int32_t *ranges; /* n_filters pairs: where each filter is not zero */
} spectrum_setup;

/* Writes n_frames rows of n_filters + 1 values: the filters' outputs, then the frame's energy.
   The first frame begins at samples[start]; beyond its ends the signal is mirrored.
   A frame's dither depends only on `seed` and its number. Returns 0 if memory ran out. */
int spectrum_frames(const spectrum_setup *setup, const float *samples, int64_t n_samples,
                    int64_t start, int64_t first_frame, int64_t n_frames, uint32_t seed,
                    float *out);

/* out = rows x matrix. Unlike with BLAS, a row's bits do not depend on the rows beside it. */
void spectrum_project(const float *rows, int64_t n_rows, int width, const float *matrix,
                      int out_width, float *out);

#endif
