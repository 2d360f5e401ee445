/* Prints the float multiply-add rate of one core, in GFLOP/s. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float floats __attribute__((vector_size(4 * LANES)));

/* Enough independent sums to hide the latency of two multiply-add units. */
#define EACH_SUM(do) do(0) do(1) do(2) do(3) do(4) do(5) do(6) do(7) do(8) do(9) do(10) do(11)
#define DECLARE(i) floats sum##i = gain + (float)i;
#define ADVANCE(i) sum##i = sum##i * gain + drift;
#define KEEP(i) opaque += sum##i[0] * 1e-20f;

static volatile float opaque = 0.5f;

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

static double rate(long rounds) {
  floats gain = (floats){0} + opaque, drift = gain * gain;
  EACH_SUM(DECLARE)
  double start = cpu_seconds();
  for (long left = rounds; left; left--) { EACH_SUM(ADVANCE) }
  double spent = cpu_seconds() - start;
  EACH_SUM(KEEP)
  return 2e-9 * LANES * 12 * rounds / spent;
}

int main(void) {
  double best = 0;
  for (int trial = 0; trial < 9; trial++) {
    double now = rate(1 << 24);
    best = now > best ? now : best;
  }
  printf("%.1f\n", best);
}
