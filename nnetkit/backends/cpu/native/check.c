/* The part of the plan checker that memory safety rests on. The encoder has bounded the views. */
#include "engine.h"

static int shaped(View view, int64_t height, int64_t cols) {
  return view.blocks && view.height == height && view.cols == cols;
}

static int absent_or_shaped(View view, int64_t height, int64_t cols) {
  return !view.blocks || shaped(view, height, cols);
}

static int picks(Index index, int64_t length, int32_t bound) {
  if (!index.values || index.length != length) return 0;
  for (int64_t i = 0; i < length; i++)
    if (index.values[i] < -1 || index.values[i] >= bound) return 0;
  return 1;
}

static int gives_rows(View view, Index index, int32_t height) {
  return index.values ? picks(index, height, view.height) : view.height == height;
}

static int pairs_are_safe(const Step *step) {
  const int32_t *rows = step->pairs.values;
  if (!is_splice(step) || step->pairs.length % 2) return 0;
  for (int64_t i = 0; i < step->pairs.length; i++)
    if (rows[i] < NO_ROW || rows[i] >= step->out.height) return 0;
  return 1;
}

static int product_is_safe(const Step *step) {
  View weights = step->in[WEIGHTS], bypass = step->in[BYPASS];
  int32_t width = step->variant ? weights.cols : weights.height;
  int32_t depth = step->variant ? weights.height : weights.cols;
  if (step->out.cols != width || product_depth(step) > INT32_MAX / 2) return 0;
  for (int s = 0; s < step->segment_count; s++) {
    Segment segment = step->segments[s];
    if (!gives_rows(segment.view, segment.index, step->out.height)) return 0;
    if (segment.weight_col < 0 || segment.weight_col > depth - segment.view.cols) return 0;
  }
  if (step->pairs.values && !pairs_are_safe(step)) return 0;
  for (int row = BIAS; row <= OFFSET; row++)
    if (!absent_or_shaped(step->in[row], 1, width)) return 0;
  return !bypass.blocks ||
         (bypass.cols == width && gives_rows(bypass, step->index, step->out.height));
}

static int map_is_safe(const Step *step) {
  for (int n = 0; n < 3; n++) {
    View view = step->in[n];
    if (!absent_or_shaped(view, view.height == 1 ? 1 : step->out.height,
                          view.cols == 1 ? 1 : step->out.cols))
      return 0;
  }
  return step->variant >= 0 && step->variant < OPS;
}

static int indexed_is_safe(const Step *step, View listed, View picked) {
  if (step->variant == 1)
    return listed.height == picked.height && picks(step->index, listed.cols, picked.cols);
  return step->variant == 0 && listed.cols == picked.cols &&
         picks(step->index, listed.height, picked.height);
}

static int ranges_are_safe(const Step *step) {
  if (step->index.length != 2 * (int64_t)step->out.height) return 0;
  for (int64_t i = 0; i < step->index.length; i += 2) {
    int32_t begin = step->index.values[i], end = step->index.values[i + 1];
    if (begin != end && (begin < 0 || begin > end || end > step->in[0].height)) return 0;
  }
  return step->out.cols == step->in[0].cols;
}

static int lstm_is_safe(const Step *step) {
  const View *in = step->in;
  int64_t height = in[SOURCE].height, cells = in[PEEPHOLES].cols;
  int64_t scales = in[SOURCE].cols - 5 * cells;
  if (in[PEEPHOLES].height != 3 || (scales != 0 && scales != 3)) return 0;
  if (step->kind == LSTM_CELL) return shaped(step->out, height, 2 * cells);
  return shaped(step->out, height, in[SOURCE].cols) && shaped(in[OUT_DERIV], height, 2 * cells) &&
         absent_or_shaped(in[PEEPHOLE_GRADIENT], 3, cells) &&
         absent_or_shaped(in[REPAIR], 5, cells) &&
         absent_or_shaped(in[VALUE_SUM], 5, cells) && absent_or_shaped(in[SLOPE_SUM], 5, cells);
}

static int compression_is_safe(const Step *step, View plain, View packed) {
  int64_t bytes = (int64_t)plain.cols * (step->variant <= 2 ? 1 : 2);
  return step->variant >= 1 && step->variant <= 4 && step->limit >= 0 &&
         shaped(packed, plain.height, (bytes + 3) / 4);
}

int nnetkit_step_is_safe(const Step *step) {
  View out = step->out, a = step->in[0], b = step->in[1];
  if (!out.blocks || (!a.blocks && step->kind != MAP)) return 0;
  switch (step->kind) {
    case PRODUCT: return product_is_safe(step);
    case OUTER: return shaped(out, a.cols, b.cols) && shaped(b, a.height, b.cols);
    case MAP: return map_is_safe(step);
    case REDUCE:
      return absent_or_shaped(b, a.height, a.cols) &&
             (step->variant ? step->variant == 1 && shaped(out, a.height, 1)
                            : shaped(out, 1, a.cols));
    case GATHER: return indexed_is_safe(step, out, a);
    case SCATTER: return indexed_is_safe(step, a, out);
    case SUM_RANGES: return ranges_are_safe(step);
    case SOFTMAX: return shaped(a, out.height, out.cols);
    case LSTM_CELL:
    case LSTM_CELL_BACKWARD: return lstm_is_safe(step);
    case COMPRESS: return compression_is_safe(step, a, out);
    case EXPAND: return compression_is_safe(step, out, a);
    case LOOKUP: return a.cols == out.cols && shaped(b, step->variant ? a.height : out.height, 1);
    case ATTEND:
      return shaped(b, out.height, b.cols) && absent_or_shaped(step->in[2], out.height, 1) &&
             shaped(a, step->in[2].blocks ? a.height : out.height, (int64_t)out.cols * b.cols);
    default: return 0;
  }
}
