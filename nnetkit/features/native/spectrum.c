#include "spectrum.h"

#include <math.h>
#include <string.h>

#include "clones.h"

enum { LANES = 8, ROW_GROUP = 4 };
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef struct {
    floats re, im;
} phasor;

#define ROTATED(re, im, w) ((phasor){(re) * (w)[0] - (im) * (w)[1], (re) * (w)[1] + (im) * (w)[0]})

static int64_t mirrored(int64_t index, int64_t size) {
    if (index >= 0 && index < size) return index;
    if (index < 0) index = -1 - index;
    index %= 2 * size;
    return index < size ? index : 2 * size - 1 - index;
}

/* Lanes past `used` repeat the last frame. */
CLONED static void gather(const spectrum_setup *setup, const float *samples, int64_t n_samples,
                          int64_t start, int used, floats *frame) {
    const int length = setup->length;
    int64_t at[LANES];
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = start + (int64_t)(lane < used ? lane : used - 1) * setup->shift;
    if (start >= 0 && at[LANES - 1] + length <= n_samples) {
        for (int i = 0; i < length; i++) {
            const float *x = samples + i;
            frame[i] = (floats){x[at[0]], x[at[1]], x[at[2]], x[at[3]],
                                x[at[4]], x[at[5]], x[at[6]], x[at[7]]};
        }
        return;
    }
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < length; i++)
            frame[i][lane] = samples[mirrored(at[lane] + i, n_samples)];
}

/* Hashes a counter, and sums the four bytes of each word for a bell-shaped distribution. */
CLONED static void add_dither(const spectrum_setup *setup, uint32_t seed, int64_t first_frame,
                              floats *frame) {
    const float scale = setup->dither / sqrtf(4 * (256 * 256 - 1) / 12.0f);
    const words numbers = (words){0, 1, 2, 3, 4, 5, 6, 7} + (uint32_t)first_frame;
    words counter = numbers * (uint32_t)setup->length * 0x9E3779B9u + seed;
    for (int i = 0; i < setup->length; i++, counter += 0x9E3779B9u) {
        words bits = (counter ^ counter >> 16) * 0x85EBCA6Bu;
        bits = (bits ^ bits >> 13 ^ seed) * 0xC2B2AE35u;
        bits ^= bits >> 16;
        const words pairs = (bits & 0x00FF00FFu) + (bits >> 8 & 0x00FF00FFu);
        const ints centred = (ints)((pairs & 0xFFFFu) + (pairs >> 16)) - 2 * 255;
        frame[i] += __builtin_convertvector(centred, floats) * scale;
    }
}

/* Mean removal, pre-emphasis, the window and zero padding. */
CLONED static void shape(const spectrum_setup *setup, floats *frame, floats *energy) {
    const int length = setup->length;
    const float preemphasis = setup->preemphasis, *window = setup->window;
    floats mean = {0}, raw = {0}, windowed = {0};
    if (setup->remove_mean) {
        for (int i = 0; i < length; i++) mean += frame[i];
        mean /= (float)length;
    }
    floats previous = frame[0] - mean;
    for (int i = 0; i < length; i++) {
        const floats sample = frame[i] - mean;
        const floats shaped = (sample - previous * preemphasis) * window[i];
        raw += sample * sample;
        windowed += shaped * shaped;
        frame[i] = shaped;
        previous = sample;
    }
    memset(frame + length, 0, (size_t)(setup->fft_size - length) * sizeof(floats));
    *energy = setup->raw_energy ? raw : windowed;
}

/* A Stockham pass splits `stride` interleaved transforms of 4 * `part` points each. */
CLONED static void pass_of_four(int part, int stride, const float *twiddle,
                                const phasor *restrict in, phasor *restrict out) {
    const int gap = part * stride;
    for (int p = 0; p < part; p++) {
        const int turn = 4 * p * stride;
        const float *w1 = twiddle + turn, *w2 = w1 + turn, *w3 = w2 + turn;
        const phasor *x = in + p * stride;
        phasor *y = out + 4 * p * stride;
        for (int q = 0; q < stride; q++, x++, y++) {
            const floats sum_re = x[0].re + x[2 * gap].re, sum_im = x[0].im + x[2 * gap].im;
            const floats dif_re = x[0].re - x[2 * gap].re, dif_im = x[0].im - x[2 * gap].im;
            const floats odd_re = x[gap].re + x[3 * gap].re, odd_im = x[gap].im + x[3 * gap].im;
            const floats rot_re = x[gap].im - x[3 * gap].im, rot_im = x[3 * gap].re - x[gap].re;
            y[0] = (phasor){sum_re + odd_re, sum_im + odd_im};
            y[stride] = ROTATED(dif_re + rot_re, dif_im + rot_im, w1);
            y[2 * stride] = ROTATED(sum_re - odd_re, sum_im - odd_im, w2);
            y[3 * stride] = ROTATED(dif_re - rot_re, dif_im - rot_im, w3);
        }
    }
}

/* The same for any radix, by the definition of the transform. */
CLONED static void pass_of_any(int radix, int part, int stride, const float *twiddle,
                               const phasor *restrict in, phasor *restrict out) {
    const int gap = part * stride;
    for (int p = 0; p < part; p++)
        for (int k = 0; k < radix; k++)
            for (int q = 0; q < stride; q++) {
                const phasor *x = in + p * stride + q;
                floats re = x->re, im = x->im;
                for (int j = 1, turn = k; j < radix; j++) {
                    x += gap;
                    const phasor term = ROTATED(x->re, x->im, twiddle + 4 * turn * gap);
                    re += term.re;
                    im += term.im;
                    turn += turn + k < radix ? k : k - radix;
                }
                out[(radix * p + k) * stride + q] = ROTATED(re, im, twiddle + 4 * p * k * stride);
            }
}

/* The complex transform of `size` points. Returns whichever buffer holds the result. */
static phasor *transform(int size, const float *twiddle, phasor *data, phasor *spare) {
    for (int stride = 1, radix; size > 1; size /= radix, stride *= radix) {
        if (size % 4 == 0) {
            radix = 4;
            pass_of_four(size / 4, stride, twiddle, data, spare);
        } else {
            for (radix = 2; size % radix;) radix++;
            pass_of_any(radix, size / radix, stride, twiddle, data, spare);
        }
        phasor *result = spare;
        spare = data;
        data = result;
    }
    return data;
}

/* `packed` is the transform of even samples + i * odd samples; two bins come from each pair. */
CLONED static void unpack_power(int size, const float *twiddle, const phasor *restrict packed,
                                floats *restrict power) {
    power[0] = (packed->re + packed->im) * (packed->re + packed->im);
    for (int k = 1; 2 * k <= size; k++) {
        const phasor *low = packed + k, *high = packed + size - k;
        const floats re = low->re + high->re, im = low->im - high->im;
        const phasor odd = ROTATED(low->im + high->im, high->re - low->re, twiddle + 2 * k);
        power[k] = ((re + odd.re) * (re + odd.re) + (im + odd.im) * (im + odd.im)) * 0.25f;
        power[size - k] = ((re - odd.re) * (re - odd.re) + (im - odd.im) * (im - odd.im)) * 0.25f;
    }
}

CLONED static void apply_filters(const spectrum_setup *setup, floats *power, int used, float *out) {
    const int size = setup->fft_size / 2, width = setup->n_filters + 1;
    if (!setup->use_power)
        for (int k = 0; k < size; k++)
            for (int lane = 0; lane < LANES; lane++) power[k][lane] = sqrtf(power[k][lane]);
    for (int filter = 0; filter < setup->n_filters; filter++) {
        const float *weights = setup->filters + (size_t)filter * size;
        floats sum = {0};
        for (int k = setup->ranges[2 * filter]; k < setup->ranges[2 * filter + 1]; k++)
            sum += power[k] * weights[k];
        for (int lane = 0; lane < used; lane++) out[lane * width + filter] = sum[lane];
    }
}

int spectrum_frames(const spectrum_setup *setup, const float *samples, int64_t n_samples,
                    int64_t start, int64_t first_frame, int64_t n_frames, uint32_t seed,
                    float *out) {
    const int size = setup->fft_size / 2, width = setup->n_filters + 1;
    void *memory;
    if (posix_memalign(&memory, 64, (2 * (size_t)size + 1) * sizeof(phasor))) return 0;
    phasor *first = memory, *second = first + size;
    floats *frame = memory, *energy = &second[size].re;
    for (int64_t done = 0; done < n_frames; done += LANES, out += LANES * width) {
        const int used = n_frames - done < LANES ? (int)(n_frames - done) : LANES;
        gather(setup, samples, n_samples, start + done * setup->shift, used, frame);
        if (setup->dither != 0) add_dither(setup, seed, first_frame + done, frame);
        shape(setup, frame, energy);
        const phasor *packed = transform(size, setup->twiddle, first, second);
        floats *power = (floats *)(packed == first ? second : first);
        unpack_power(size, setup->twiddle, packed, power);
        apply_filters(setup, power, used, out);
        for (int lane = 0; lane < used; lane++) out[lane * width + width - 1] = (*energy)[lane];
    }
    free(memory);
    return 1;
}

/* Several rows at a time, so that the additions do not wait for each other. */
CLONED static void project_rows(const float *const *rows, int width, const float *matrix,
                                int out_width, float *const *out) {
    for (int j = 0; j < out_width; j += LANES) {
        const int first = j + LANES <= out_width ? j : out_width - LANES; /* the last overlaps */
        floats sums[ROW_GROUP] = {{0}}, weights;
        for (int i = 0; i < width; i++) {
            memcpy(&weights, matrix + i * out_width + first, sizeof weights);
            for (int r = 0; r < ROW_GROUP; r++) sums[r] += weights * rows[r][i];
        }
        for (int r = 0; r < ROW_GROUP; r++) {
            const floats sum = sums[r];
            memcpy(out[r] + first, &sum, sizeof sum);
        }
    }
}

void spectrum_project(const float *rows, int64_t n_rows, int width, const float *matrix,
                      int out_width, float *out) {
    if (out_width < LANES) {
        for (int64_t row = 0; row < n_rows; row++, rows += width)
            for (int j = 0; j < out_width; j++) {
                float sum = 0;
                for (int i = 0; i < width; i++) sum += rows[i] * matrix[i * out_width + j];
                *out++ = sum;
            }
        return;
    }
    for (int64_t row = 0; row < n_rows; row += ROW_GROUP) {
        const float *from[ROW_GROUP];
        float *to[ROW_GROUP];
        for (int r = 0; r < ROW_GROUP; r++) { /* a short group repeats the last row */
            const int64_t at = row + r < n_rows ? row + r : n_rows - 1;
            from[r] = rows + at * width;
            to[r] = out + at * out_width;
        }
        project_rows(from, width, matrix, out_width, to);
    }
}
