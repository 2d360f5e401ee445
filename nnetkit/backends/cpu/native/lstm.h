/* Kaldi's LSTM nonlinearity and its derivative. */

typedef struct {
  float i, f, o;
} Dropout;

typedef struct {
  vec peep_i, peep_f, peep_o, previous, i, f, g, cell, o, h;
} Cell;

typedef struct {
  int64_t cells;
  const float *source, *peepholes[3];
  Dropout keep;
} CellRow;

INLINE CellRow cell_row(const Matrix *source, const Matrix *peepholes, int row) {
  CellRow r = {peepholes->cols, row_of(source, row), {0}, {1, 1, 1}};
  for (int k = 0; k < 3; k++) r.peepholes[k] = row_of(peepholes, k);
  const float *scales = r.source + 5 * r.cells;
  if (source->cols > 5 * r.cells) r.keep = (Dropout){scales[0], scales[1], scales[2]};
  return r;
}

/* As far as the new cell value. */
INLINE Cell input_gates(const CellRow *r, int64_t j, int n) {
  const float *x = r->source + j;
  Cell c;
  c.peep_i = load_n(r->peepholes[0] + j, n);
  c.peep_f = load_n(r->peepholes[1] + j, n);
  c.previous = load_n(x + 4 * r->cells, n);
  c.i = sigmoid(mul_add(c.peep_i, c.previous, load_n(x, n)));
  c.f = sigmoid(mul_add(c.peep_f, c.previous, load_n(x + r->cells, n)));
  c.g = hyperbolic_tangent(load_n(x + 2 * r->cells, n));
  c.cell = mul_add(r->keep.f * c.f, c.previous, r->keep.i * c.i * c.g);
  return c;
}

INLINE void output_gate(const CellRow *r, int64_t j, int n, Cell *c) {
  c->peep_o = load_n(r->peepholes[2] + j, n);
  c->o = sigmoid(mul_add(c->peep_o, c->cell, load_n(r->source + 3 * r->cells + j, n)));
  c->h = hyperbolic_tangent(c->cell);
}

static void run_lstm_cell(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[SOURCE], context);
  const Matrix peepholes = matrix_of(&step->in[PEEPHOLES], context);
  for (int row = 0; row < out.height; row++) {
    const CellRow r = cell_row(&source, &peepholes, row);
    float *to = row_of(&out, row);
    /* Two loops, since one chain of both is too long for the core to overlap with the next. */
    EACH_VECTOR(r.cells, store_n(to + j, input_gates(&r, j, n).cell, n));
    EACH_VECTOR(r.cells, {
      Cell c = {.cell = load_n(to + j, n)};
      output_gate(&r, j, n, &c);
      store_n(to + r.cells + j, r.keep.o * c.o * c.h, n);
    });
  }
}

INLINE void add_to_rows(const Matrix *sums, int count, const vec *terms, int64_t j, int n) {
  if (!sums->data) return;
  UNROLLED for (int k = 0; k < count; k++) put(row_of(sums, k) + j, terms[k], n, 1, 1);
}

static void run_lstm_cell_backward(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context);
  Matrix in[STEP_VIEWS];
  for (int k = 0; k < STEP_VIEWS; k++) in[k] = matrix_of(&step->in[k], context);
  const int64_t first = step->cells_before, count = in[PEEPHOLES].cols - first - step->cells_after;
  for (int k = PEEPHOLES; k < STEP_VIEWS; k++)
    if (in[k].data) in[k].data += first;
  for (int row = 0; row < out.height; row++) {
    CellRow r = cell_row(&in[SOURCE], &in[PEEPHOLES], row);
    r.source += first;
    const float *deriv = row_of(&in[OUT_DERIV], row);
    float *to = row_of(&out, row) + first;
    EACH_VECTOR(count, {
      Cell c = input_gates(&r, j, n);
      output_gate(&r, j, n, &c);
      vec values[5] = {c.i, c.f, c.g, c.o, c.h};
      vec slopes[5] = {c.i * (1 - c.i), c.f * (1 - c.f), 1 - c.g * c.g, c.o * (1 - c.o),
                       1 - c.h * c.h};
      vec pulls[5] = {1 - 2 * c.i, 1 - 2 * c.f, -c.g, 1 - 2 * c.o, -c.h};
      UNROLLED for (int k = 0; k < 5; k++)
        pulls[k] *= in[REPAIR].data ? load_n(row_of(&in[REPAIR], k) + j, n) : splat(0);
      vec d_output = load_n(deriv + r.cells + j, n) * r.keep.o;
      vec d_o = d_output * c.h * slopes[3] + pulls[3];
      vec d_cell = load_n(deriv + j, n) + d_output * c.o * slopes[4] + d_o * c.peep_o + pulls[4];
      vec d_i = d_cell * r.keep.i * c.g * slopes[0] + pulls[0];
      vec d_f = d_cell * r.keep.f * c.previous * slopes[1] + pulls[1];
      vec d_source[5] = {d_i, d_f, d_cell * r.keep.i * c.i * slopes[2] + pulls[2], d_o,
                         d_cell * r.keep.f * c.f + d_i * c.peep_i + d_f * c.peep_f};
      vec d_peepholes[3] = {d_i * c.previous, d_f * c.previous, d_o * c.cell};
      UNROLLED for (int k = 0; k < 5; k++) store_n(to + k * r.cells + j, d_source[k], n);
      add_to_rows(&in[PEEPHOLE_GRADIENT], 3, d_peepholes, j, n);
      add_to_rows(&in[VALUE_SUM], 5, values, j, n);
      add_to_rows(&in[SLOPE_SUM], 5, slopes, j, n);
    });
    for (int64_t j = 5 * r.cells; j < out.cols && !first; j++) to[j] = 0;
  }
}
