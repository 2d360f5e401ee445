/* Outer, as products of a few hundred rows of a, transposed, and of b, packed.
 *
 * For outer_pairs.c, operand n may be a blend: its view plus `numbers[n]` times the view 2 + n.
 */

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

typedef struct {
  Matrix rows, others; /* the others have no data unless it is a blend */
  float sign;
} Blend;

INLINE Blend blend_of(const Step *step, int n, const Context *context) {
  return (Blend){matrix_of(&step->in[n], context), matrix_of(&step->in[2 + n], context),
                 step->numbers[n]};
}

INLINE void blend_row(float *to, const float *row, const float *other, float sign, int64_t cols) {
  EACH_VECTOR(cols, store(to + j, mul_add(splat(sign), load_n(other + j, n), load_n(row + j, n))));
}

static void pack_blend(const Blend *b, int row, int64_t first_col, const Panels *panels) {
  if (!b->others.data) {
    pack_rows(&b->rows, row, first_col, panels);
    return;
  }
  Cursor rows = cursor_at(&b->rows, row), others = cursor_at(&b->others, row);
  for (int k = 0; k < panels->depth; k++) {
    const float *from = next_row(&rows) + first_col, *other = next_row(&others) + first_col;
    for (int64_t col = 0; col < panels->cols; col += PANEL)
      blend_row(panel_place(panels, k, col), from + col, other + col, b->sign,
                least(PANEL, panels->cols - col));
  }
}

/* Up to LANES rows become columns of the strip. A blend is formed piece by piece, on the stack. */
static void transpose_blend(const Blend *a, int row, int height, int64_t first_col, int64_t cols,
                            float *strip) {
  if (!a->others.data) {
    transpose_rows(&a->rows, row, height, first_col, cols, strip, OUTER_STRIDE);
    return;
  }
  enum { PIECE = 8 * LINE };
  float blended[LANES * PIECE] __attribute__((aligned(64)));
  const Matrix piece = plain_matrix(blended, LANES, PIECE, PIECE);
  for (int64_t col = 0; col < cols; col += PIECE) {
    const int64_t count = least(PIECE, cols - col), from = first_col + col;
    Cursor rows = cursor_at(&a->rows, row), others = cursor_at(&a->others, row);
    for (int i = 0; i < height; i++)
      blend_row(blended + i * PIECE, next_row(&rows) + from, next_row(&others) + from, a->sign,
                count);
    transpose_rows(&piece, 0, height, 0, count, strip + col * OUTER_STRIDE, OUTER_STRIDE);
  }
}

INLINE void expect_blend(Upcoming *upcoming, const Blend *m, int row, int height, int64_t col,
                         int64_t cols) {
  expect(upcoming, &m->rows, row, height, col, cols);
  if (m->others.data) expect(upcoming, &m->others, row, height, col, cols);
}

static void run_outer(const Step *step, const Context *context) {
  const Blend a_blend = blend_of(step, 0, context), b_blend = blend_of(step, 1, context);
  const Matrix a = a_blend.rows, b = b_blend.rows, out = matrix_of(&step->out, context);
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
      pack_blend(&b_blend, row, col, &m.panels);
      const int col_after = col + b_span < b.cols ? col + b_span : 0;
      const int row_after = col_after ? row : row + depth;
      for (m.first_row = 0; m.first_row < a.cols; m.first_row += a_span) {
        m.height = (int)least(a_span, a.cols - m.first_row);
        for (int k = 0; k < depth && !(one_strip && col); k += LANES)
          transpose_blend(&a_blend, row + k, (int)least(LANES, depth - k), m.first_row, m.height,
                          strip + k);
        expect_nothing(&upcoming);
        if (m.first_row + a_span < a.cols) {
          expect_blend(&upcoming, &a_blend, row, depth, m.first_row + a_span, a_span);
        } else {
          expect_blend(&upcoming, &b_blend, row_after, block_depth, col_after, b_span);
          if (!(one_strip && col_after))
            expect_blend(&upcoming, &a_blend, row_after, block_depth, 0, a_span);
        }
        multiply(&m);
      }
    }
  }
}
