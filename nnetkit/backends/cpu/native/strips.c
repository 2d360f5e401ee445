/* Takes neighbouring passes over tall matrices strip by strip, so that memory is read only once.
 *
 * Small steps among them run whole, with the first strip.
 */
#include "engine.h"

enum { MOST_JOINED = 16, STRIPS_IN_CACHE = 8, FEWEST_STRIP_ROWS = 16 };

/* Operand -1 is the output. */
static const View *view_of(const Step *step, int operand) {
  return operand < 0 ? &step->out : &step->in[operand];
}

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

/* Whole runs of sums.h, so that a sum rounds the same with any size of cache. */
static int32_t strip_rows(const Step *first, int64_t cache) {
  const int64_t rows = cache / STRIPS_IN_CACHE / pace_of(first)->cols;
  return rows < FEWEST_STRIP_ROWS ? FEWEST_STRIP_ROWS : (int32_t)(rows - rows % RUN_ROWS);
}

/* The step on `rows` of its `height` rows, from `row` on. */
static Step strip_of(const Step *step, int32_t height, int32_t row, int32_t rows) {
  Step strip = *step;
  strip.continues = row > 0;
  strip.pauses = row + rows < height;
  for (int n = -1; n < STEP_VIEWS; n++) {
    View *view = (View *)view_of(&strip, n);
    if (is_cut(view, height)) view->offset += row * view->step, view->height = rows;
  }
  return strip;
}
