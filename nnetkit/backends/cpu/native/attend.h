/* Attend: a row's products with the vectors of a memory, or their weighted sum. */

enum { MIX_VECTORS = 4 }; /* sums in flight, which hide the latency of a multiply-add */

INLINE void attend_dots(float *to, const float *memory, const float *query, int places, int dim) {
  for (int place = 0; place < places; place++, memory += dim) {
    vec sum = splat(0);
    EACH_VECTOR(dim, sum = mul_add(load_n(memory + j, n), load_n(query + j, n), sum));
    to[place] = lane_sum(sum);
  }
}

INLINE void attend_mix(float *to, const float *memory, const float *weights, int places, int dim) {
  int64_t col = 0;
  for (; col + MIX_VECTORS * LANES <= dim; col += MIX_VECTORS * LANES) {
    vec sums[MIX_VECTORS] = {{0}};
    for (int64_t place = 0; place < places; place++) {
      const float *from = memory + place * dim + col;
      UNROLLED for (int k = 0; k < MIX_VECTORS; k++)
        sums[k] = mul_add(load(from + k * LANES), splat(weights[place]), sums[k]);
    }
    UNROLLED for (int k = 0; k < MIX_VECTORS; k++) store(to + col + k * LANES, sums[k]);
  }
  EACH_VECTOR(dim - col, {
    vec sum = splat(0);
    for (int64_t place = 0; place < places; place++)
      sum = mul_add(load_n(memory + place * dim + col + j, n), splat(weights[place]), sum);
    store_n(to + col + j, sum, n);
  });
}

static void run_attend(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const Matrix query = matrix_of(&step->in[1], context), ids = matrix_of(&step->in[2], context);
  for (int row = 0; row < out.height; row++) {
    const double id = ids.data ? (double)*row_of(&ids, row) : row;
    float *to = row_of(&out, row);
    if (!(id >= 0 && id < source.height)) {
      memset(to, 0, out.cols * sizeof(float));
    } else if (step->variant) {
      attend_mix(to, row_of(&source, (int)id), row_of(&query, row), query.cols, out.cols);
    } else {
      attend_dots(to, row_of(&source, (int)id), row_of(&query, row), out.cols, query.cols);
    }
  }
}
