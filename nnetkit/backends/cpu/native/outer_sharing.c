/* Cuts an Outer into pieces for the threads of a team, with the same bits for any number.
 *
 * A large output is cut along its longer side. A small one is summed over bands of rows, which
 * follow from the shape alone, and the bands' sums are added up in order.
 */
#include <string.h>

#include "engine.h"

enum { BLENDED = 2 }; /* operand BLENDED + n, if there is one, goes into operand n; see outer.h */
enum { FEWEST_OUTER_COLS = 32, SMALL_OUTER_SIDE = 256, SMALL_OUTER = 16384 };
enum { MOST_OUTER_BANDS = 16, FEWEST_OUTER_BAND_ROWS = 512 };

/* The output's rows, in whole cache lines. */
static int64_t outer_size(const Step *step) {
  return step->out.height * ((step->out.cols + 15) / 16 * (int64_t)16);
}

/* A power of two, which suits the usual numbers of threads. */
static int32_t outer_bands(const Step *step) {
  const View *out = &step->out;
  if (larger_of(out->height, out->cols) >= SMALL_OUTER_SIDE || outer_size(step) > SMALL_OUTER)
    return 1;
  int32_t bands = 1;
  while (bands < MOST_OUTER_BANDS && 2 * bands * FEWEST_OUTER_BAND_ROWS <= step->in[0].height)
    bands *= 2;
  return bands;
}

/* A piece of an Outer, and its context. Bases that are its own let it write to `scratch`. */
typedef struct {
  Step step;
  Context context;
  float *bases[3];
} Redirected;

static void redirect(Redirected *to, const Step *step, const Context *context, float *scratch) {
  *to = (Redirected){*step, *context, {NULL, NULL, scratch}};
  to->context.bases = to->bases;
  for (int n = 0; n < 2; n++) {
    to->bases[n] = context->bases[step->in[n].base];
    to->step.in[n].base = to->step.in[BLENDED + n].base = n;
  }
  const View *out = &step->out;
  to->step.out = (View){2, out->height, out->cols, 1, 0, outer_size(step) / out->height};
}

/* Adds what a redirected step has left in `scratch` to `out`. */
static void add_from_scratch(const Kernels *kernels, const Step *step, float *scratch, View out,
                             const Context *context) {
  Redirected add;
  redirect(&add, step, context, scratch);
  add.bases[0] = context->bases[out.base];
  out.base = 0;
  add.step = (Step){MAP, OP_COPY, .accumulate = 1, .alpha = 1, .out = out, .in = {add.step.out}};
  share_step(kernels, &add.step, &add.context);
}

typedef struct {
  const Step *step;
  Kernel *kernel;
  int side; /* the operand whose columns are cut: a's are the output's rows */
  int64_t band_rows;
  float *band_sums;
} OuterJob;

static int with_blended(const Step *step, int side) {
  return OPERAND(side) | (step->in[BLENDED + side].blocks ? OPERAND(BLENDED + side) : 0);
}

static void run_outer_side(const void *job, Range cols, const Context *context) {
  const OuterJob *whole = job;
  Step piece = *whole->step;
  (whole->side ? cut_cols : cut_rows)(&piece, OUT, cols);
  cut_cols(&piece, with_blended(&piece, whole->side), cols);
  whole->kernel(&piece, context);
}

static void run_outer_bands(const void *job, Range bands, const Context *context) {
  const OuterJob *whole = job;
  const int64_t size = outer_size(whole->step), height = whole->step->in[0].height;
  for (int32_t band = bands.start; band < bands.start + bands.count; band++) {
    const int64_t start = band * whole->band_rows, left = height - start;
    Redirected piece;
    redirect(&piece, whole->step, context,
             memset(whole->band_sums + band * size, 0, size * sizeof(float)));
    cut_rows(&piece.step, with_blended(&piece.step, 0) | with_blended(&piece.step, 1),
             (Range){start, left < whole->band_rows ? left : whole->band_rows});
    whole->kernel(&piece.step, &piece.context);
  }
}

static void share_outer_by_bands(const Kernels *kernels, const Step *step, const Context *context) {
  const int64_t height = step->in[0].height, size = outer_size(step);
  const int64_t unit = row_unit(step, OPERAND(0) | OPERAND(1));
  const int64_t band_rows = ((height - 1) / outer_bands(step) / unit + 1) * unit;
  const int32_t bands = (height - 1) / band_rows + 1;
  const OuterJob job = {step, kernels->run[OUTER], 0, band_rows, context->scratch};
  Context rest = *context;
  rest.scratch += bands * size;
  share_out(&rest, run_outer_bands, &job, bands, 1, 1);
  for (int32_t band = 0; band < bands; band++)
    add_from_scratch(kernels, step, job.band_sums + band * size, step->out, &rest);
}

static void share_outer(const Kernels *kernels, const Step *step, const Context *context) {
  if (outer_bands(step) > 1) {
    share_outer_by_bands(kernels, step, context);
    return;
  }
  const View *out = &step->out;
  const OuterJob job = {step, kernels->run[OUTER], out->cols >= out->height || out->blocks > 1};
  const int32_t size = step->in[job.side].cols, other = step->in[!job.side].cols;
  const int64_t unit = job.side ? kernels->panel : COLUMN_UNIT;
  const int64_t threads = context->team ? context->team->helper_count + 1 : 1;
  /* Each piece packs all of the other operand. So there is one for each thread, or more if that
   * operand is narrow. */
  const int64_t even = size / unit / threads * unit, cheap = 4 * (int64_t)other;
  const int64_t work = larger_of(1, (int64_t)other * step->in[0].height);
  const int64_t fewest = larger_of(FEWEST_OUTER_COLS, FEWEST_MULTIPLY_ADDS / work);
  share_out(context, run_outer_side, &job, size, unit,
            larger_of(even < cheap ? even : cheap, fewest));
}

/* Computes an Outer once, and adds it to several outputs. */
static void add_outer_to(const Kernels *kernels, const Step *step, const View *outs, int count,
                         const Context *context) {
  Redirected once;
  redirect(&once, step, context, memset(context->scratch, 0, outer_size(step) * sizeof(float)));
  once.context.scratch += outer_size(step);
  share_outer(kernels, &once.step, &once.context);
  for (int n = 0; n < count; n++)
    add_from_scratch(kernels, step, context->scratch, outs[n], context);
}

/* For `add_outer_to`, for the bands, and for the kernel. Only what is touched takes memory. */
static int64_t shared_outer_scratch_size(const Kernels *kernels, const Step *step, int64_t cache) {
  return (1 + (outer_bands(step) > 1 ? outer_bands(step) : 0)) * outer_size(step) +
         kernels->scratch_size(step, cache);
}
