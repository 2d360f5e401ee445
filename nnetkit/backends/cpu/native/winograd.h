/* Winograd's minimal filtering, for two rows of a splice whose input frames are one apart.
 *
 * With inputs d0, d1, ... and weights g0, g1, ..., the rows are y = g0 d0 + g1 d1 + ... and
 * z = g0 d1 + g1 d2 + .... A splice of two frames takes three products in place of four, and one
 * of three frames takes four in place of six:
 *
 *   two frames   s = (g0 + g1) d1                     y = s + g0 (d0 - d1)
 *                                                     z = s + g1 (d2 - d1)
 *   three frames s = (g0 + g1 + g2) / 2 (d2 + d1)     y = s + t + g0 (d0 - d2)
 *                t = (g0 - g1 + g2) / 2 (d2 - d1)     z = s - t + g2 (d3 - d1)
 *
 * Each of y and z rests on its own inputs alone, so a row without a partner can be computed by its
 * half of the formulas, with the same bits and at the cost of the plain product.
 *
 * Larger forms save more, but they mix inputs into rows that do not depend on them, so that a NaN
 * or an outlier would spread to the next utterance.
 */

enum { MAX_PHASES = 4 };

/* Each product of the formulas is a phase. Its left operand is d[a] + d[b], or d[a] - d[b]. */
typedef struct {
  int a, b, adds;
} Mix;

/* The phases in their order: s, with three frames t, and then the rest of y and of z. With two
 * frames s is taken as (g0 + g1) / 2 (d1 + d1), so that every phase mixes two inputs. */
static const Mix TWO_FRAMES[] = {{1, 1, 1}, {0, 1, 0}, {2, 1, 0}};
static const Mix THREE_FRAMES[] = {{2, 1, 1}, {2, 1, 0}, {0, 2, 0}, {3, 1, 0}};

/* Wide frames are taken in slices, so that the weights of all phases fit in the cache together
 * and an input is read once. Slices show in the rounding, so they must not follow the cache. */
enum { WIDEST_SLICE = 256 };

INLINE int64_t frame_width(const Step *step) { return step->segments[0].view.cols; }
INLINE int64_t slice_width(const Step *step) {
  return even_part(frame_width(step), WIDEST_SLICE, LINE);
}

/* The weights lie in the order of their use: by slice, then by panel, then by phase. */
static int64_t pairs_packed_size(const Step *step) {
  const int64_t depth = (step->segment_count + 1) * round_up(frame_width(step), UNROLL);
  return round_up(round_up(step->out.cols, LANES) * depth, LINE);
}

/* The last two phases hold the weights of the first and the last frame, and phase 1 those of a
 * middle one. This makes the weights of s and t from them. */
static void combine_phases(float *phases, int frames, int64_t size) {
  const float *first = phases + (frames - 1) * size, *last = first + size;
  for (int64_t i = 0; i < size; i += LANES) {
    const vec outer = load(first + i) + load(last + i);
    const vec middle = frames == 3 ? load(phases + size + i) : splat(0);
    store(phases + i, 0.5f * (outer + middle));
    if (frames == 3) store(phases + size + i, 0.5f * (outer - middle));
  }
}

/* Writes `words` rows of one panel, for the depths from `word` on. */
static void pack_panel(const Step *step, const Matrix *weights, int64_t word, int64_t words,
                       int64_t col, float *to) {
  const int cols = (int)least(PANEL, step->out.cols - col), width = (int)round_up(cols, LANES);
  if (step->variant) {
    for (int64_t k = 0; k < words; k++)
      padded_copy(to + k * width, row_of(weights, (int)(word + k)), col, cols);
  } else {
    for (int j = 0; j < cols; j += LANES)
      transpose_rows(weights, (int)col + j, (int)least(LANES, cols - j), word, words, to + j,
                     width);
  }
  memset(to + words * width, 0, (round_up(words, UNROLL) - words) * width * sizeof(float));
}

static void pack_for_pairs(const Step *step, const Context *context, float *to) {
  const Matrix weights = matrix_of(&step->in[WEIGHTS], context);
  const int frames = step->segment_count;
  for (int64_t word = 0; word < frame_width(step); word += slice_width(step)) {
    const int64_t words = least(slice_width(step), frame_width(step) - word);
    for (int64_t col = 0; col < step->out.cols; col += PANEL) {
      const int64_t width = least(PANEL, round_up(step->out.cols - col, LANES));
      const int64_t phase_size = round_up(words, UNROLL) * width;
      for (int frame = 0; frame < frames; frame++) {
        const int phase = frame == 0 ? frames - 1 : frame == frames - 1 ? frames : 1;
        pack_panel(step, &weights, step->segments[frame].weight_col + word, words, col,
                   to + phase * phase_size);
      }
      combine_phases(to, frames, phase_size);
      to += (frames + 1) * phase_size;
    }
  }
}
