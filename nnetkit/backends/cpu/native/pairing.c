/* Sorts the rows of a splice into the pairs that winograd.h computes together.
 *
 * A row's last bits depend on whether it is the first of a pair or the second. In inference the
 * plan fixes that for every row (Step.pairs), so that results are repeatable. In training, where a
 * result depends on its minibatch anyway, rows pair up as they come (Step.lag).
 */
#include "engine.h"

/* Below these sizes, the extra weights and passes cost more than pairs save. lowering/pairs.py
 * has the same widths. */
enum { FEWEST_PAIRS = 24, NARROWEST_FRAME = 40, NARROWEST_OUTPUT = 17 };

/* Where a row starts in its base, or -1 for a row of zeros. */
static int64_t start_of(const Segment *segment, int32_t row) {
  const View *view = &segment->view;
  if (segment->index.values) row = segment->index.values[row];
  if (row < 0) return -1;
  if (view->blocks == 1) return view->offset + row * view->step;
  return view->offset + row / view->blocks * view->step + row % view->blocks * view->hop;
}

/* Whether the second row's input frames are those of the first, moved on by one. */
static int share_frames(const Step *step, int32_t first, int32_t second) {
  for (int s = 1; s < step->segment_count; s++) {
    const Segment *earlier = &step->segments[s - 1], *later = &step->segments[s];
    if (later->view.base != earlier->view.base) return 0;
    if (start_of(later, first) != start_of(earlier, second)) return 0;
  }
  return 1;
}

int32_t nnetkit_pair_lag(const Step *step) {
  const int32_t height = step->out.height, probe = height / 3;
  if (!step->multiplier->pairing || !is_splice(step)) return 0;
  if (height < 2 * FEWEST_PAIRS || step->segments[0].view.cols < NARROWEST_FRAME ||
      step->out.cols < NARROWEST_OUTPUT)
    return 0;
  for (int32_t lag = 1; lag <= height / 2; lag++)
    if (share_frames(step, probe, probe + lag)) return lag;
  return 0;
}

/* In both of these, `pending` flags the rows that are still to be computed. The rows that they list
 * in `pairs` lose their flag. They return the length of the list. */

static int32_t take_pairs_by_lag(const Step *step, int32_t *pending, RowPair *pairs) {
  const int32_t lag = step->lag;
  int32_t count = 0;
  for (int32_t row = 0; row + lag < step->out.height; row++) {
    if (pending[row] && pending[row + lag] && share_frames(step, row, row + lag)) {
      pending[row] = pending[row + lag] = 0;
      pairs[count++] = (RowPair){row, row + lag};
    }
  }
  return count;
}

/* A second row whose partner is absent or unwanted keeps its place, in a pair of its own. */
static int32_t take_fixed_pairs(const Step *step, int32_t *pending, RowPair *pairs) {
  const RowPair *fixed = (const RowPair *)step->pairs.values, *end = fixed + step->pairs.length / 2;
  int32_t count = 0;
  for (const RowPair *p = fixed; p < end; p++) {
    if (p->first == NO_ROW || p->second == NO_ROW) continue;
    if (pending[p->first] && pending[p->second] && share_frames(step, p->first, p->second)) {
      pending[p->first] = pending[p->second] = 0;
      pairs[count++] = *p;
    }
  }
  for (const RowPair *p = fixed; p < end; p++) {
    if (p->second != NO_ROW && pending[p->second]) {
      pending[p->second] = 0;
      pairs[count++] = (RowPair){NO_ROW, p->second};
    }
  }
  return count;
}

/* Lists every pending row. Lone rows of a kind stand together, so that their tiles can skip the
 * other place's product. */
static int32_t take_pairs(const Step *step, int32_t *pending, RowPair *pairs) {
  int32_t count = (step->pairs.values ? take_fixed_pairs : take_pairs_by_lag)(step, pending, pairs);
  for (int32_t row = 0; row < step->out.height; row++)
    if (pending[row]) pairs[count++] = (RowPair){row, NO_ROW};
  return count;
}
