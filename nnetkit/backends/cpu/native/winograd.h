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

enum { MAX_BLOCK_PAIRS = 85 * TILE_ROWS, MAX_PHASES = 4 };

/* One of the products: `panels` from `word` on, times d[a] + sign * d[b]. */
typedef struct {
  Panels panels;
  int64_t word;
  int a, sign, b;
} Phase;

/* `mixed` has the sums and differences of inputs, and `waiting` the products s and t. */
typedef struct {
  Multiplication m;
  int frames, phase_count;
  int64_t depth, stride;
  Rows inputs[3];
  Phase phases[MAX_PHASES];
  const RowPair *pairs;
  float *mixed, *waiting;
  float *discarded; /* the output row of a partner that is not there */
} PairedProduct;

/* The pairs, columns and phases that are done together. */
typedef struct {
  int pair, pair_end, phase, phase_end;
  int64_t col, col_end;
} Pass;

INLINE int64_t frame_width(const Step *step) { return step->segments[0].view.cols; }
INLINE int64_t mixed_stride(const Step *step) { return round_up(frame_width(step), LINE) | LINE; }

INLINE Panels combined_panels(const Step *step, const float *combined) {
  return (Panels){(float *)combined, step->out.cols, (step->segment_count - 1) * frame_width(step)};
}

static int64_t combined_size(const Step *step) {
  return round_up(round_up(step->out.cols, LANES) * combined_panels(step, NULL).depth, LINE);
}

static void combine_weights(const Step *step, const float *packed, float *combined) {
  const Panels from = panels_of(step, packed), to = combined_panels(step, combined);
  const Segment *frames = step->segments;
  for (int64_t col = 0; col < to.cols; col += PANEL) {
    const int64_t size = frame_width(step) * panel_width(&to, col);
    const float *g0 = panel_place(&from, frames[0].weight_col, col);
    const float *g1 = panel_place(&from, frames[1].weight_col, col);
    float *sum = panel_place(&to, 0, col);
    if (step->segment_count == 2) {
      for (int64_t i = 0; i < size; i += LANES) store(sum + i, load(g0 + i) + load(g1 + i));
      continue;
    }
    const float *g2 = panel_place(&from, frames[2].weight_col, col);
    for (int64_t i = 0; i < size; i += LANES) {
      const vec outer = load(g0 + i) + load(g2 + i);
      store(sum + i, 0.5f * (outer + load(g1 + i)));
      store(sum + size + i, 0.5f * (outer - load(g1 + i)));
    }
  }
}

/* Narrow frames go through all phases tile by tile. Wide ones take a pass for each phase, so that
 * more panels fit in the cache and share the mixing of an input. */
INLINE int phases_in_pass(const Step *step, int64_t cache) {
  const int phases = step->segment_count + 1;
  return phases * frame_width(step) * least(step->out.cols, 256) <= cache / 2 ? phases : 1;
}

INLINE int64_t cols_in_pass(const Step *step, int64_t cache) {
  const int64_t panel_size = PANEL * frame_width(step) * phases_in_pass(step, cache);
  return PANEL * even_part(parts(step->out.cols, PANEL), cache / 2 / panel_size, 1);
}

INLINE int64_t waiting_size(const Step *step, int64_t cache) {
  return phases_in_pass(step, cache) > 1 ? TILE_ROWS * PANEL
                                         : MAX_BLOCK_PAIRS * cols_in_pass(step, cache);
}

static int64_t pairs_scratch_size(const Step *step, int64_t cache) {
  return MAX_PHASES * TILE_ROWS * mixed_stride(step) + 2 * waiting_size(step, cache) +
         round_up(step->out.cols, LINE);
}

/* The input d0, d1, ... of a pair. Any row will do for one that only an absent partner reads. */
INLINE const float *pair_input(const PairedProduct *f, int pair, int d) {
  const RowPair rows = f->pairs[pair];
  if (rows.first != NO_ROW && d < f->frames) return picked_row(&f->inputs[d], rows.first);
  if (rows.second != NO_ROW && d > 0) return picked_row(&f->inputs[d - 1], rows.second);
  return picked_row(&f->inputs[0], rows.first != NO_ROW ? rows.first : rows.second);
}

/* Points `ends` at the output rows of a tile's pairs. Returns a bit for each phase in use. */
INLINE int aim_at_rows(const PairedProduct *f, int pair, int height, Tile *ends) {
  const int shared = f->frames - 1;
  int phases = (1 << shared) - 1;
  for (int i = 0; i < height; i++) {
    const int32_t rows[2] = {f->pairs[pair + i].first, f->pairs[pair + i].second};
    for (int end = 0; end < 2; end++) {
      const int is_there = rows[end] != NO_ROW, row = rows[is_there ? end : !end];
      phases |= is_there << (shared + end);
      ends[end].out[i] = is_there ? row_of(&f->m.out.matrix, row) : f->discarded;
      if (f->m.bypass.matrix.data) ends[end].bypass[i] = picked_row(&f->m.bypass, row);
    }
  }
  return phases;
}

/* Makes the left operand of one phase for `height` pairs. */
INLINE void mix_inputs(const PairedProduct *f, const Phase *phase, int pair, int height, float *to,
                       DepthRun *run) {
  const int64_t depth = f->depth;
  const vec sign = splat((float)phase->sign);
  run->word = phase->word;
  run->depth = depth;
  for (int i = 0; i < height; i++, to += f->stride) {
    const float *a = pair_input(f, pair + i, phase->a), *b = pair_input(f, pair + i, phase->b);
    run->rows[i] = phase->sign ? to : a;
    if (phase->sign)
      EACH_VECTOR(depth, store(to + j, mul_add(sign, load_n(b + j, n), load_n(a + j, n))));
  }
}

/* Lists the inputs that the pass will mix for `height` pairs. */
INLINE void expect_inputs(const PairedProduct *f, const Pass *pass, int pair, int height,
                          Upcoming *upcoming) {
  int used = 0;
  for (const Phase *p = f->phases + pass->phase; p < f->phases + pass->phase_end; p++)
    used |= 1 << p->a | 1 << p->b;
  for (int i = 0; i < height; i++)
    for (int d = 0; d <= f->frames; d++)
      if (used >> d & 1) expect_row(upcoming, pair_input(f, pair + i, d), f->depth);
}

/* s and t become s + t and s - t. */
INLINE void butterfly(float *s, float *t, int height, int width) {
  for (int i = 0; i < height; i++, s += PANEL, t += PANEL) {
    for (int j = 0; j < width; j += LANES) {
      const vec a = load(s + j), b = load(t + j);
      store(s + j, a + b);
      store(t + j, a - b);
    }
  }
}

/* The weights that take the place of a panel's in the next pass, or NULL. */
INLINE const float *weights_after(const PairedProduct *f, const Pass *pass, int phase,
                                  int64_t col) {
  phase += pass->phase_end - pass->phase;
  if (phase >= f->phase_count) phase -= f->phase_count, col += pass->col_end - pass->col;
  if (col >= f->m.out.matrix.cols) return NULL;
  return panel_place(&f->phases[phase].panels, f->phases[phase].word, col);
}

static void run_pass(const PairedProduct *f, const Pass *pass, int64_t waiting_size) {
  const int phases = pass->phase_end - pass->phase, shared = f->frames - 1;
  const int tiles = (int)parts(pass->pair_end - pass->pair, TILE_ROWS);
  const int64_t tile_calls = phases * parts(pass->col_end - pass->col, PANEL);
  const float *prefetch[2 * TILE_ROWS + MAX_PREFETCHES];
  DepthRun runs[MAX_PHASES];
  Upcoming upcoming;
  Tile ends[2] = {f->m.tile, f->m.tile}; /* for the first rows of the pairs, and the second */
  float *waiting = f->waiting;
  for (int tile = 0, pair = pass->pair, height; tile < tiles; tile++, pair += height) {
    height = tile_height(pass->pair_end - pair, tiles - tile);
    const int needed = aim_at_rows(f, pair, height, ends);
    for (int p = 0; p < phases; p++)
      if (needed >> (pass->phase + p) & 1)
        mix_inputs(f, &f->phases[pass->phase + p], pair, height,
                   f->mixed + p * TILE_ROWS * f->stride, &runs[p]);
    expect_nothing(&upcoming);
    expect_inputs(f, pass, pair + height, (int)least(TILE_ROWS, pass->pair_end - pair - height),
                  &upcoming);
    const int64_t quota = least(parts(upcoming.chunks, tile_calls), MAX_PREFETCHES);
    for (int64_t col = pass->col; col < pass->col_end; col += PANEL) {
      const int width = (int)least(PANEL, pass->col_end - col);
      float *sums[2] = {waiting, waiting + (shared - 1) * waiting_size};
      for (int p = pass->phase; p < pass->phase_end; p++) {
        if (!(needed >> p & 1)) continue;
        const int finishing = p >= shared;
        Tile *t = &ends[p > shared];
        t->runs = &runs[p - pass->phase];
        t->run_count = 1;
        t->col = col;
        t->panel = f->phases[p].panels.data + col * f->phases[p].panels.depth;
        t->resume = finishing ? sums[p - shared] : NULL;
        t->suspend = finishing ? NULL : sums[p];
        const float *next = weights_after(f, pass, p, col);
        t->ahead_step = next ? parts(TURN_BYTES, tiles) : 0;
        t->ahead = (const char *)(next ? next : t->panel);
        t->ahead += tile * (f->depth / UNROLL) * t->ahead_step;
        t->prefetch = prefetch;
        t->prefetch_end = finishing ? list_epilogue_rows(t, height, prefetch) : prefetch;
        t->prefetch_end = list_upcoming(&upcoming, quota, t->prefetch_end);
        run_tile(t, height, width);
        if (p == 1 && shared == 2) butterfly(sums[0], sums[1], height, width);
      }
      if (phases == 1) waiting += TILE_ROWS * PANEL;
    }
  }
}

/* In the order of the formulas: s, with three frames t, and then the rest of y and of z. */
static void list_phases(PairedProduct *f, const Step *step, const Panels packed,
                        const Panels combined) {
  const int last = f->frames - 1;
  f->phases[0] = last == 1 ? (Phase){combined, 0, 1, 0, 1} : (Phase){combined, 0, 2, 1, 1};
  if (last == 2) f->phases[1] = (Phase){combined, f->depth, 2, -1, 1};
  f->phases[last] = (Phase){packed, step->segments[0].weight_col, 0, -1, last};
  f->phases[last + 1] = (Phase){packed, step->segments[last].weight_col, last + 1, -1, 1};
  f->phase_count = last + 2;
}

static void run_pairs(const Step *step, const Context *context, const float *packed,
                      const float *combined, const RowPair *pairs, int32_t count) {
  PairedProduct f = {.m = multiplication_of(step, context, (RowList){NULL, 0}),
              .frames = step->segment_count,
              .depth = frame_width(step),
              .stride = mixed_stride(step),
              .pairs = pairs,
              .mixed = context->scratch,
              .waiting = context->scratch + MAX_PHASES * TILE_ROWS * mixed_stride(step)};
  f.discarded = f.waiting + 2 * waiting_size(step, context->cache);
  for (int s = 0; s < f.frames; s++)
    f.inputs[s] = rows_of(&step->segments[s].view, step->segments[s].index, context);
  list_phases(&f, step, panels_of(step, packed), combined_panels(step, combined));
  const int block_pairs = (int)even_part(count, MAX_BLOCK_PAIRS, TILE_ROWS);
  const int64_t block_cols = cols_in_pass(step, context->cache);
  Pass p;
  for (p.pair = 0; p.pair < count; p.pair = p.pair_end) {
    p.pair_end = (int)least(count, p.pair + block_pairs);
    for (p.col = 0; p.col < step->out.cols; p.col = p.col_end) {
      p.col_end = least(step->out.cols, p.col + block_cols);
      for (p.phase = 0; p.phase < f.phase_count; p.phase = p.phase_end) {
        p.phase_end = p.phase + phases_in_pass(step, context->cache);
        run_pass(&f, &p, waiting_size(step, context->cache));
      }
    }
  }
}

static const Pairing pairing = {combined_size, pairs_scratch_size, combine_weights, run_pairs};
