/* The product in float32. Packed weights hold the segments' columns one after another. */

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
