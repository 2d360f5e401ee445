/* The product in float32. Weights are packed whole, whichever columns the segments use. */

INLINE Panels panels_of(const Step *step, const float *packed) {
  const View *weights = &step->in[WEIGHTS];
  return (Panels){(float *)packed, step->out.cols, step->variant ? weights->height : weights->cols};
}

static int64_t packed_size(const Step *step) {
  return round_up(round_up(step->out.cols, LANES) * panels_of(step, NULL).depth, LINE);
}

/* Each row of `from`, from `row` and `first_col` on, becomes one word of every column. */
static void pack_rows(const Matrix *from, int row, int64_t first_col, const Panels *panels) {
  enum { GROUP = 8 }; /* rows read side by side, so that writes are long runs too */
  Cursor cursor = cursor_at(from, row);
  for (int k = 0; k < panels->depth; k += GROUP) {
    const float *rows[GROUP];
    int height = (int)least(GROUP, panels->depth - k);
    for (int i = 0; i < height; i++) rows[i] = next_row(&cursor) + first_col;
    for (int64_t col = 0; col < panels->cols; col += PANEL) {
      float *to = panel_place(panels, k, col);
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
  const Matrix weights = matrix_of(&step->in[WEIGHTS], context);
  const Panels panels = panels_of(step, packed);
  if (step->variant) {
    pack_rows(&weights, 0, 0, &panels);
    return;
  }
  for (int col = 0; col < panels.cols; col += LANES)
    transpose_rows(&weights, col, (int)least(LANES, panels.cols - col), 0, panels.depth,
                   panel_place(&panels, 0, col), panel_width(&panels, col));
}

static int64_t product_scratch_size(const Step *step, int64_t cache) {
  (void)cache;
  return multiply_scratch_size(step->segment_count) +
         floats_for(step->segment_count * (int64_t)sizeof(Operand));
}

static void run_product(const Step *step, const Context *context, const float *packed,
                        RowList list) {
  Operand *operands = (Operand *)(context->scratch + multiply_scratch_size(step->segment_count));
  for (int s = 0; s < step->segment_count; s++) {
    const Segment *segment = &step->segments[s];
    Rows rows = chosen_rows(&segment->view, segment->index, context, list);
    operands[s] = (Operand){rows, segment->view.cols, segment->weight_col};
  }
  Multiplication m = multiplication_of(step, context, list);
  m.operands = operands;
  m.operand_count = step->segment_count;
  m.depth = product_depth(step);
  m.panels = panels_of(step, packed);
  multiply(&m);
}
