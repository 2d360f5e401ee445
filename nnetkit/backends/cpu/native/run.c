/* Runs a list of steps. */
#include <time.h>

#include "engine.h"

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

int64_t nnetkit_scratch_size(const Kernels *kernels, const Step *step, int64_t cache) {
  if (step->kind != PRODUCT) return kernels->scratch_size(step, cache);
  int64_t size = step->multiplier->scratch_size(step, cache);
  return step->packed ? size : size + step->multiplier->packed_size(step);
}

static void run_product(const Step *step, const Context *context) {
  const Multiplier *multiplier = step->multiplier;
  if (step->packed) {
    multiplier->multiply(step, context, context->bases[step->packed]);
    return;
  }
  Context rest = *context;
  rest.scratch += multiplier->packed_size(step);
  multiplier->pack(step, &rest, context->scratch);
  multiplier->multiply(step, &rest, context->scratch);
}

void nnetkit_run(const Kernels *kernels, const Step *steps, int64_t count, const Context *context,
                 double *seconds) {
  uint64_t mode = float_mode();
  set_float_mode(mode | FLUSH_DENORMALS);
  for (int64_t n = 0; n < count; n++) {
    const Step *step = &steps[n];
    if (!step->out.height || !step->out.cols) continue;
    double start = seconds ? now() : 0;
    (step->kind == PRODUCT ? run_product : kernels->run[step->kind])(step, context);
    if (seconds) seconds[n] += now() - start;
  }
  set_float_mode(mode);
}
