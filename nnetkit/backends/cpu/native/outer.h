/* Outer, as products of a few hundred rows of a, transposed, and of b, packed. */

enum { OUTER_DEPTH = 256, OUTER_STRIDE = OUTER_DEPTH + LINE };

/* How many columns of a, or of b, are taken at once. Both, and the next, share the cache. */
static int64_t outer_span(int64_t cache, int64_t unit) {
  return round_up(cache / 4 / OUTER_DEPTH, unit);
}

enum { STRIP_UNIT = TILE_ROWS * LINE / (TILE_ROWS % 2 ? 1 : 2) }; /* whole tiles and lines */

static int64_t outer_scratch_size(int64_t cache) {
  return outer_span(cache, STRIP_UNIT) * OUTER_STRIDE + outer_span(cache, PANEL) * OUTER_DEPTH +
         multiply_scratch_size(1);
}

static void run_outer(const Step *step, const Context *context) {
  const Matrix a = matrix_of(&step->in[0], context), b = matrix_of(&step->in[1], context);
  const Matrix out = matrix_of(&step->out, context);
  const int a_span = (int)even_part(a.cols, outer_span(context->cache, STRIP_UNIT), STRIP_UNIT);
  const int b_span = (int)even_part(b.cols, outer_span(context->cache, PANEL), PANEL);
  const int block_depth = (int)even_part(a.height, OUTER_DEPTH, LANES);
  const int one_strip = a_span >= a.cols;
  float *strip = context->scratch, *packed = strip + a_span * OUTER_STRIDE;
  Operand operand = {.rows.matrix = plain_matrix(strip, a_span, OUTER_DEPTH, OUTER_STRIDE)};
  Upcoming upcoming;
  Multiplication m = {.operands = &operand,
                      .operand_count = 1,
                      .out.matrix = out,
                      .row_count = out.height,
                      .tile = {.alpha = step->alpha, .accumulate = 1},
                      .upcoming = &upcoming,
                      .scratch = packed + OUTER_DEPTH * b_span,
                      .cache = context->cache};
  for (int row = 0; row < a.height; row += block_depth) {
    const int depth = (int)least(block_depth, a.height - row);
    m.depth = operand.depth = depth;
    for (int col = 0; col < b.cols; col += b_span) {
      m.out.matrix.data = out.data + col;
      m.out.matrix.cols = (int)least(b_span, b.cols - col);
      m.panels = (Panels){packed, m.out.matrix.cols, depth};
      pack_rows(&b, row, col, &m.panels);
      const int col_after = col + b_span < b.cols ? col + b_span : 0;
      const int row_after = col_after ? row : row + depth;
      for (m.first_row = 0; m.first_row < a.cols; m.first_row += a_span) {
        m.height = (int)least(a_span, a.cols - m.first_row);
        for (int k = 0; k < depth && !(one_strip && col); k += LANES)
          transpose_rows(&a, row + k, (int)least(LANES, depth - k), m.first_row, m.height,
                         strip + k, OUTER_STRIDE);
        expect_nothing(&upcoming);
        if (m.first_row + a_span < a.cols) {
          expect(&upcoming, &a, row, depth, m.first_row + a_span, a_span);
        } else {
          expect(&upcoming, &b, row_after, block_depth, col_after, b_span);
          if (!(one_strip && col_after)) expect(&upcoming, &a, row_after, block_depth, 0, a_span);
        }
        multiply(&m);
      }
    }
  }
}
