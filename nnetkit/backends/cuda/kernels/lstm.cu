// The LSTM cell and its derivative.

struct Cell {
  float previous, keep_i, keep_f, keep_o, i, f, g, cell, o, h;

  INLINE Cell(const float *row, const Matrix &peepholes, int j, int cells, int has_dropout) {
    const float *keep = row + 5 * cells;
    keep_i = has_dropout ? keep[0] : 1.0f;
    keep_f = has_dropout ? keep[1] : 1.0f;
    keep_o = has_dropout ? keep[2] : 1.0f;
    previous = row[4 * cells + j];
    i = sigmoid(row[j] + peepholes.row(0)[j] * previous);
    f = sigmoid(row[cells + j] + peepholes.row(1)[j] * previous);
    g = tanhf(row[2 * cells + j]);
    cell = keep_f * f * previous + keep_i * i * g;
    o = sigmoid(row[3 * cells + j] + peepholes.row(2)[j] * cell);
    h = tanhf(cell);
  }
};

KERNEL lstm_cell(Matrix out, Matrix source, Matrix peepholes, int has_dropout, int height,
                 int cells) {
  EACH_ROW(r, height) EACH_COL(j, cells) {
    const Cell s(source.row(r), peepholes, j, cells, has_dropout);
    out.row(r)[j] = s.cell;
    out.row(r)[cells + j] = s.keep_o * s.o * s.h;
  }
}

template <int COUNT>
INLINE void add_down(const Matrix &out, const float (&terms)[COUNT], int j, int cells) {
  if (!out.data) return;
#pragma unroll
  for (int k = 0; k < COUNT; k++) {
    const float sum = down(terms[k]);
    if (j < cells && threadIdx.y == 0) out.row(k)[j] += sum;
  }
}

// Where a sum is wanted, the grid is one block high.
KERNEL __launch_bounds__(512)
    lstm_cell_backward(Matrix out, Matrix source, Matrix peepholes, Matrix out_deriv,
                       Matrix peephole_gradient, Matrix value_sum, Matrix slope_sum, Matrix repair,
                       int has_dropout, int height, int cells) {
  const int j = blockIdx.x * 32 + threadIdx.x;
  float gradients[3] = {}, values[5] = {}, slopes[5] = {};
  if (j < cells) EACH_ROW(r, height) {
    const Cell s(source.row(r), peepholes, j, cells, has_dropout);
    const float value[5] = {s.i, s.f, s.g, s.o, s.h};
    float slope[5], pull[5];
#pragma unroll
    for (int k = 0; k < 5; k++) {
      const bool is_tanh = k == 2 || k == 4;
      const float v = value[k];
      slope[k] = is_tanh ? 1.0f - v * v : v * (1.0f - v);
      pull[k] = repair.at(k, j) * (is_tanh ? -v : 1.0f - 2.0f * v);
      values[k] += v;
      slopes[k] += slope[k];
    }
    const float d_output = out_deriv.row(r)[cells + j] * s.keep_o;
    const float d_o = d_output * s.h * slope[3] + pull[3];
    const float d_cell =
        out_deriv.row(r)[j] + d_output * s.o * slope[4] + d_o * peepholes.row(2)[j] + pull[4];
    const float d_i = d_cell * s.keep_i * s.g * slope[0] + pull[0];
    const float d_f = d_cell * s.keep_f * s.previous * slope[1] + pull[1];
    float *to = out.row(r);
    to[j] = d_i;
    to[cells + j] = d_f;
    to[2 * cells + j] = d_cell * s.keep_i * s.i * slope[2] + pull[2];
    to[3 * cells + j] = d_o;
    to[4 * cells + j] =
        d_cell * s.keep_f * s.f + d_i * peepholes.row(0)[j] + d_f * peepholes.row(1)[j];
    if (has_dropout && j == 0) to[5 * cells] = to[5 * cells + 1] = to[5 * cells + 2] = 0.0f;
    gradients[0] += d_i * s.previous;
    gradients[1] += d_f * s.previous;
    gradients[2] += d_o * s.cell;
  }
  add_down(peephole_gradient, gradients, j, cells);
  add_down(value_sum, values, j, cells);
  add_down(slope_sum, slopes, j, cells);
}
