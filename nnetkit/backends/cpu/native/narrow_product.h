/* The product in bfloat16 or int8, for weights that are not transposed.
 *
 * Each row of the left operand is converted by itself, its segments side by side, so a result
 * does not depend on the other rows. In int8 a row's range is spread over 256 codes, and each
 * output's weights over -127 to 127. Packed weights are their units, their sums, then panels.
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

enum { CODES_PER_WORD = 4 / sizeof(code), FEW_ROWS = 4 * TILE_ROWS };

INLINE int64_t depth_in_words(const Step *step) {
  return parts(product_depth(step), CODES_PER_WORD);
}

/* Leaves room to store a whole vector past the end, and avoids strides of a power of two. */
INLINE int64_t code_stride(const Step *step) {
  return round_up(depth_in_words(step) + LANES, LINE) | LINE;
}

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

static int64_t header_size(const Step *step) {
  return QUANTIZED ? 2 * round_up(step->out.cols, LINE) : 0;
}

static int64_t packed_size(const Step *step) {
  return header_size(step) + round_up(round_up(step->out.cols, LANES) * depth_in_words(step), LINE);
}

/* The magnitude that gets the code 127. `row` has a zero after its end. */
static float reach_of(const float *row, int64_t depth) {
  vec reach = splat(0), poison = splat(0);
  EACH_VECTOR(depth, {
    vec x = load_n(row + j, n);
    reach = larger(reach, absolute(x));
    /* Neighbours whose codes add up to at most 128 cannot saturate 16 bits with inputs of 255. */
    if (FORMAT == INT8_HALVES) reach = larger(reach, absolute(x + load_n(row + j + 1, n)));
    poison += x * 0;
  });
  return lane_max(reach) + lane_sum(poison);
}

static void convert_weights(const Step *step, const float *row, float *joined, code *to,
                            float *unit, float *sum) {
  int64_t depth = 0;
  for (const Segment *s = step->segments; s < step->segments + step->segment_count; s++) {
    memcpy(joined + depth, row + s->weight_col, s->view.cols * sizeof(float));
    depth += s->view.cols;
  }
  joined[depth] = 0;
  const float reach = QUANTIZED ? reach_of(joined, depth) : 0, gain = gain_for(reach, 127);
  vec total = splat(0);
  EACH_VECTOR(depth, {
    vec x = load_n(joined + j, n);
    store_codes(to + j, x, gain);
    total += mul_add(x, splat(gain), splat(ROUNDER)) - ROUNDER;
  });
  memset(to + depth, 0, sizeof(float));
  *unit = reach / 127;
  *sum = lane_sum(total);
}

static void pack_weights(const Step *step, const Context *context, float *packed) {
  const Matrix weights = matrix_of(&step->in[WEIGHTS], context);
  const Panels panels = {packed + header_size(step), step->out.cols, depth_in_words(step)};
  const Matrix words = plain_matrix(context->scratch, LANES, (int)panels.depth, code_stride(step));
  float *joined = words.data + LANES * words.step;
  for (int col = 0; col < panels.cols; col += LANES) {
    float units[LANES] = {0}, sums[LANES] = {0};
    int count = (int)least(LANES, panels.cols - col);
    for (int i = 0; i < count; i++)
      convert_weights(step, row_of(&weights, col + i), joined, (code *)row_of(&words, i),
                      &units[i], &sums[i]);
    transpose_rows(&words, 0, count, 0, panels.depth, panel_place(&panels, 0, col),
                   panel_width(&panels, col));
    if (QUANTIZED) {
      store(packed + col, load(units));
      store(packed + header_size(step) / 2 + col, load(sums));
    }
  }
}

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

/* Few rows at a time if the weights stay in the cache; else enough to pay for fetching them. */
static int converted_rows(const Step *step, int64_t cache) {
  int64_t limit = packed_size(step) <= cache / 2 + header_size(step) ? FEW_ROWS : 12 * FEW_ROWS;
  return (int)even_part(step->out.height, limit, TILE_ROWS);
}

static int64_t product_scratch_size(const Step *step, int64_t cache) {
  int64_t rows = round_up(converted_rows(step, cache), LINE);
  int64_t to_pack = (LANES + CODES_PER_WORD) * code_stride(step);
  return most(to_pack, multiply_scratch_size(1) + rows * (2 + code_stride(step)) +
                           floats_for(step->segment_count * (int64_t)sizeof(Rows)));
}

static void run_product(const Step *step, const Context *context, const float *packed,
                        RowList list) {
  const int block_rows = converted_rows(step, context->cache);
  const int64_t room = round_up(block_rows, LINE), stride = code_stride(step);
  float *bases = context->scratch + multiply_scratch_size(1), *units = bases + room;
  float *words = units + room;
  Rows *segments = (Rows *)(words + room * stride);
  for (int s = 0; s < step->segment_count; s++)
    segments[s] = chosen_rows(&step->segments[s].view, step->segments[s].index, context, list);

  Multiplication m = multiplication_of(step, context, list);
  m.depth = depth_in_words(step);
  Operand operand = {.rows.matrix = plain_matrix(words, block_rows, (int)m.depth, stride),
                     .depth = m.depth};
  /* The segments of a splice overlap, and the last one reaches new rows first. */
  const Rows *leading = step->segment_count ? &segments[step->segment_count - 1] : NULL;
  Upcoming upcoming;
  m.upcoming = &upcoming;
  m.operands = &operand;
  m.operand_count = 1;
  m.panels = (Panels){(float *)packed + header_size(step), step->out.cols, m.depth};
  m.tile.row_base = bases;
  m.tile.row_unit = units;
  m.tile.col_unit = packed;
  m.tile.col_sum = packed + header_size(step) / 2;
  for (; m.first_row < list.count; m.first_row += m.height) {
    m.height = (int)least(block_rows, list.count - m.first_row);
    for (int i = 0; i < m.height; i++)
      convert_input(step, segments, m.first_row + i, (code *)(words + i * stride), &bases[i],
                    &units[i]);
    expect_nothing(&upcoming);
    const int next = m.first_row + m.height;
    if (leading && !leading->index && next < list.count)
      expect(&upcoming, &leading->matrix, list.rows ? list.rows[next] : next, block_rows, 0,
             INT32_MAX);
    multiply(&m);
  }
}
