/* Takes neighbouring passes over tall matrices strip by strip, so that memory is read only once.
 *
 * Threads share the rows out in bands of whole strips. A sum down columns keeps totals for each
 * band, and adds them up at the end. The bands follow from the height alone, so a sum has the same
 * bits with any number of threads, and with any size of cache.
 */
#include "engine.h"

enum { MOST_JOINED = 16, STRIPS_IN_CACHE = 8, FEWEST_STRIP_ROWS = 16 };
enum { MOST_BANDS = 32, FEWEST_BAND_ROWS = 64 };

/* The view that says how many rows the step goes through, or NULL if it cannot take strips. */
static const View *pace_of(const Step *step) {
  for (int n = -1; n < STEP_VIEWS; n++)
    if (view_of(step, n)->blocks > 1) return NULL;
  if (step->kind == REDUCE || step->kind == COMPRESS) return &step->in[0];
  return step->kind == MAP || step->kind == EXPAND ? &step->out : NULL;
}

static int is_cut(const View *view, int32_t height) {
  return view->blocks && view->height == height;
}

static int64_t end_of(const View *view) {
  return view->offset + (view->height - 1) * view->step + view->cols;
}

/* Whether `later` must wait for all of `earlier`. Rows in common are safe if they go in step. */
static int must_wait(const Step *later, const Step *earlier, int32_t height) {
  for (int a = -1; a < STEP_VIEWS; a++) {
    for (int b = -1; b < (a < 0 ? STEP_VIEWS : 0); b++) {
      const View *u = view_of(later, a), *v = view_of(earlier, b);
      if (!u->blocks || !v->blocks || u->base != v->base) continue;
      if (end_of(u) <= v->offset || end_of(v) <= u->offset) continue;
      if (!is_cut(u, height) || !is_cut(v, height)) return 1;
      if (u->offset != v->offset || u->step != v->step || !u->step) return 1;
    }
  }
  return 0;
}

int32_t nnetkit_count_joined(const Step *steps, int64_t count, int64_t cache) {
  const View *pace = pace_of(steps);
  if (!pace || pace->height <= FEWEST_STRIP_ROWS || (int64_t)pace->height * pace->cols <= cache)
    return 0;
  int32_t joined = 0;
  for (int32_t n = 1; n < count && n < MOST_JOINED; n++) {
    const View *own = pace_of(&steps[n]);
    if (!own || !own->cols || (own->height != 1 && own->height != pace->height)) break;
    for (const Step *earlier = steps; earlier < steps + n; earlier++)
      if (pace_of(earlier)->height > 1 && must_wait(&steps[n], earlier, pace->height))
        return joined;
    if (own->height > 1) joined = n + 1;
  }
  return joined;
}

static int sums_columns(const Step *step) { return step->kind == REDUCE && step->variant == 0; }

/* The view that a step goes through. One with blocks is joined with no other, but has bands too. */
static const View *tall_view(const Step *step) {
  return sums_columns(step) ? &step->in[0] : pace_of(step);
}

/* Bands and strips are whole runs of sums.h. */
static int64_t strip_unit(const Step *step) {
  return RUN_ROWS * row_unit(step, operands_of_height(step, tall_view(step)->height));
}

static int64_t band_rows(const Step *step) {
  const int64_t even = (tall_view(step)->height + MOST_BANDS - 1) / MOST_BANDS;
  const int64_t unit = strip_unit(step);
  return (larger_of(even, FEWEST_BAND_ROWS) + unit - 1) / unit * unit;
}

static int32_t band_count(const Step *step) {
  return (int32_t)larger_of(1, (tall_view(step)->height + band_rows(step) - 1) / band_rows(step));
}

typedef struct {
  const Kernels *kernels;
  const Step *steps;
  int32_t count, height, bands;
  int64_t band_rows, strip_rows;
  float *totals[MOST_JOINED]; /* of each sum: those of its first band, which the others follow */
  double *seconds;
} Strips;

static void run_timed(const Strips *all, int32_t n, const Step *step, const Context *context) {
  const int is_timed = all->seconds && !context->thread;
  const double start = is_timed ? now() : 0;
  all->kernels->run[step->kind](step, context);
  if (is_timed) all->seconds[n] += now() - start;
}

static void run_strip(const Strips *all, int32_t band, Range rows, const Context *context) {
  for (int32_t n = 0; n < all->count; n++) {
    Step strip = all->steps[n];
    if (tall_view(&strip)->height != all->height) continue;
    cut_rows(&strip, operands_of_height(&strip, all->height), rows);
    strip.continues = rows.start > band * all->band_rows;
    strip.pauses = 1;
    Context own = *context;
    own.scratch = all->totals[n] + band * all->kernels->scratch_size(&strip, context->cache);
    run_timed(all, n, &strip, &own);
  }
}

static void run_bands(const void *job, Range bands, const Context *context) {
  const Strips *all = job;
  for (int32_t band = bands.start; band < bands.start + bands.count; band++) {
    const int64_t end = band + 1 < all->bands ? (band + 1) * all->band_rows : all->height;
    for (int64_t row = band * all->band_rows; row < end; row += all->strip_rows) {
      const int64_t rows = end - row < all->strip_rows ? end - row : all->strip_rows;
      run_strip(all, band, (Range){row, rows}, context);
    }
  }
}

static void finish_sum(const Strips *all, int32_t n, const Context *context) {
  const Step *step = &all->steps[n];
  const int64_t size = all->kernels->scratch_size(step, context->cache);
  double *restrict totals = (double *)all->totals[n];
  for (int32_t band = 1; band < all->bands; band++) {
    const double *restrict more = (const double *)(all->totals[n] + band * size);
    for (int32_t j = 0; j < step->out.cols; j++) totals[j] += more[j];
  }
  float *to = context->bases[step->out.base] + step->out.offset;
  for (int32_t j = 0; j < step->out.cols; j++)
    to[j] = (float)(step->alpha * totals[j] + (step->accumulate ? to[j] : 0));
}

/* Joined steps, or a single sum down columns. Small steps among them run first, and whole. */
static void run_in_strips(const Kernels *kernels, const Step *steps, int32_t count,
                          const Context *context, double *seconds) {
  const View *tall = tall_view(steps);
  Strips all = {kernels, steps, count, tall->height, band_count(steps), band_rows(steps),
                .seconds = seconds};
  if (count == 1 && all.bands == 1) {
    run_timed(&all, 0, steps, context);
    return;
  }
  const int64_t cached_rows = context->cache / STRIPS_IN_CACHE / tall->cols / RUN_ROWS * RUN_ROWS;
  all.strip_rows = count == 1 ? all.band_rows : larger_of(cached_rows, FEWEST_STRIP_ROWS);
  Context own = *context;
  for (int32_t n = 0; n < count; n++) {
    all.totals[n] = own.scratch;
    if (tall_view(&steps[n])->height != all.height) run_timed(&all, n, &steps[n], &own);
    own.scratch += nnetkit_scratch_size(kernels, &steps[n], context->cache);
  }
  const int64_t fewest_bands = FEWEST_ELEMENTS / (all.band_rows * tall->cols);
  share_out(context, run_bands, &all, all.bands, 1, fewest_bands);
  for (int32_t n = 0; n < count; n++)
    if (sums_columns(&steps[n]) && steps[n].in[0].height == all.height)
      finish_sum(&all, n, context);
}
