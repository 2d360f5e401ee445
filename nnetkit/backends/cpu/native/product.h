/* Product and Outer in float32. Packed weights hold the segments' columns one after another. */

static int64_t packed_size(const Step *step) {
  return round_up(round_up(step->out.cols, LANES) * product_depth(step), LINE);
}

/* Each of `count` rows of `from` becomes one word of every column. */
static void pack_rows(const Matrix *from, int row, int count, int64_t first_col,
                      const Panels *panels, int64_t word) {
  enum { GROUP = 8 }; /* rows read side by side, so that writes are long runs too */
  Cursor cursor = cursor_at(from, row);
  for (int k = 0; k < count; k += GROUP) {
    const float *rows[GROUP];
    int height = (int)least(GROUP, count - k);
    for (int i = 0; i < height; i++) rows[i] = next_row(&cursor) + first_col;
    for (int64_t col = 0; col < panels->cols; col += PANEL) {
      float *to = panel_place(panels, word + k, col);
      int64_t width = least(PANEL, panels->cols - col), stride = round_up(width, LANES);
      for (int i = 0; i < height; i++, to += stride) {
        if (width == PANEL) {
          UNROLLED for (int j = 0; j < PANEL; j += LANES) store(to + j, load(rows[i] + col + j));
        } else {
          padded_copy(to, rows[i], col, (int)width);
        }
      }
    }
  }
}

static void pack_weights(const Step *step, const Context *context, float *packed) {
  Matrix weights = matrix_of(&step->in[WEIGHTS], context);
  Panels panels = {packed, step->out.cols, product_depth(step)};
  int64_t word = 0;
  for (const Segment *s = step->segments; s < step->segments + step->segment_count; s++) {
    if (step->variant) {
      pack_rows(&weights, s->weight_col, s->view.cols, 0, &panels, word);
    } else {
      for (int col = 0; col < panels.cols; col += LANES)
        transpose_rows(&weights, col, (int)least(LANES, panels.cols - col), s->weight_col,
                       s->view.cols, panel_place(&panels, word, col), panel_width(&panels, col));
    }
    word += s->view.cols;
  }
}

static int64_t product_scratch_size(const Step *step, int64_t cache) {
  (void)cache;
  return multiply_scratch_size(step->segment_count) +
         floats_for(step->segment_count * (int64_t)sizeof(Operand));
}

static void run_product(const Step *step, const Context *context, const float *packed) {
  Operand *operands = (Operand *)(context->scratch + multiply_scratch_size(step->segment_count));
  for (int s = 0; s < step->segment_count; s++) {
    const Segment *segment = &step->segments[s];
    operands[s] = (Operand){rows_of(&segment->view, segment->index, context), segment->view.cols};
  }
  Multiplication m = multiplication_of(step, context);
  m.operands = operands;
  m.operand_count = step->segment_count;
  m.depth = product_depth(step);
  m.packed = packed;
  multiply(&m);
}

/* Outer takes OUTER_DEPTH rows at a time. It packs b's, and transposes a's a strip at a time. */
enum { OUTER_DEPTH = 256, OUTER_STRIDE = OUTER_DEPTH + LINE, OUTER_STRIP = 16 * TILE_ROWS };

static int64_t outer_block_cols(int64_t cache) { return round_up(cache / 2 / OUTER_DEPTH, PANEL); }

static int64_t outer_scratch_size(int64_t cache) {
  return OUTER_STRIP * OUTER_STRIDE + OUTER_DEPTH * outer_block_cols(cache) +
         multiply_scratch_size(1);
}

static void run_outer(const Step *step, const Context *context) {
  const Matrix a = matrix_of(&step->in[0], context), b = matrix_of(&step->in[1], context);
  const Matrix out = matrix_of(&step->out, context);
  const int64_t block_cols = even_part(out.cols, outer_block_cols(context->cache), PANEL);
  const int block_depth = (int)even_part(a.height, OUTER_DEPTH, LANES);
  float *strip = context->scratch, *packed = strip + OUTER_STRIP * OUTER_STRIDE;
  Operand operand = {{plain_matrix(strip, OUTER_STRIP, OUTER_DEPTH, OUTER_STRIDE), NULL, NULL}, 0};
  Multiplication m = {.operands = &operand,
                      .operand_count = 1,
                      .packed = packed,
                      .out = out,
                      .tile = {.alpha = step->alpha, .accumulate = 1},
                      .scratch = packed + OUTER_DEPTH * block_cols,
                      .cache = context->cache};
  for (int row = 0; row < a.height; row += block_depth) {
    const int depth = (int)least(block_depth, a.height - row);
    m.depth = operand.depth = depth;
    for (int64_t col = 0; col < out.cols; col += block_cols) {
      m.out.data = out.data + col;
      m.out.cols = (int)least(block_cols, out.cols - col);
      pack_rows(&b, row, depth, col, &(Panels){packed, m.out.cols, depth}, 0);
      for (m.first_row = 0; m.first_row < out.height; m.first_row += m.height) {
        m.height = (int)least(OUTER_STRIP, out.height - m.first_row);
        for (int k = 0; k < depth; k += LANES)
          transpose_rows(&a, row + k, (int)least(LANES, depth - k), m.first_row, m.height,
                         strip + k, OUTER_STRIDE);
        multiply(&m);
      }
    }
  }
}
