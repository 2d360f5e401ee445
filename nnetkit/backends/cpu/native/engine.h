/* The encoded form of a plan, and the calls that check and run it. Sizes count floats. */
#ifndef NNETKIT_ENGINE_H
#define NNETKIT_ENGINE_H

#include <stddef.h>
#include <stdint.h>

/* Row i starts at bases[base] + offset + i / blocks * step + i % blocks * hop. */
typedef struct {
  int32_t base, height, cols, blocks; /* an absent view has no blocks */
  int64_t offset, step, hop;
  int64_t mark, mark_step; /* the same for the marks of its rows, which demand.c sets */
} View;

typedef struct {
  const int32_t *values; /* NULL if absent */
  int64_t length;
} Index;

typedef struct {
  View view;
  Index index;
  int32_t weight_col;
} Segment;

/* These two follow the order of plan/primitives.py. */
typedef enum {
  PRODUCT, OUTER, MAP, REDUCE, GATHER, SCATTER, SUM_RANGES, SOFTMAX,
  LSTM_CELL, LSTM_CELL_BACKWARD, COMPRESS, EXPAND, LOOKUP, ATTEND, KINDS
} Kind;

typedef enum {
  OP_COPY, OP_ABS, OP_SQRT, OP_EXP, OP_LOG, OP_SIGMOID, OP_TANH,
  OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MAX, OP_MIN, OP_POW, OP_GREATER, OP_EQUAL,
  OP_SIGMOID_SLOPE, OP_TANH_SLOPE, OP_MUL_ADD, OP_WHERE, OPS
} Op;

/* Where a product and an LSTM cell keep their views in Step.in. */
enum { WEIGHTS, BIAS, SCALE, OFFSET, BYPASS };
enum { SOURCE, PEEPHOLES, OUT_DERIV, PEEPHOLE_GRADIENT, VALUE_SUM, SLOPE_SUM, REPAIR, STEP_VIEWS };

enum { RUN_ROWS = 8 }; /* that a sum down columns adds in float32, before it goes on in float64 */

typedef struct Multiplier Multiplier;
typedef struct Team Team;

/* One primitive. */
typedef struct {
  Kind kind;
  int32_t variant; /* the function, the axis, the kind of compression, or the primitive's flag */
  int32_t accumulate, relu;
  float alpha, bypass_scale;
  float numbers[3]; /* a map's operands where the view is absent */
  double limit;
  View out, in[STEP_VIEWS];
  Index index; /* also a bypass's rows, or ranges as pairs */
  const Segment *segments;
  int32_t segment_count;
  int32_t packed; /* the base that holds packed weights; 0 if they are packed in each run */
  Index pairs;    /* the RowPairs that the plan has fixed, if any */
  int32_t lag;    /* else, if not 0, how far apart the rows are that may be computed in pairs */
  int32_t number;   /* in its section, from 1 */
  int32_t joined;   /* if not 0, how many steps from this one on are taken strip by strip */
  int32_t continues, pauses; /* of a sum's strip: whether it adds to totals, and only leaves them */
  int32_t cells_before, cells_after; /* of an LSTM's derivative: those left to other threads */
  const Multiplier *multiplier;
} Step;

typedef struct {
  float **bases;       /* the arena, then parameters, sums and packed weights */
  float *scratch;      /* on a cache line, and as large as scratch_size says */
  const float *zeros;  /* as long as the widest view that a row index picks from */
  int64_t cache;       /* how many floats the second-level cache holds */
  int32_t *marks;      /* NULL if all rows are wanted */
  Team *team;          /* the threads that help, or NULL */
  float *helper_scratch; /* a scratch for each of them, one after another */
  int64_t helper_scratch_size;
  int32_t thread;      /* which one is running; the caller is 0 */
} Context;

/* Rows of a product's output, in rising order. Without `rows`, they are the first `count`. */
typedef struct {
  const int32_t *rows;
  int32_t count;
} RowList;

/* Two rows of a product's output. One of them may be NO_ROW. */
typedef struct {
  int32_t first, second;
} RowPair;

enum { NO_ROW = -1 };

/* A way to compute two rows of a splice together, with fewer multiplications. A step that has
 * pairs computes all its rows this way, from weights that are packed for it. */
typedef struct {
  int64_t (*packed_size)(const Step *);
  int64_t (*scratch_size)(const Step *, int64_t cache);
  void (*pack)(const Step *, const Context *, float *packed);
  void (*multiply)(const Step *, const Context *, const float *packed, const RowPair *pairs,
                   int32_t count);
} Pairing;

typedef void Kernel(const Step *, const Context *);

/* The product in one number format on one instruction set. */
struct Multiplier {
  int64_t (*packed_size)(const Step *);
  int64_t (*scratch_size)(const Step *, int64_t cache);
  void (*pack)(const Step *, const Context *, float *packed);
  void (*multiply)(const Step *, const Context *, const float *packed, RowList);
  const Pairing *pairing; /* NULL where rounding would cost too much */
};

/* The other primitives on one instruction set. */
typedef struct {
  Kernel *run[KINDS];
  int64_t (*scratch_size)(const Step *, int64_t cache);
  int32_t panel; /* a float32 product can be cut at multiples of this many columns */
} Kernels;

/* One compilation of the kernel source. Only those for "fp32" have `kernels`. */
typedef struct {
  const char *isa, *precision, *name;
  int (*supported)(void);
  const Multiplier *multiplier;
  const Kernels *kernels;
} Build;

extern const Build nnetkit_builds[]; /* best first; the last has no name */

int64_t nnetkit_cache_size(void);
/* Whether shapes and indexes keep the step inside its views. */
int nnetkit_step_is_safe(const Step *step);
int64_t nnetkit_scratch_size(const Kernels *kernels, const Step *step, int64_t cache);
/* A value for Step.lag. */
int32_t nnetkit_pair_lag(const Step *step);
/* A value for Step.joined of the first of these. They need the sum of their scratch sizes. */
int32_t nnetkit_count_joined(const Step *steps, int64_t count, int64_t cache);
/* `marks` is zero but for the wanted rows, where it exceeds `count`. */
void nnetkit_mark_rows(const Step *steps, int64_t count, int32_t *marks);
/* The caller counts as one of the threads. NULL if there is no memory. */
Team *nnetkit_start_team(int32_t threads);
void nnetkit_end_team(Team *team);
/* Adds each step's time to `seconds`, unless that is NULL. */
void nnetkit_run(const Kernels *kernels, const Step *steps, int64_t count, const Context *context,
                 double *seconds);

static inline int64_t product_depth(const Step *step) {
  int64_t depth = 0;
  for (int s = 0; s < step->segment_count; s++) depth += step->segments[s].view.cols;
  return depth;
}

/* Whether a product has two or three segments of one width, as pairs need. */
static inline int is_splice(const Step *step) {
  if (step->segment_count < 2 || step->segment_count > 3) return 0;
  for (int s = 1; s < step->segment_count; s++)
    if (step->segments[s].view.cols != step->segments[0].view.cols) return 0;
  return 1;
}

static inline int has_pairs(const Step *step) { return step->pairs.values || step->lag; }

static inline int64_t size_when_packed(const Step *step) {
  const Multiplier *multiplier = step->multiplier;
  return (has_pairs(step) ? multiplier->pairing->packed_size : multiplier->packed_size)(step);
}

static inline void pack_for_step(const Step *step, const Context *context, float *packed) {
  const Multiplier *multiplier = step->multiplier;
  (has_pairs(step) ? multiplier->pairing->pack : multiplier->pack)(step, context, packed);
}

#endif
