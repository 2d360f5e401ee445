/* Turns floats into the codes of bfloat16 or int8.
 *
 * Each row of a product's left operand is converted by itself, its segments side by side, so a
 * result does not depend on the other rows. In int8 a row's range is spread over 256 codes.
 */

#if FORMAT >= INT8_QUADS
typedef uint8_t code;
typedef byte_vec codes;
#define LOW_BITS low_bytes
#else
typedef uint16_t code;
typedef short_vec codes;
#define LOW_BITS low_shorts
#endif

#if FORMAT == INT8_QUADS && defined(__aarch64__)
enum { LOWEST_CODE = -128 }; /* both operands of the dot product are signed */
#else
enum { LOWEST_CODE = 0 };
#endif

enum { CODES_PER_WORD = 4 / sizeof(code) };

/* Stores the codes of x * gain. bfloat16 takes x as it is. */
INLINE void store_codes(code *to, vec x, float gain) {
#if FORMAT == BFLOAT16
  (void)gain;
  codes narrow = (codes)_mm512_cvtneps_pbh(x);
#else
  codes narrow = LOW_BITS((ivec)mul_add(x, splat(gain), splat(ROUNDER)));
#endif
  memcpy(to, &narrow, sizeof narrow);
}

typedef struct {
  vec low, high;
} Range;

INLINE void widen_range(Range *range, const float *row, int cols) {
  int64_t j = 0;
  for (; j + 4 * LANES <= cols; j += 4 * LANES) {
    vec a = load(row + j), b = load(row + j + LANES);
    vec c = load(row + j + 2 * LANES), d = load(row + j + 3 * LANES);
    range->low = smaller(range->low, smaller(smaller(a, b), smaller(c, d)));
    range->high = larger(range->high, larger(larger(a, b), larger(c, d)));
  }
  for (; j < cols; j += LANES) {
    int n = (int)least(LANES, cols - j);
    vec x = choose(first_lanes(n), load_n(row + j, n), splat(row[j]));
    range->low = smaller(range->low, x);
    range->high = larger(range->high, x);
  }
}

/* The highest value in the first lane, and minus the lowest in the last. */
INLINE vec extremes(Range range) {
  vec a = range.high, b = -range.low;
  UNROLLED for (int round = 0; round < LOG2_LANES; round++)
    a = b = larger(INTERLEAVE(a, b, LOW_HALVES), INTERLEAVE(a, b, HIGH_HALVES));
  return a;
}

/* An input's code is in the low bits of this. The float around it is negative for store_bytes. */
INLINE ivec rounded_input(vec x, float low, float gain) {
  return (ivec)mul_add(x - low, splat(-gain), splat(-(ROUNDER + LOWEST_CODE)));
}

/* A bit of the exponent that `rounded_input` sets only for a value that is not finite. */
enum { NOT_FINITE = 1 << 29 };

#if FORMAT >= INT8_QUADS && LANES > 4
/* Packing with saturation turns the negative upper halves into zeros. It goes by 128-bit lanes. */
INLINE void store_bytes(code *to, const ivec rounded[4]) {
#define PACK(a, b) X86(packus_epi16)((x86_ints)(a), (x86_ints)(b))
  const x86_ints bytes = PACK(PACK(rounded[0], rounded[1]), PACK(rounded[2], rounded[3]));
#undef PACK
#if LANES == 16
  const ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const x86_ints ordered = _mm512_permutexvar_epi32((x86_ints)order, bytes);
#else
  const ivec order = {0, 4, 1, 5, 2, 6, 3, 7};
  const x86_ints ordered = _mm256_permutevar8x32_epi32(bytes, (x86_ints)order);
#endif
  memcpy(to, &ordered, sizeof ordered);
}
#endif

/* Stores the codes of a row that starts at `low`. Returns all the rounded values, or-ed. */
INLINE ivec quantize_row(code *to, const float *row, int cols, float low, float gain) {
  ivec seen = {0};
  int64_t j = 0;
#if FORMAT >= INT8_QUADS && LANES > 4
  for (; j + 4 * LANES <= cols; j += 4 * LANES) {
    ivec rounded[4];
    UNROLLED for (int v = 0; v < 4; v++)
      seen |= rounded[v] = rounded_input(load(row + j + v * LANES), low, gain);
    store_bytes(to + j, rounded);
  }
#endif
  for (; j < cols; j += LANES) {
    const int n = (int)least(LANES, cols - j);
    const ivec rounded = rounded_input(load_n(row + j, n), low, gain) & first_lanes(n);
    const codes narrow = LOW_BITS(rounded);
    memcpy(to + j, &narrow, sizeof narrow);
    seen |= rounded;
  }
  return seen;
}

INLINE float gain_for(float span, int steps) { return span > 1e-30f ? steps / span : 0; }

/* In int8, a value of the row is base + unit * code. */
INLINE void convert_input(const Step *step, const Rows *segments, int row, code *to, float *base,
                          float *unit) {
  const Rows *end = segments + step->segment_count;
  if (QUANTIZED) {
    Range range = {splat(INFINITY), splat(-INFINITY)};
    for (const Rows *s = segments; s < end; s++)
      widen_range(&range, picked_row(s, row), s->matrix.cols);
    const vec ends = extremes(range);
    float high = ends[0], low = -ends[LANES - 1];
    if (low > high) low = high = 0; /* no columns at all */
    const float gain = gain_for(high - low, 255);
    ivec seen = {0};
    for (const Rows *s = segments; s < end; to += s++->matrix.cols)
      seen |= quantize_row(to, picked_row(s, row), s->matrix.cols, low, gain);
    *unit = any_bit(seen & NOT_FINITE) ? NAN : (high - low) / 255;
    *base = low - LOWEST_CODE * *unit;
  } else {
    for (const Rows *s = segments; s < end; to += s++->matrix.cols) {
      const float *from = picked_row(s, row);
      EACH_VECTOR(s->matrix.cols, store_codes(to + j, load_n(from + j, n), 1));
    }
  }
  memset(to, 0, sizeof(float));
}
