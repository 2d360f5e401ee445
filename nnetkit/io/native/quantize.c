/* Encodes Kaldi's compressed matrices. The rules on rounding in dequantize.c hold here too. */
#include <math.h>

#include "dequantize.c"

enum { LONGEST_COUNT = 1 << 15 };

/* The least and the greatest value. Returns 0 if any is NaN or infinite. */
CLONED static int value_range(const float *values, size_t count, float *range) {
    int32_t ends[2] = {INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < count; i++) { /* as integers of the same order, which vectorize */
        int32_t bits;
        memcpy(&bits, values + i, sizeof bits);
        bits ^= bits >> 31 & INT32_MAX;
        ends[0] = bits < ends[0] ? bits : ends[0];
        ends[1] = bits > ends[1] ? bits : ends[1];
    }
    for (int k = 0; k < 2; k++) ends[k] ^= ends[k] >> 31 & INT32_MAX;
    memcpy(range, ends, sizeof ends);
    return isfinite(range[0]) && isfinite(range[1]);
}

static inline int even_code(float value, float low, float range, float top) {
    float share = (value - low) / range;
    share = share > 0 ? share : 0;
    share = share < 1 ? share : 1;
    return (int)(share * top + 0.499);
}

CLONED static void encode_words(const float *restrict values, size_t count, float low, float range,
                                uint16_t *restrict codes) {
    for (size_t i = 0; i < count; i++) codes[i] = even_code(values[i], low, range, TOP_CODE);
}

CLONED static void encode_bytes(const float *restrict values, size_t count, float low, float range,
                                uint8_t *restrict codes) {
    for (size_t i = 0; i < count; i++) codes[i] = even_code(values[i], low, range, 255);
}

/* The codes at two ranks, bit by bit: each is the largest number that at most `rank` codes lie
   below. Counting vectorizes, which sorting does not. */
CLONED static void select_pair(const uint16_t *codes, size_t count, const size_t *rank, int *found) {
    found[0] = found[1] = 0;
    for (int bit = 1 << 15; bit; bit >>= 1) {
        const uint16_t first = found[0] | bit, second = found[1] | bit;
        size_t below[2] = {0, 0};
        for (size_t start = 0; start < count; start += LONGEST_COUNT) {
            const size_t size = count - start < LONGEST_COUNT ? count - start : LONGEST_COUNT;
            uint16_t under_first = 0, under_second = 0;
            for (size_t i = 0; i < (size + RUN - 1) / RUN * RUN; i++) {
                under_first += codes[start + i] < first;
                under_second += codes[start + i] < second;
            }
            below[0] += under_first;
            below[1] += under_second;
        }
        for (int k = 0; k < 2; k++) found[k] |= below[k] <= rank[k] ? bit : 0;
    }
}

CLONED static void choose_knots(const uint16_t *codes, size_t rows, uint16_t *knots) {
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

CLONED static void encode_column(const float *restrict column, size_t rows, const float *at,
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

/* `column` and `codes` are scratch space for one column; `codes` has RUN more places. */
static void encode_columns(const float *values, size_t rows, size_t cols, float low, float range,
                           uint16_t *knots, uint8_t *bytes, float *column, uint16_t *codes) {
    for (int i = 0; i < RUN; i++) codes[rows + i] = TOP_CODE; /* never counted */
    for (size_t c = 0; c < cols; c++) {
        float at[KNOTS];
        for (size_t r = 0; r < rows; r++) column[r] = values[r * cols + c];
        encode_words(column, rows, low, range, codes);
        choose_knots(codes, rows, knots + c * KNOTS);
        knot_values(knots + c * KNOTS, low, range, at);
        encode_column(column, rows, at, bytes + c * rows);
    }
}
