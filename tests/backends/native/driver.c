/* Runs steps on one build of the kernels, without Python: driver BUILD CACHE <input >output
 *
 * The input is as tests/support/native_driver.py writes it. The output is the buffers after the
 * run. Every array has an allocation of its exact size, for the address sanitizer to guard.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.c"
#include "cpu.c"
#include "run.c"

static void fail(const char *fault) {
  fprintf(stderr, "%s\n", fault);
  exit(1);
}

static void *allocate(size_t bytes) {
  void *memory;
  if (posix_memalign(&memory, 64, bytes)) fail("out of memory");
  return memset(memory, 0xff, bytes); /* NaN, so that using what was never written shows */
}

static void *read_bytes(void *to, size_t bytes) {
  if (fread(to, 1, bytes, stdin) != bytes) fail("the input is cut");
  return to;
}

static double number(void) { return *(double *)read_bytes(&(double){0}, sizeof(double)); }

static View read_view(void) {
  double v[7];
  read_bytes(v, sizeof v);
  return (View){v[0], v[1], v[2], v[3], v[4], v[5], v[6]};
}

static Index read_index(void) {
  int64_t length = number();
  if (length < 0) return (Index){NULL, 0};
  return (Index){read_bytes(allocate(4 * length), 4 * length), length};
}

static Step read_step(void) {
  double v[11];
  read_bytes(v, sizeof v);
  Step step = {v[0], v[1], v[2], v[3], v[4], v[5], {v[6], v[7], v[8]}, v[9], .out = read_view()};
  for (int n = 0; n < STEP_VIEWS; n++) step.in[n] = read_view();
  step.index = read_index();
  step.pairs = read_index();
  step.segment_count = v[10];
  Segment *segments = allocate(step.segment_count * sizeof(Segment));
  for (int s = 0; s < step.segment_count; s++) {
    segments[s].view = read_view();
    segments[s].index = read_index();
    segments[s].weight_col = number();
  }
  step.segments = segments;
  return step;
}

int main(int argc, char **argv) {
  const Build *floats = NULL, *build = nnetkit_builds;
  for (; argc == 3 && build->name; build++) {
    if (build->kernels) floats = build;
    if (!strcmp(build->name, argv[1])) break;
  }
  if (argc != 3 || !build->name || !build->supported()) fail("cannot run that build");

  int buffers = number();
  size_t *bytes = allocate(buffers * sizeof(size_t));
  Context context = {allocate(buffers * sizeof(float *)), NULL, calloc(1 << 16, 4), atoi(argv[2])};
  for (int n = 0; n < buffers; n++) {
    bytes[n] = number();
    context.bases[n] = read_bytes(allocate(bytes[n]), bytes[n]);
  }
  for (int count = number(); count > 0; count--) {
    Step step = read_step();
    step.multiplier = step.variant ? floats->multiplier : build->multiplier;
    if (!step.multiplier->pairing) step.pairs.values = NULL;
    if (!nnetkit_step_is_safe(&step)) fail("a step is not safe");
    if (step.kind == PRODUCT && !step.pairs.values) step.lag = nnetkit_pair_lag(&step);
    context.scratch = allocate(4 * nnetkit_scratch_size(floats->kernels, &step, context.cache));
    nnetkit_run(floats->kernels, &step, 1, &context, NULL);
    free(context.scratch);
  }
  for (int n = 0; n < buffers; n++) fwrite(context.bases[n], 1, bytes[n], stdout);
  return 0;
}
