#include "ivector.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "clones.h"

enum { SCAN = 16, GROUP = 4, TILE = 20 };
typedef float floats __attribute__((vector_size(32), aligned(4)));
typedef int32_t ints __attribute__((vector_size(32)));
typedef double doubles __attribute__((vector_size(32), aligned(8)));

CLONED static float highest(const float *values, int size) {
    float best = -INFINITY;
    floats lanes = (floats){0} + best;
    int i = 0;
    for (; i + 8 <= size; i += 8) {
        const floats next = *(const floats *)(values + i);
        const ints higher = next > lanes;
        lanes = (floats)(((ints)next & higher) | ((ints)lanes & ~higher));
    }
    for (int lane = 0; lane < 8; lane++) best = lanes[lane] > best ? lanes[lane] : best;
    for (; i < size; i++) best = values[i] > best ? values[i] : best;
    return best;
}

/* Up to `width` of the values above `bar`, highest first. Returns how many. */
CLONED static int best_above(const float *values, int size, float bar, int width, int32_t *chosen,
                             float *kept) {
    int count = 0;
    for (int first = 0; first < size; first += SCAN) {
        const int end = first + SCAN < size ? first + SCAN : size;
        if (end - first == SCAN) {
            const floats *run = (const floats *)(values + first);
            const ints above = (run[0] > bar) | (run[1] > bar);
            uint64_t words[4];
            memcpy(words, &above, sizeof words);
            if (!(words[0] | words[1] | words[2] | words[3])) continue;
        }
        for (int i = first; i < end; i++) {
            if (!(values[i] > bar)) continue;
            int place = count < width ? count++ : width - 1;
            for (; place > 0 && kept[place - 1] < values[i]; place--) {
                kept[place] = kept[place - 1];
                chosen[place] = chosen[place - 1];
            }
            kept[place] = values[i];
            chosen[place] = i;
            if (count == width) bar = kept[width - 1];
        }
    }
    return count;
}

void ivector_select(const float *likelihoods, const float *weights, int64_t n_frames,
                    int n_gaussians, int width, float min_post, float scale, int32_t *chosen,
                    float *shares) {
    for (int64_t t = 0; t < n_frames; t++, chosen += width, shares += width) {
        const float *row = likelihoods + t * n_gaussians;
        int count = 0;
        if (weights[t] != 0) {
            const float least = fminf(min_post / fabsf(weights[t]), 0.99f);
            const float best = highest(row, n_gaussians);
            const float bar = fminf(best + logf(least), nextafterf(best, -INFINITY));
            count = best_above(row, n_gaussians, bar, width, chosen, shares);
            float total = 0;
            for (int i = 0; i < count; i++) total += shares[i] = expf(shares[i] - best);
            const float cutoff = least * total;
            while (count > 1 && shares[count - 1] < cutoff) total -= shares[--count];
            for (int i = 0; i < count; i++) shares[i] *= scale * weights[t] / total;
        }
        for (int i = count; i < width; i++) chosen[i] = 0, shares[i] = 0;
    }
}

/* sum += the weighted rows. Several rows at a time keep more loads from memory in flight. */
CLONED static void add_rows(const float *const *rows, const float *weights, int n_rows, int size,
                            double *restrict sum) {
    int r = 0;
    for (; r + GROUP <= n_rows; r += GROUP) {
        const float *a = rows[r], *b = rows[r + 1], *c = rows[r + 2], *d = rows[r + 3];
        const float *w = weights + r;
        for (int i = 0; i < size; i++)
            sum[i] += (w[0] * a[i] + w[1] * b[i]) + (w[2] * c[i] + w[3] * d[i]);
    }
    for (; r < n_rows; r++)
        for (int i = 0; i < size; i++) sum[i] += weights[r] * rows[r][i];
}

int ivector_accumulate(const ivector_model *model, const float *features, const int32_t *chosen,
                       const float *shares, int64_t n_frames, int width, double *linear,
                       double *quadratic, double *count) {
    const size_t n_gaussians = model->n_gaussians, feature_dim = model->feature_dim;
    const int dim = model->dim, triangle = dim * (dim + 1) / 2;
    const float **rows = malloc((n_gaussians + feature_dim) * sizeof *rows +
                                n_gaussians * (feature_dim + 3) * sizeof(float));
    if (!rows) return 0;
    /* Frames are summed for each Gaussian first, so that its tables are read once. */
    float *totals = (float *)(rows + n_gaussians + feature_dim), *sums = totals + n_gaussians;
    int32_t *slots = (int32_t *)(sums + n_gaussians * feature_dim), *used = slots + n_gaussians;
    int n_used = 0;
    memset(slots, -1, n_gaussians * sizeof *slots);
    for (int64_t i = 0; i < n_frames * width; i++) {
        if (shares[i] == 0) continue;
        if (slots[chosen[i]] < 0) {
            memset(sums + n_used * feature_dim, 0, feature_dim * sizeof *sums);
            totals[n_used] = 0;
            used[n_used] = chosen[i];
            slots[chosen[i]] = n_used++;
        }
        const int slot = slots[chosen[i]];
        const float *frame = features + i / width * feature_dim;
        for (size_t d = 0; d < feature_dim; d++) sums[slot * feature_dim + d] += shares[i] * frame[d];
        totals[slot] += shares[i];
    }
    for (int slot = 0; slot < n_used; slot++) {
        for (size_t d = 0; d < feature_dim; d++)
            rows[d] = model->projections + (used[slot] * feature_dim + d) * dim;
        add_rows(rows, sums + slot * feature_dim, (int)feature_dim, dim, linear);
        *count += totals[slot];
    }
    for (int slot = 0; slot < n_used; slot++)
        rows[slot] = model->quadratics + (size_t)used[slot] * triangle;
    add_rows(rows, totals, n_used, triangle, quadratic);
    free(rows);
    return 1;
}

/* y = A x for a symmetric A whose rows, like y, are padded to `stride`, a multiple of TILE. */
CLONED static void multiply(int dim, int stride, const double *matrix, const double *x, double *y) {
    for (int first = 0; first < stride; first += TILE) {
        doubles sums[TILE / 4] = {{0}};
        for (int row = 0; row < dim; row++) {
            const doubles *values = (const doubles *)(matrix + (size_t)row * stride + first);
            for (int k = 0; k < TILE / 4; k++) sums[k] += values[k] * x[row];
        }
        for (int k = 0; k < TILE / 4; k++) ((doubles *)(y + first))[k] = sums[k];
    }
}

CLONED static double dot(int stride, const double *a, const double *b) {
    doubles sum = {0};
    for (int i = 0; i < stride; i += 4) sum += *(const doubles *)(a + i) * *(const doubles *)(b + i);
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

static void unpack(int dim, int stride, const double *triangle, double prior, double *matrix) {
    for (int row = 0; row < dim; triangle += ++row) {
        double *values = matrix + (size_t)row * stride;
        memcpy(values, triangle, (row + 1) * sizeof *values);
        memset(values + dim, 0, (stride - dim) * sizeof *values);
        values[row] += prior;
        for (int column = 0; column < row; column++)
            matrix[(size_t)column * stride + row] = triangle[column];
    }
}

int ivector_improve(int dim, const double *quadratic, const double *linear, double prior,
                    double offset, int n_steps, double *x) {
    const int stride = (dim + TILE - 1) / TILE * TILE;
    void *memory;
    if (posix_memalign(&memory, 64, (size_t)(dim + 4) * stride * sizeof(double))) return -1;
    double *residual = memory, *direction = residual + stride, *image = direction + stride;
    double *moved = image + stride, *matrix = moved + stride;
    memset(memory, 0, 4 * stride * sizeof(double));
    unpack(dim, stride, quadratic, prior, matrix);
    memcpy(residual, linear, dim * sizeof(double));
    residual[0] += prior * offset;
    const double target = dot(stride, residual, residual);
    multiply(dim, stride, matrix, x, image);
    for (int i = 0; i < dim; i++) direction[i] = residual[i] -= image[i];
    const double initial = dot(stride, residual, residual);
    double error = initial;
    for (int step = 0; step < n_steps && error > target * DBL_EPSILON * DBL_EPSILON; step++) {
        multiply(dim, stride, matrix, direction, image);
        const double length = dot(stride, direction, residual) / dot(stride, direction, image);
        for (int i = 0; i < dim; i++) {
            moved[i] += length * direction[i];
            residual[i] -= length * image[i];
        }
        const double next = dot(stride, residual, residual), keep = next / error;
        for (int i = 0; i < dim; i++) direction[i] = residual[i] + keep * direction[i];
        error = next;
    }
    const int improved = error <= initial + 1e-10 * target;
    for (int i = 0; improved && i < dim; i++) x[i] += moved[i];
    free(memory);
    return improved;
}
