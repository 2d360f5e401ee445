/* Gather, Scatter, Lookup and Softmax. */

INLINE void put_row(float *to, const float *from, int cols, float alpha, int accumulate) {
  EACH_VECTOR(cols, put(to + j, load_n(from + j, n), n, alpha, accumulate));
}

static void run_gather(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const int32_t *index = step->index.values;
  const float alpha = step->alpha;
  const int accumulate = step->accumulate;
  for (int row = 0; row < out.height; row++) {
    float *to = row_of(&out, row);
    if (step->variant) {
      const float *from = row_of(&source, row);
      for (int j = 0; j < out.cols; j++) {
        float x = index[j] < 0 ? 0 : alpha * from[index[j]];
        to[j] = accumulate ? to[j] + x : x;
      }
    } else if (index[row] >= 0) {
      put_row(to, row_of(&source, index[row]), out.cols, alpha, accumulate);
    } else if (!accumulate) {
      memset(to, 0, out.cols * sizeof(float));
    }
  }
}

static void run_scatter(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const int32_t *index = step->index.values;
  const float alpha = step->alpha;
  const int accumulate = step->accumulate;
  for (int row = 0; row < source.height; row++) {
    const float *from = row_of(&source, row);
    if (step->variant) {
      float *to = row_of(&out, row);
      for (int j = 0; j < source.cols; j++)
        if (index[j] >= 0) to[index[j]] = alpha * from[j] + (accumulate ? to[index[j]] : 0);
    } else if (index[row] >= 0) {
      put_row(row_of(&out, index[row]), from, out.cols, alpha, accumulate);
    }
  }
}

static void run_lookup(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const Matrix ids = matrix_of(&step->in[1], context), *table = step->variant ? &out : &source;
  for (int row = 0; row < ids.height; row++) {
    const double id = *row_of(&ids, row);
    const int known = id >= 0 && id < table->height;
    if (step->variant) {
      if (known) put_row(row_of(&out, (int)id), row_of(&source, row), out.cols, 1, 1);
    } else if (known) {
      put_row(row_of(&out, row), row_of(&source, (int)id), out.cols, 1, 0);
    } else {
      memset(row_of(&out, row), 0, out.cols * sizeof(float));
    }
  }
}

INLINE vec load_or(const float *from, int n, float filler) {
  return n == LANES ? load(from) : choose(first_lanes(n), load_n(from, n), splat(filler));
}

INLINE float row_max(const float *row, int cols) {
  vec even = splat(-INFINITY), odd = even; /* two chains, as each step waits for the last */
  int64_t col = 0;
  for (; col + 2 * LANES <= cols; col += 2 * LANES)
    even = larger(even, load(row + col)), odd = larger(odd, load(row + col + LANES));
  EACH_VECTOR(cols - col, even = larger(even, load_or(row + col + j, n, -INFINITY)));
  return lane_max(larger(even, odd));
}

static void run_softmax(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const int cols = out.cols, take_log = step->variant;
  for (int row = 0; row < out.height; row++) {
    const float *from = row_of(&source, row);
    float *to = row_of(&out, row);
    const float *next = row_of(&source, row + 1 < out.height ? row + 1 : row);
    const float top = row_max(from, cols);
    vec sum = splat(0);
    EACH_VECTOR(cols, {
      __builtin_prefetch(next + j); /* the other passes are too short to hide a wait */
      vec term = exponential_up_to_one(load_or(from + j, n, -INFINITY) - top);
      sum += term;
      if (!take_log) store_n(to + j, term, n);
    });
    const float total = lane_sum(sum);
    if (take_log) {
      const vec log_total = logarithm(splat(total));
      EACH_VECTOR(cols, store_n(to + j, load_n(from + j, n) - top - log_total, n));
    } else {
      put_row(to, to, cols, 1 / total, 0);
    }
  }
}
