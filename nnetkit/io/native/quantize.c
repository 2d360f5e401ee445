/* The codes of Kaldi's compressed matrices.
 *
 * Files must equal Kaldi's byte for byte, so which steps round to float and which to double is
 * part of the format, and no multiply may fuse with an add.
 */
#include <stddef.h>
#include <stdint.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off", "no-trapping-math")
#endif

enum { KNOTS = 4, TOP_CODE = 65535 };

/* A column's bytes run linearly between its minimum, two quartiles and maximum. */
static const int KNOT_BYTE[KNOTS] = {0, 64, 192, 255};

static inline int even_code(float value, float low, float range, float top) {
    float share = (value - low) / range;
    share = share > 0 ? share : 0;
    share = share < 1 ? share : 1;
    return (int)(share * top + 0.499);
}

static void encode_words(const float *restrict values, size_t count, float low, float range,
                         uint16_t *restrict codes) {
    for (size_t i = 0; i < count; i++) codes[i] = even_code(values[i], low, range, TOP_CODE);
}

static void encode_bytes(const float *restrict values, size_t count, float low, float range,
                         uint8_t *restrict codes) {
    for (size_t i = 0; i < count; i++) codes[i] = even_code(values[i], low, range, 255);
}

/* The bucket that holds the item of this rank, which becomes the rank within the bucket. */
static int bucket_of(const uint32_t *counts, size_t *rank) {
    int bucket = 0;
    while (*rank >= counts[bucket]) *rank -= counts[bucket++];
    return bucket;
}

/* The codes at two ranks, by counting high bytes and then low bytes: no sorting. */
static void select_pair(const uint16_t *codes, size_t count, size_t rank[2], int found[2]) {
    uint32_t high[256] = {0}, low[2][256] = {{0}};
    for (size_t i = 0; i < count; i++) high[codes[i] >> 8]++;
    int first = bucket_of(high, &rank[0]), second = bucket_of(high, &rank[1]);
    for (size_t i = 0; i < count; i++) {
        int top = codes[i] >> 8;
        if (top == first) low[0][codes[i] & 255]++;
        if (top == second) low[1][codes[i] & 255]++;
    }
    found[0] = first << 8 | bucket_of(low[0], &rank[0]);
    found[1] = second << 8 | bucket_of(low[1], &rank[1]);
}

static void choose_knots(const uint16_t *codes, size_t rows, uint16_t *knots) {
    int wanted[KNOTS] = {TOP_CODE, 0, 0, 0};
    for (size_t i = 0; i < rows; i++) {
        wanted[0] = codes[i] < wanted[0] ? codes[i] : wanted[0];
        wanted[3] = codes[i] > wanted[3] ? codes[i] : wanted[3];
    }
    size_t rank[2] = {rows / 4, 3 * (rows / 4)};
    if (rows < 5) { /* each value is a knot of its own */
        rank[0] = rows > 1 ? 1 : 0;
        rank[1] = rows > 2 ? 2 : 0;
    }
    select_pair(codes, rows, rank, wanted + 1);
    for (int k = 0, previous = -1; k < KNOTS; k++) { /* knots must rise strictly */
        int code = (size_t)k < rows && wanted[k] > previous ? wanted[k] : previous + 1;
        int ceiling = TOP_CODE - (KNOTS - 1 - k);
        knots[k] = previous = code < ceiling ? code : ceiling;
    }
}

static void knot_values(const uint16_t *knots, float low, float range, float *values) {
    for (int k = 0; k < KNOTS; k++) values[k] = low + range * (float)(1.0 / TOP_CODE) * knots[k];
}

static void encode_column(const float *restrict column, size_t rows, const float *at,
                          uint8_t *restrict bytes) {
    const float lowest = at[0], lower = at[1], upper = at[2], highest = at[3];
    for (size_t i = 0; i < rows; i++) {
        float value = column[i], from = upper, to = highest, steps = 63, first = 192;
        if (value < upper) from = lower, to = upper, steps = 128, first = 64;
        if (value < lower) from = lowest, to = lower, steps = 64, first = 0;
        float place = (value - from) / (to - from) * steps;
        place = place > 0 ? place : 0;
        place = place < 0x1p31f ? place : 0; /* two knots that round to the same float */
        place = place < steps ? place : steps;
        bytes[i] = (int)first + (int)(place + 0.5);
    }
}

/* `column` and `codes` are scratch space for one column. */
static void encode_columns(const float *values, size_t rows, size_t cols, float low, float range,
                           uint16_t *knots, uint8_t *bytes, float *column, uint16_t *codes) {
    for (size_t c = 0; c < cols; c++) {
        float at[KNOTS];
        for (size_t r = 0; r < rows; r++) column[r] = values[r * cols + c];
        encode_words(column, rows, low, range, codes);
        choose_knots(codes, rows, knots + c * KNOTS);
        knot_values(knots + c * KNOTS, low, range, at);
        encode_column(column, rows, at, bytes + c * rows);
    }
}

static void decode_columns(const uint16_t *knots, const uint8_t *bytes, size_t rows, size_t cols,
                           float low, float range, float *restrict values) {
    for (size_t c = 0; c < cols; c++) {
        float at[KNOTS], table[256];
        knot_values(knots + c * KNOTS, low, range, at);
        table[0] = at[0];
        for (int k = 0; k + 1 < KNOTS; k++) {
            int steps = KNOT_BYTE[k + 1] - KNOT_BYTE[k];
            float from = at[k], width = at[k + 1] - at[k];
            for (int step = 1; step <= steps; step++)
                table[KNOT_BYTE[k] + step] = from + width * step * (1.0 / steps);
        }
        for (size_t r = 0; r < rows; r++) values[r * cols + c] = table[bytes[c * rows + r]];
    }
}
