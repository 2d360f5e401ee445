/* Finds the rows of a splice that share inputs, for taps.h, and sorts a product's rows by that. */
#include "engine.h"

/* Below these sizes, the extra weights and passes cost more than pairs save. */
enum { FEWEST_PAIRS = 24, NARROWEST_TAP = 48, NARROWEST_OUTPUT = 17 };

/* Where a row starts in its base, or -1 for a row of zeros. */
static int64_t start_of(const Segment *segment, int32_t row) {
  const View *view = &segment->view;
  if (segment->index.values) row = segment->index.values[row];
  if (row < 0) return -1;
  if (view->blocks == 1) return view->offset + row * view->step;
  return view->offset + row / view->blocks * view->step + row % view->blocks * view->hop;
}

/* Whether the second row's taps are those of the first, moved on by one. */
static int share_taps(const Step *step, int32_t first, int32_t second) {
  for (int s = 1; s < step->segment_count; s++)
    if (start_of(&step->segments[s], first) != start_of(&step->segments[s - 1], second)) return 0;
  return 1;
}

int32_t nnetkit_pair_lag(const Step *step) {
  const int32_t height = step->out.height, probe = height / 3;
  if (!step->multiplier->pairing || step->segment_count < 2 || step->segment_count > 3) return 0;
  const View *tap = &step->segments[0].view;
  for (int s = 1; s < step->segment_count; s++)
    if (step->segments[s].view.base != tap->base || step->segments[s].view.cols != tap->cols)
      return 0;
  if (height < 2 * FEWEST_PAIRS || tap->cols < NARROWEST_TAP || step->out.cols < NARROWEST_OUTPUT)
    return 0;
  for (int32_t lag = 1; lag <= height / 2; lag++)
    if (share_taps(step, probe, probe + lag)) return lag;
  return 0;
}

/* `rows` has a flag for each row on entry. Rows that find a partner `lag` further on lose it, and
 * the first of each pair is listed in `firsts`. Returns the number of pairs. */
static int32_t take_pairs(const Step *step, int32_t *rows, int32_t *firsts) {
  const int32_t lag = step->lag;
  int32_t count = 0;
  for (int32_t row = 0; row + lag < step->out.height; row++) {
    if (rows[row] && rows[row + lag] && share_taps(step, row, row + lag)) {
      rows[row] = rows[row + lag] = 0;
      firsts[count++] = row;
    }
  }
  if (count >= FEWEST_PAIRS / 2) return count;
  while (count--) rows[firsts[count]] = rows[firsts[count] + lag] = 1;
  return 0;
}
