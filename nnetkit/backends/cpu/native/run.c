/* Runs a list of steps. */
#include <time.h>

#include "engine.h"

#include "demand.c"
#include "pairing.c"
#include "strips.c"

/* Denormal numbers cost a hundred cycles each on many cores, so a run treats them as zero. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 };
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
static uint64_t float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_DENORMALS = 0 };
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
#endif

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* For a list of single rows and one of pairs, in whole cache lines. */
static int64_t row_lists_size(const Step *step) {
  return 3 * (step->out.height / 16 + 1) * (int64_t)16;
}

int64_t nnetkit_scratch_size(const Kernels *kernels, const Step *step, int64_t cache) {
  if (step->kind != PRODUCT) return kernels->scratch_size(step, cache);
  const Multiplier *multiplier = step->multiplier;
  int64_t size = multiplier->scratch_size(step, cache);
  if (has_pairs(step) && multiplier->pairing->scratch_size(step, cache) > size)
    size = multiplier->pairing->scratch_size(step, cache);
  if (!step->packed) size += multiplier->packed_size(step);
  if (!step->packed && has_pairs(step)) size += multiplier->pairing->combined_size(step);
  return size + row_lists_size(step);
}

static void run_product(const Step *step, const Context *context) {
  const Multiplier *multiplier = step->multiplier;
  int32_t *rows = (int32_t *)context->scratch;
  RowPair *pairs = (RowPair *)(rows + step->out.height);
  float *packed = context->bases[step->packed], *combined = context->bases[step->combined];
  Context rest = *context;
  rest.scratch += row_lists_size(step);
  if (!step->packed) {
    packed = rest.scratch;
    rest.scratch += multiplier->packed_size(step);
    multiplier->pack(step, &rest, packed);
  }
  if (!step->packed && has_pairs(step)) {
    combined = rest.scratch;
    rest.scratch += multiplier->pairing->combined_size(step);
    multiplier->pairing->combine(step, packed, combined);
  }
  RowList singles = {NULL, step->out.height};
  if (context->marks || has_pairs(step)) {
    for (int32_t row = 0; row < step->out.height; row++)
      rows[row] = is_wanted(step, context->marks, row);
    const int32_t pair_count = take_pairs(step, rows, pairs);
    if (pair_count) multiplier->pairing->multiply(step, &rest, packed, combined, pairs, pair_count);
    singles.count = 0;
    for (int32_t row = 0; row < step->out.height; row++)
      if (rows[row]) rows[singles.count++] = row;
    if (singles.count < step->out.height) singles.rows = rows;
  }
  if (singles.count) multiplier->multiply(step, &rest, packed, singles);
}

static void run_step(const Kernels *kernels, const Step *step, const Context *context,
                     double *seconds) {
  if (!step->out.height || !step->out.cols) return;
  double start = seconds ? now() : 0;
  (step->kind == PRODUCT ? run_product : kernels->run[step->kind])(step, context);
  if (seconds) *seconds += now() - start;
}

static void run_in_strips(const Kernels *kernels, const Step *steps, const Context *context,
                          double *seconds) {
  const int32_t height = pace_of(steps)->height, most = strip_rows(steps, context->cache);
  for (int32_t row = 0, rows; row < height; row += rows) {
    rows = height - row < most ? height - row : most;
    Context own = *context; /* sums keep their totals between strips */
    for (int32_t n = 0; n < steps->joined; n++) {
      if (pace_of(&steps[n])->height == height) {
        const Step strip = strip_of(&steps[n], height, row, rows);
        run_step(kernels, &strip, &own, seconds ? seconds + n : NULL);
      } else if (!row) {
        run_step(kernels, &steps[n], &own, seconds ? seconds + n : NULL);
      }
      own.scratch += kernels->scratch_size(&steps[n], context->cache);
    }
  }
}

void nnetkit_run(const Kernels *kernels, const Step *steps, int64_t count, const Context *context,
                 double *seconds) {
  uint64_t mode = float_mode();
  set_float_mode(mode | FLUSH_DENORMALS);
  for (int64_t n = 0; n < count; n += steps[n].joined ? steps[n].joined : 1)
    (steps[n].joined ? run_in_strips : run_step)(kernels, &steps[n], context,
                                                 seconds ? seconds + n : NULL);
  set_float_mode(mode);
}
