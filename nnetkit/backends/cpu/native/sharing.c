/* Cuts a step into pieces for the threads of a team.
 *
 * Each number of the output is computed by one thread, in the order in which a whole step would,
 * so the result has the same bits with any number of threads. Sums down columns are in strips.c.
 */
#include "engine.h"

/* The least work that is worth handing to another thread: some ten microseconds. */
enum { FEWEST_ELEMENTS = 1 << 15, FEWEST_MULTIPLY_ADDS = 1 << 20 };
enum { FEWEST_PRODUCT_ROWS = 96 }; /* since each piece of a product reads all weights */
enum { PRODUCT_ROW_UNIT = 6, COLUMN_UNIT = 16 };

/* Operand -1 is the output. A set of operands has one bit for each. */
#define OPERAND(n) (1 << ((n) + 1))
enum { OUT = OPERAND(-1) };

static View *view_of(const Step *step, int operand) {
  return (View *)(operand < 0 ? &step->out : &step->in[operand]);
}

static int64_t larger_of(int64_t a, int64_t b) { return a > b ? a : b; }

/* The operands of this height. Others are broadcast. */
static int operands_of_height(const Step *step, int32_t height) {
  int operands = 0;
  for (int n = -1; n < STEP_VIEWS; n++)
    if (view_of(step, n)->blocks && view_of(step, n)->height == height) operands |= OPERAND(n);
  return operands;
}

/* A view with blocks can be cut only between its buffer's rows. */
static int64_t row_unit(const Step *step, int operands) {
  int64_t unit = 1;
  for (int n = -1; n < STEP_VIEWS; n++)
    if (operands & OPERAND(n) && unit % view_of(step, n)->blocks && unit <= INT32_MAX)
      unit *= view_of(step, n)->blocks;
  return unit;
}

static void cut_rows(Step *step, int operands, Range rows) {
  for (int n = -1; n < STEP_VIEWS; n++) {
    View *view = view_of(step, n);
    if (!(operands & OPERAND(n))) continue;
    view->offset += rows.start / view->blocks * view->step;
    view->height = rows.count;
  }
}

static void cut_cols(Step *step, int operands, Range cols) {
  for (int n = -1; n < STEP_VIEWS; n++) {
    View *view = view_of(step, n);
    if (operands & OPERAND(n)) view->offset += cols.start, view->cols = cols.count;
  }
}

/* The operands that follow the output row by row; none if rows of the output meet. */
static int operands_by_row(const Step *step) {
  const int ids = step->in[2].blocks;
  switch (step->kind) {
    case GATHER: return step->variant ? OUT | OPERAND(0) : OUT;
    case SCATTER: return step->variant ? OUT | OPERAND(0) : 0;
    case SUM_RANGES: return OUT;
    case LSTM_CELL: return OUT | OPERAND(SOURCE);
    case LOOKUP: return step->variant ? 0 : OUT | OPERAND(1);
    case ATTEND: return OUT | OPERAND(1) | (ids ? OPERAND(2) : OPERAND(0));
    default: return operands_of_height(step, step->out.height);
  }
}

typedef struct {
  const Step *step;
  Kernel *kernel;
} StepJob;

static void run_some_rows(const void *job, Range rows, const Context *context) {
  const StepJob *whole = job;
  Step piece = *whole->step;
  cut_rows(&piece, operands_by_row(&piece), rows);
  if (piece.kind == GATHER && !piece.variant) piece.index.values += rows.start;
  if (piece.kind == SUM_RANGES) piece.index.values += 2 * (int64_t)rows.start;
  whole->kernel(&piece, context);
}

static void run_some_cols(const void *job, Range cols, const Context *context) {
  const StepJob *whole = job;
  Step piece = *whole->step;
  if (piece.kind == LSTM_CELL_BACKWARD) {
    piece.cells_before = cols.start;
    piece.cells_after = piece.in[PEEPHOLES].cols - cols.start - cols.count;
  } else {
    cut_cols(&piece, OUT | OPERAND(0), cols);
  }
  whole->kernel(&piece, context);
}

/* Any step but a product, an Outer or a sum down columns. */
static void share_step(const Kernels *kernels, const Step *step, const Context *context) {
  const StepJob job = {step, kernels->run[step->kind]};
  const View *out = &step->out, *source = &step->in[0];
  if (!context->team) {
    job.kernel(step, context);
  } else if (step->kind == LSTM_CELL_BACKWARD) {
    const int64_t shortest = FEWEST_ELEMENTS / (5 * (int64_t)out->height);
    share_out(context, run_some_cols, &job, step->in[PEEPHOLES].cols, COLUMN_UNIT, shortest);
  } else if (operands_by_row(step)) {
    const int64_t unit = row_unit(step, operands_by_row(step));
    const int64_t shortest = FEWEST_ELEMENTS / larger_of(out->cols, source->cols);
    share_out(context, run_some_rows, &job, out->height, unit, shortest);
  } else {
    const int64_t shortest = FEWEST_ELEMENTS / larger_of(1, source->height);
    share_out(context, run_some_cols, &job, out->cols, COLUMN_UNIT, larger_of(shortest, 256));
  }
}

/* A product with its weights packed, and its rows listed as pairs or as singles. */
typedef struct {
  const Step *step;
  const float *packed;
  const RowPair *pairs;
  RowList singles;
} ProductJob;

static void multiply_pairs(const void *job, Range pairs, const Context *context) {
  const ProductJob *whole = job;
  whole->step->multiplier->pairing->multiply(whole->step, context, whole->packed,
                                             whole->pairs + pairs.start, pairs.count);
}

static void multiply_rows(const void *job, Range rows, const Context *context) {
  const ProductJob *whole = job;
  const RowList list = {whole->singles.rows + rows.start, rows.count};
  whole->step->multiplier->multiply(whole->step, context, whole->packed, list);
}

static void multiply_cols(const void *job, Range cols, const Context *context) {
  const ProductJob *whole = job;
  Step piece = *whole->step, before = piece;
  before.out.cols = cols.start;
  cut_cols(&piece, OUT | OPERAND(BIAS) | OPERAND(SCALE) | OPERAND(OFFSET) | OPERAND(BYPASS), cols);
  const float *packed = whole->packed + piece.multiplier->packed_size(&before);
  piece.multiplier->multiply(&piece, context, packed, whole->singles);
}

static int64_t fewest_rows(const Step *step) {
  const int64_t work = larger_of(1, product_depth(step) * step->out.cols);
  return larger_of(FEWEST_PRODUCT_ROWS, FEWEST_MULTIPLY_ADDS / work);
}

static void share_pairs(const ProductJob *job, int32_t count, const Context *context) {
  share_out(context, multiply_pairs, job, count, PRODUCT_ROW_UNIT, fewest_rows(job->step) / 2);
}

/* With a team, the singles must be listed. A few rows share out the weights instead. */
static void share_singles(const ProductJob *job, const Kernels *kernels, const Context *context) {
  const Step *step = job->step;
  const int32_t count = job->singles.count;
  const int is_float = step->multiplier->pairing != NULL;
  if (!context->team) {
    step->multiplier->multiply(step, context, job->packed, job->singles);
  } else if (is_float && count < step->out.cols && count < 4 * FEWEST_PRODUCT_ROWS) {
    const int64_t shortest = FEWEST_MULTIPLY_ADDS / larger_of(1, product_depth(step) * count);
    share_out(context, multiply_cols, job, step->out.cols, kernels->panel, shortest);
  } else {
    share_out(context, multiply_rows, job, count, PRODUCT_ROW_UNIT, fewest_rows(step));
  }
}
