/* Runs a list of steps. */
#include "engine.h"

#include "demand.c"
#include "pairing.c"
#include "team.c"

#include "sharing.c"

#include "outer_sharing.c"
#include "strips.c"

#include "outer_pairs.c"

/* For a list of single rows and one of pairs, in whole cache lines. */
static int64_t row_lists_size(const Step *step) {
  return 3 * (step->out.height / 16 + 1) * (int64_t)16;
}

int64_t nnetkit_scratch_size(const Kernels *kernels, const Step *step, int64_t cache) {
  if (sums_columns(step)) return band_count(step) * kernels->scratch_size(step, cache);
  if (step->kind == OUTER) return shared_outer_scratch_size(kernels, step, cache);
  if (step->kind != PRODUCT) return kernels->scratch_size(step, cache);
  const Multiplier *multiplier = step->multiplier;
  const int64_t size =
      (has_pairs(step) ? multiplier->pairing->scratch_size : multiplier->scratch_size)(step, cache);
  return row_lists_size(step) + (step->packed ? 0 : size_when_packed(step)) + size;
}

static void run_product(const Kernels *kernels, const Step *step, const Context *context) {
  int32_t *rows = (int32_t *)context->scratch;
  RowPair *pairs = (RowPair *)(rows + step->out.height);
  float *packed = context->bases[step->packed];
  Context rest = *context;
  rest.scratch += row_lists_size(step);
  if (!step->packed) {
    packed = rest.scratch;
    rest.scratch += size_when_packed(step);
    pack_for_step(step, &rest, packed);
  }
  ProductJob job = {step, packed, pairs, {NULL, step->out.height}};
  if (has_pairs(step)) {
    for (int32_t row = 0; row < step->out.height; row++)
      rows[row] = is_wanted(step, context->marks, row);
    const int32_t pair_count = take_pairs(step, rows, pairs);
    if (pair_count) share_pairs(&job, pair_count, &rest);
    return;
  }
  if (context->marks || context->team) {
    job.singles.count = 0;
    for (int32_t row = 0; row < step->out.height; row++)
      if (is_wanted(step, context->marks, row)) rows[job.singles.count++] = row;
    if (job.singles.count < step->out.height || context->team) job.singles.rows = rows;
  }
  if (job.singles.count) share_singles(&job, kernels, &rest);
}

static void run_step(const Kernels *kernels, const Step *step, const Context *context,
                     double *seconds) {
  if (!step->out.height || !step->out.cols) return;
  double start = seconds ? now() : 0;
  if (sums_columns(step))
    run_in_strips(kernels, step, 1, context, NULL);
  else if (step->kind == OUTER)
    share_outer(kernels, step, context);
  else
    (step->kind == PRODUCT ? run_product : share_step)(kernels, step, context);
  if (seconds) *seconds += now() - start;
}

/* Runs the first of these steps, with those that go together with it. Returns how many ran. */
static int32_t run_group(const Kernels *kernels, const Step *steps, int64_t count,
                         const Context *context, double *seconds) {
  if (steps->joined) {
    run_in_strips(kernels, steps, steps->joined, context, seconds);
    return steps->joined;
  }
  const int32_t lag = count > 1 ? outer_lag(&steps[0], &steps[1]) : 0;
  if (!lag) {
    run_step(kernels, steps, context, seconds);
    return 1;
  }
  const double start = seconds ? now() : 0;
  run_outer_pair(kernels, steps, lag, context);
  if (seconds) {
    const double half = (now() - start) / 2;
    seconds[0] += half, seconds[1] += half;
  }
  return 2;
}

void nnetkit_run(const Kernels *kernels, const Step *steps, int64_t count, const Context *context,
                 double *seconds) {
  uint64_t mode = float_mode();
  set_float_mode(mode | FLUSH_DENORMALS);
  for (int64_t n = 0; n < count;)
    n += run_group(kernels, &steps[n], count - n, context, seconds ? seconds + n : NULL);
  set_float_mode(mode);
}
