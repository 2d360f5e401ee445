/* Finds the rows that the wanted outputs rest on, so that products can leave out the others.
 *
 * Each row of each buffer has a mark: the number of the last step that reads it, or 0.
 */
#include "engine.h"

static int32_t *mark_of(int32_t *marks, const View *view, int32_t row) {
  return marks + view->mark + (view->blocks == 1 ? row : row / view->blocks) * view->mark_step;
}

/* What is outside the arena outlives the run. */
static int is_wanted(const Step *step, int32_t *marks, int32_t row) {
  return !marks || step->out.base || *mark_of(marks, &step->out, row) > step->number;
}

static void mark_row(const Step *step, int32_t *marks, const View *view, int32_t row) {
  int32_t *mark = mark_of(marks, view, row);
  if (!*mark) *mark = step->number;
}

static void mark_all(const Step *step, int32_t *marks, const View *view) {
  for (int32_t row = 0; row < view->height; row += view->blocks) mark_row(step, marks, view, row);
}

/* For an operand whose row i, or row index[i], serves only row i of the output. */
static void mark_alongside(const Step *step, int32_t *marks, const View *view, Index index) {
  for (int32_t row = 0; view->blocks && row < step->out.height; row++) {
    const int32_t source = index.values ? index.values[row] : row;
    if (source >= 0 && is_wanted(step, marks, row)) mark_row(step, marks, view, source);
  }
}

static int serves_row_by_row(const Step *step, int operand) {
  switch (step->kind) {
    case PRODUCT: return operand == BYPASS;
    case MAP: return step->in[operand].height == step->out.height;
    case REDUCE: return step->variant == 1;
    case SOFTMAX: return 1;
    case LSTM_CELL: return operand == SOURCE;
    default: return 0;
  }
}

void nnetkit_mark_rows(const Step *steps, int64_t count, int32_t *marks) {
  for (const Step *step = steps + count; step-- > steps;) {
    const Index none = {NULL, 0};
    for (const Segment *s = step->segments; s < step->segments + step->segment_count; s++)
      mark_alongside(step, marks, &s->view, s->index);
    for (int n = 0; n < STEP_VIEWS; n++) {
      const View *view = &step->in[n];
      if (view->base) continue;
      if (serves_row_by_row(step, n))
        mark_alongside(step, marks, view, step->index);
      else if (step->kind == GATHER)
        mark_alongside(step, marks, view, step->variant ? none : step->index);
      else
        mark_all(step, marks, view);
    }
  }
}
