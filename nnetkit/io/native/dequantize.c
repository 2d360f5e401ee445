/* Decodes Kaldi's compressed matrices.
 *
 * Files must equal Kaldi's byte for byte, so which steps round to float and which to double is
 * part of the format, and no multiply may fuse with an add.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off", "no-trapping-math")
#endif

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define CLONED __attribute__((target_clones("avx2", "default")))
#else
#define CLONED
#endif

/* A column's bytes run linearly between four knots: its minimum at 0, its quartiles at 64 and
   192, and its maximum at 255. */
enum { KNOTS = 4, TOP_CODE = 65535, BAND = 8, RUN = 32 };

static void knot_values(const uint16_t *knots, float low, float range, float *values) {
    for (int k = 0; k < KNOTS; k++) values[k] = low + range * (float)(1.0 / TOP_CODE) * knots[k];
}

/* Only the top piece needs double precision; the others scale by a power of two. */
CLONED static void decode_run(const uint8_t *restrict bytes, const float *at,
                              float *restrict values) {
    const float lowest = at[0], lower = at[1], upper = at[2], highest = at[3];
    for (int i = 0; i < RUN; i++) {
        float byte = bytes[i];
        float first = lowest + (lower - lowest) * byte * (1.0f / 64);
        float second = lower + (upper - lower) * (byte - 64) * (1.0f / 128);
        float third = upper + (highest - upper) * (byte - 192) * (1.0 / 63);
        values[i] = byte <= 64 ? first : byte <= 192 ? second : third;
    }
}

/* Bytes lie by column and values by row, so both are taken in tiles. */
CLONED static void decode_columns(const uint8_t *knots, const uint8_t *bytes, size_t rows,
                                  size_t cols, float low, float range, float *restrict values) {
    for (size_t c = 0; c < cols; c += BAND) {
        const size_t width = cols - c < BAND ? cols - c : BAND;
        float at[BAND][KNOTS], tile[BAND][RUN];
        uint16_t codes[BAND][KNOTS];
        memcpy(codes, knots + c * sizeof *codes, width * sizeof *codes);
        for (size_t k = 0; k < width; k++) knot_values(codes[k], low, range, at[k]);
        for (size_t r = 0; r < rows; r += RUN) {
            const size_t height = rows - r < RUN ? rows - r : RUN;
            for (size_t k = 0; k < width; k++) {
                const size_t start = (c + k) * rows + r;
                uint8_t last[RUN] = {0};
                const int fits = start + RUN <= rows * cols;
                if (!fits) memcpy(last, bytes + start, height);
                decode_run(fits ? bytes + start : last, at[k], tile[k]);
            }
            float *out = values + r * cols + c;
            for (size_t i = 0; i < height; i++, out += cols)
                if (width == BAND)
                    for (size_t k = 0; k < BAND; k++) out[k] = tile[k][i];
                else
                    for (size_t k = 0; k < width; k++) out[k] = tile[k][i];
        }
    }
}
