/* Winograd's minimal filtering for the weight gradients of two frames of a splice.
 *
 * Two neighbouring Outers have one operand d in common, and the other, x, is `lag` rows on in the
 * second. For two rows of d that are `lag` apart, three outer products then do the work of four:
 *
 *   s = (d0 + d1) x1      first  += d0 x0 + d1 x1 = s + d0 (x0 - x1)
 *                         second += d0 x1 + d1 x2 = s + d1 (x2 - x1)
 *
 * The kernel forms the sums and differences while it packs its operands; see outer.h.
 */
#include "engine.h"

/* Below these sizes, the extra passes cost more than pairs save. */
enum { FEWEST_PAIRED_ROWS = 256, NARROWEST_PAIRED_OPERAND = 48 };

static int are_same(const View *u, const View *v) {
  return u->base == v->base && u->offset == v->offset && u->step == v->step &&
         u->height == v->height && u->cols == v->cols && u->blocks == v->blocks;
}

static int may_overlap(const View *u, const View *v) {
  return u->base == v->base && end_of(u) > v->offset && end_of(v) > u->offset;
}

/* How far the second step's b is ahead of the first's, or 0 if they are no pair.
 * An Outer's variant says whether pairs are allowed. */
static int32_t outer_lag(const Step *first, const Step *second) {
  if (first->kind != OUTER || second->kind != OUTER || !first->variant) return 0;
  const View *a = &first->in[0], *b = &first->in[1];
  if (a->blocks != 1 || b->blocks != 1 || first->out.blocks != 1 || !b->step) return 0;
  if (a->cols < NARROWEST_PAIRED_OPERAND || b->cols < NARROWEST_PAIRED_OPERAND) return 0;
  const int64_t lag = (second->in[1].offset - b->offset) / b->step;
  View moved = *b;
  moved.offset += lag * b->step;
  if (lag < 1 || a->height < larger_of(FEWEST_PAIRED_ROWS, 6 * lag)) return 0;
  const int fit = are_same(a, &second->in[0]) && are_same(&moved, &second->in[1]);
  return fit && first->alpha == second->alpha && !may_overlap(&first->out, &moved) ? lag : 0;
}

static Step outer_of_rows(const Step *whole, int32_t start, int32_t end) {
  Step part = *whole;
  cut_rows(&part, OPERAND(0) | OPERAND(1), (Range){start, end - start});
  return part;
}

/* Of each 2 * lag rows, the first `lag` with `half` 0, and the others with `half` 1. */
static View half_of(View view, int32_t lag, int half) {
  view.offset += half * lag * view.step;
  view.height /= 2;
  view.blocks = lag;
  view.hop = view.step;
  view.step *= 2 * lag;
  return view;
}

/* The operand `d` of the two steps is the same, and their height is a multiple of 2 * lag. */
static void run_whole_pairs(const Kernels *kernels, Step first, Step second, int d, int32_t lag,
                            const Context *context) {
  const int x = !d;
  const View d0 = half_of(first.in[d], lag, 0), d1 = half_of(first.in[d], lag, 1);
  const View x0 = half_of(first.in[x], lag, 0), x1 = half_of(first.in[x], lag, 1);
  Step s = first;
  s.in[d] = d0, s.in[BLENDED + d] = d1, s.numbers[d] = 1, s.in[x] = x1;
  const View outs[2] = {first.out, second.out};
  add_outer_to(kernels, &s, outs, 2, context);
  first.in[d] = d0, first.in[x] = x0;
  second.in[d] = d1, second.in[x] = half_of(second.in[x], lag, 1);
  first.in[BLENDED + x] = second.in[BLENDED + x] = x1;
  first.numbers[x] = second.numbers[x] = -1;
  share_outer(kernels, &first, context);
  share_outer(kernels, &second, context);
}

static void run_outer_pair(const Kernels *kernels, const Step *steps, int32_t lag,
                           const Context *context) {
  Step first = steps[0], second = steps[1];
  int32_t height = first.in[0].height;
  /* The wider operand should be d, which is read least. For b, all but its ends is in common. */
  const int d = first.in[1].cols > first.in[0].cols;
  if (d) {
    const Step ends[2] = {outer_of_rows(&steps[0], 0, lag),
                          outer_of_rows(&steps[1], height - lag, height)};
    for (int n = 0; n < 2; n++) share_outer(kernels, &ends[n], context);
    first = outer_of_rows(&steps[1], 0, height - lag);
    second = outer_of_rows(&steps[0], lag, height);
    height -= lag;
  }
  const int32_t paired = height - height % (2 * lag);
  run_whole_pairs(kernels, outer_of_rows(&first, 0, paired), outer_of_rows(&second, 0, paired), d,
                  lag, context);
  const Step rests[2] = {outer_of_rows(&first, paired, height),
                         outer_of_rows(&second, paired, height)};
  for (int n = 0; n < 2 && paired < height; n++) share_outer(kernels, &rests[n], context);
}
