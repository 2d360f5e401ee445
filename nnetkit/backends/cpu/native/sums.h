/* Reduce and SumRanges. Short runs are summed in float32, and the runs in float64. */

enum { RUN_COLS = 32 * LANES };

static int64_t sums_scratch_size(const Step *step) { return 2 * round_up(step->out.cols, LINE); }

INLINE vec term(const float *a, const float *b, int64_t j, int n) {
  return b ? load_n(a + j, n) * load_n(b + j, n) : load_n(a + j, n);
}

INLINE vec run_sum(const float *const *a, const float *const *b, int count, int64_t j, int n) {
  vec sum = splat(0);
  if (count < RUN_ROWS) {
    for (int i = 0; i < count; i++) sum += term(a[i], b ? b[i] : NULL, j, n);
  } else if (b) {
    UNROLLED for (int i = 0; i < RUN_ROWS; i++) sum += load_n(a[i] + j, n) * load_n(b[i] + j, n);
  } else {
    UNROLLED for (int i = 0; i < RUN_ROWS; i++) sum += load_n(a[i] + j, n);
  }
  return sum;
}

/* Rows `begin` up to `end` of a, or of a * b, summed into the row `to`. */
static void sum_rows(const Step *step, const Rows *a, const Rows *b, int begin, int end, float *to,
                     double *totals) {
  const int cols = a->matrix.cols;
  const int one_run = end - begin <= RUN_ROWS && !step->continues && !step->pauses;
  const float *a_rows[RUN_ROWS], *b_rows[RUN_ROWS], **factors = b ? b_rows : NULL;
  if (!one_run && !step->continues) memset(totals, 0, round_up(cols, LANES) * sizeof(double));
  int row = begin;
  do {
    int count = (int)least(RUN_ROWS, end - row);
    if (count) list_rows(a, row, count, 0, a_rows);
    if (count && b) list_rows(b, row, count, 0, b_rows);
    const float *next[2 * RUN_ROWS], **fetching = next;
    int ahead = step->pauses ? RUN_ROWS : (int)least(RUN_ROWS, end - row - count), fetched = 0;
    if (ahead) list_rows(a, row + count, ahead, 0, next);
    if (ahead && b && b_rows[0] != a_rows[0])
      list_rows(b, row + count, ahead, 0, next + ahead), ahead *= 2;
    EACH_VECTOR(cols, {
      /* The next run is fetched row after row, which memory serves faster than side by side. */
      for (int i = 0; i < ahead && j % LINE == 0 && fetching < next + ahead; i += RUN_ROWS) {
        UNROLLED for (int k = 0; k < RUN_ROWS; k++)
          __builtin_prefetch(*fetching + fetched + k * LINE, 0, 2);
        if ((fetched += RUN_ROWS * LINE) >= cols) fetched = 0, fetching++;
      }
      vec sum = run_sum(a_rows, factors, count, j, n);
      if (one_run) {
        put(to + j, sum, n, step->alpha, step->accumulate);
      } else {
        float lanes[LANES];
        store(lanes, sum);
        for (int i = 0; i < LANES; i++) totals[j + i] += lanes[i];
      }
    });
    row += count;
  } while (row < end);
  for (int j = 0; j < cols && !one_run && !step->pauses; j++)
    to[j] = (float)(step->alpha * totals[j] + (step->accumulate ? to[j] : 0));
}

static double sum_columns(const float *a, const float *b, int cols) {
  double total = 0;
  for (int64_t start = 0; start < cols; start += RUN_COLS) {
    const int64_t count = least(RUN_COLS, cols - start);
    vec sum = splat(0);
    EACH_VECTOR(count, sum += term(a, b, start + j, n));
    total += lane_sum(sum);
  }
  return total;
}

static void run_reduce(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context);
  const Rows a = {.matrix = matrix_of(&step->in[0], context)};
  const Rows b = {.matrix = matrix_of(&step->in[1], context)};
  if (step->variant == 0) {
    sum_rows(step, &a, b.matrix.data ? &b : NULL, 0, a.matrix.height, out.data,
             (double *)context->scratch);
    return;
  }
  for (int row = 0; row < out.height; row++) {
    const float *factors = b.matrix.data ? row_of(&b.matrix, row) : NULL;
    double total = sum_columns(row_of(&a.matrix, row), factors, a.matrix.cols);
    float *to = row_of(&out, row);
    *to = (float)(step->alpha * total + (step->accumulate ? *to : 0));
  }
}

static void run_sum_ranges(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context);
  const Rows source = {.matrix = matrix_of(&step->in[0], context)};
  const int32_t *range = step->index.values;
  for (int row = 0; row < out.height; row++, range += 2)
    sum_rows(step, &source, NULL, range[0], range[1], row_of(&out, row),
             (double *)context->scratch);
}
