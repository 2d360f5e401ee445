/* Cuts a product of pairs into tiles, in an order that keeps the weights in the cache. */

enum { MAX_BLOCK_PAIRS = 85 * TILE_ROWS, MAX_WAITING_SUMS = 1 << 20 };

/* The pairs that go through all weights together. Their sums wait from one slice to the next. */
INLINE int64_t most_block_pairs(const Step *step) {
  const int64_t fitting = MAX_WAITING_SUMS / (2 * round_up(step->out.cols, PANEL) + 1);
  return round_up(least(MAX_BLOCK_PAIRS, most(fitting, STREAMING_ROWS)), TILE_ROWS);
}

/* The scratch memory of a product, by its parts. */
typedef struct {
  int64_t rows, mixed, discarded, waiting;
} PairScratch;

enum { WAITING_TILE = 2 * TILE_ROWS * PANEL };

static PairScratch pair_scratch(const Step *step) {
  const int64_t pairs = least(most_block_pairs(step), round_up(step->out.height, TILE_ROWS));
  const int is_sliced = slice_width(step) < frame_width(step);
  const int64_t waiting_tiles = is_sliced ? pairs / TILE_ROWS * parts(step->out.cols, PANEL) : 1;
  return (PairScratch){.rows = floats_for((pairs + TILE_ROWS) * (int64_t)sizeof(PairRows)),
                       .mixed = MAX_PHASES * TILE_ROWS * slice_width(step),
                       .discarded = round_up(step->out.cols, LINE),
                       .waiting = waiting_tiles * WAITING_TILE};
}

static int64_t pairs_scratch_size(const Step *step, int64_t cache) {
  (void)cache;
  const PairScratch size = pair_scratch(step);
  return size.rows + 2 * size.mixed + size.discarded + size.waiting;
}

typedef struct {
  const Step *step;
  PairTile tile;
  int pair_count; /* of the block of pairs at hand */
  PairRows *rows; /* for those, and stand-ins up to the end of one more tile */
  uint8_t needed[MAX_BLOCK_PAIRS / TILE_ROWS]; /* by tile */
  float *mixed[2];                             /* tiles take them in turn */
  float *discarded;                            /* the output row of a partner that is not there */
  float *waiting;
} PairedProduct;

/* Fills in `rows` and `needed`. Any input will do for one that only an absent partner reads. */
static void locate_pairs(PairedProduct *f, const Context *context, const RowPair *pairs) {
  const Step *step = f->step;
  const int frames = step->segment_count, shared = frames - 1;
  const Matrix out = matrix_of(&step->out, context);
  const Rows bypass = rows_of(&step->in[BYPASS], step->index, context);
  Rows inputs[3];
  for (int s = 0; s < frames; s++)
    inputs[s] = rows_of(&step->segments[s].view, step->segments[s].index, context);
  memset(f->needed, (1 << shared) - 1, sizeof f->needed);
  for (int n = 0; n < f->pair_count; n++) {
    PairRows *rows = &f->rows[n];
    const int is_there[2] = {pairs[n].first != NO_ROW, pairs[n].second != NO_ROW};
    const int row[2] = {is_there[0] ? pairs[n].first : pairs[n].second,
                        is_there[1] ? pairs[n].second : pairs[n].first};
    rows->in[0] = picked_row(&inputs[0], row[0]);
    for (int d = 1; d <= frames; d++)
      rows->in[d] = is_there[1] || d == frames ? picked_row(&inputs[d - 1], row[1])
                                               : picked_row(&inputs[d], row[0]);
    for (int end = 0; end < 2; end++) {
      f->needed[n / TILE_ROWS] |= is_there[end] << (shared + end);
      rows->out[end] = is_there[end] ? row_of(&out, row[end]) : f->discarded;
      rows->bypass[end] = bypass.matrix.data ? picked_row(&bypass, row[end]) : NULL;
    }
  }
  for (int n = f->pair_count; n < round_up(f->pair_count, TILE_ROWS) + TILE_ROWS; n++) {
    f->rows[n] = f->rows[n - 1];
    f->rows[n].out[0] = f->rows[n].out[1] = f->discarded;
  }
}

/* Mixes what the tile before has not: `mixed_phases` lack only a last strip that is not whole. */
INLINE void mix_the_rest(const PairTile *t, const PairRows *rows, int mixed_phases, int64_t words,
                         float *to) {
  for (int phase = 0; phase < t->phase_count; phase++, to += t->phase_size) {
    if (!(t->needed >> phase & 1)) continue;
    for (int64_t k = mixed_phases >> phase & 1 ? words & -LANES : 0; k < words; k += LANES) {
      const int cols = (int)least(LANES, words - k);
      mix_strip(rows, t->mixes[phase], t->word + k, cols, to + k * TILE_ROWS);
    }
  }
}

/* One tile times one panel. Sums that earlier slices have left are in `waiting`. */
INLINE void run_pair_tile(PairTile *t, int height, int64_t col, int width, int is_last_slice,
                          float *waiting) {
  const int is_ragged = width % LANES != 0;
  for (Tile *end = t->ends; end < t->ends + 2; end++, waiting += WAITING_TILE / 2) {
    const float **list = end->prefetch;
    end->col = col;
    end->resume = t->word ? waiting : NULL;
    end->suspend = is_last_slice && !is_ragged ? NULL : waiting;
    if (end->resume || end->suspend) {
      UNROLLED for (int i = 0; i < TILE_ROWS; i++) *list++ = waiting + i * PANEL;
    }
    end->prefetch_end = is_last_slice ? list_epilogue_rows(end, TILE_ROWS, list) : list;
  }
  PAIR_TILES[parts(width, LANES) - 1][height > HALF_TILE](t);
  /* Rows that end within a vector have waited, and get their epilogue from a tile of no depth. */
  for (int n = 0; is_last_slice && is_ragged && n < 2; n++) {
    Tile epilogue = t->ends[n];
    epilogue.resume = epilogue.suspend;
    epilogue.suspend = NULL;
    if (t->needed >> (t->phase_count - 2 + n) & 1) run_ragged_tile(&epilogue, height, width);
  }
}

/* All pairs times the weights of one slice and some columns, which stay in the cache meanwhile. */
static void multiply_pair_block(PairedProduct *f, const Block *block, const float *weights,
                                const float *next_weights) {
  PairTile *t = &f->tile;
  const int64_t words = block->word_end - block->word, cols = f->step->out.cols;
  const int is_last_slice = block->word_end == frame_width(f->step);
  const int is_sliced = block->word || !is_last_slice;
  const int tiles = (int)parts(f->pair_count, TILE_ROWS);
  t->word = block->word;
  t->depth = round_up(words, UNROLL);
  t->ahead = (const char *)next_weights;
  t->ahead_step = next_weights ? parts(LANES * PANEL * sizeof(float), tiles) : 0;
  for (int tile = 0; tile < tiles; tile++) {
    const PairRows *rows = f->rows + tile * TILE_ROWS;
    const int height = (int)least(TILE_ROWS, f->pair_count - tile * TILE_ROWS);
    t->needed = f->needed[tile];
    t->mixed = f->mixed[tile % 2];
    mix_the_rest(t, rows, tile ? f->needed[tile - 1] : 0, words, f->mixed[tile % 2]);
    t->next = rows + TILE_ROWS;
    t->next_mixed = f->mixed[(tile + 1) % 2];
    t->next_cols = tile + 1 < tiles ? words & -LANES : 0;
    for (int end = 0; is_last_slice && end < 2; end++) {
      for (int i = 0; i < TILE_ROWS; i++) {
        t->ends[end].out[i] = rows[i].out[end];
        t->ends[end].bypass[i] = rows[i].bypass[end];
      }
    }
    t->weights = weights;
    for (int64_t col = block->col; col < block->col_end; col += PANEL) {
      const int64_t place = is_sliced ? col / PANEL * tiles + tile : 0;
      run_pair_tile(t, height, col, (int)least(PANEL, cols - col), is_last_slice,
                    f->waiting + place * WAITING_TILE);
      t->weights += t->phase_count * t->depth * PANEL;
      t->next_cols = 0;
    }
  }
}

/* The block of pairs at hand times all weights. `afterwards` is what will be needed next. */
static void multiply_pairs_by_all(PairedProduct *f, int64_t cache, const float *weights,
                                  const float *afterwards) {
  const int64_t cols = f->step->out.cols, depth = frame_width(f->step);
  const int64_t slice = slice_width(f->step);
  const int64_t panel_size = f->tile.phase_count * slice * PANEL;
  const int64_t block_cols = PANEL * even_part(parts(cols, PANEL), cache / 2 / panel_size, 1);
  Block b = {0};
  for (b.word = 0; b.word < depth; b.word = b.word_end) {
    b.word_end = least(depth, b.word + slice);
    for (b.col = 0; b.col < cols; b.col = b.col_end) {
      b.col_end = least(cols, b.col + block_cols);
      const float *next = weights + f->tile.phase_count * round_up(b.word_end - b.word, UNROLL) *
                                        round_up(b.col_end - b.col, LANES);
      const int is_last = b.word_end == depth && b.col_end == cols;
      multiply_pair_block(f, &b, weights, is_last ? afterwards : next);
      weights = next;
    }
  }
}

static void run_pairs(const Step *step, const Context *context, const float *weights,
                      const RowPair *pairs, int32_t count) {
  const PairScratch size = pair_scratch(step);
  const float *prefetch[2][3 * TILE_ROWS];
  PairedProduct f = {.step = step, .rows = (PairRows *)context->scratch};
  f.mixed[0] = context->scratch + size.rows;
  f.mixed[1] = f.mixed[0] + size.mixed;
  f.discarded = f.mixed[1] + size.mixed;
  f.waiting = f.discarded + size.discarded;
  f.tile.phase_count = step->segment_count + 1;
  f.tile.mixes = step->segment_count == 2 ? TWO_FRAMES : THREE_FRAMES;
  f.tile.phase_size = TILE_ROWS * slice_width(step);
  for (int end = 0; end < 2; end++) {
    f.tile.ends[end] = multiplication_of(step, context, (RowList){NULL, 0}).tile;
    f.tile.ends[end].prefetch = prefetch[end];
  }
  /* A model's weights are packed in the order of the plan, so the next product's follow these. */
  const float *next_product = step->packed ? weights + pairs_packed_size(step) : NULL;
  const int block_pairs = (int)even_part(count, most_block_pairs(step), TILE_ROWS);
  for (int first = 0; first < count; first += block_pairs) {
    f.pair_count = (int)least(block_pairs, count - first);
    locate_pairs(&f, context, pairs + first);
    const int is_last = first + f.pair_count == count;
    multiply_pairs_by_all(&f, context->cache, weights, is_last ? next_product : weights);
  }
}

static const Pairing pairing = {pairs_packed_size, pairs_scratch_size, pack_for_pairs, run_pairs};
