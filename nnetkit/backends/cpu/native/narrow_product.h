/* The product in bfloat16 or int8, for weights that are not transposed.
 *
 * In int8 each output's weights are spread over -127 to 127. Packed weights are their units, their
 * sums, then panels.
 */

enum { FEW_ROWS = 4 * TILE_ROWS };

INLINE int64_t depth_in_words(const Step *step) {
  return parts(product_depth(step), CODES_PER_WORD);
}

/* Leaves room to store a whole vector past the end, and avoids strides of a power of two. */
INLINE int64_t code_stride(const Step *step) {
  return round_up(depth_in_words(step) + LANES, LINE) | LINE;
}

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
