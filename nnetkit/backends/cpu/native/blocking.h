/* Cuts a product into tiles, in an order that keeps the weights in the second-level cache. */

enum { MAX_BLOCK_ROWS = 40 * TILE_ROWS, STREAMING_ROWS = 48, THIN_DEPTH = 192 };

/* A segment of the left operand. Its first row is for the first row of the Multiplication. */
typedef struct {
  Rows rows;
  int64_t depth, word; /* its length, and where the panels hold its weights */
} Operand;

typedef struct {
  const Operand *operands;
  int operand_count;
  int64_t depth; /* of all operands, in words */
  Panels panels;
  int more_weights; /* whether the next product's panels are likely to follow these */
  Rows out, bypass;
  int row_count;         /* of `out` */
  int first_row, height; /* the part of `out` and `bypass` to compute */
  Tile tile;             /* holds the rest of the epilogue */
  Upcoming *upcoming;    /* what the caller will read next, or NULL */
  float *scratch;
  int64_t cache;
} Multiplication;

typedef struct {
  int row, row_end;
  int64_t col, col_end, word, word_end;
} Block;

INLINE int64_t floats_for(int64_t bytes) { return round_up(parts(bytes, sizeof(float)), LINE); }

static int64_t multiply_scratch_size(int operand_count) {
  return MAX_BLOCK_ROWS * PANEL + floats_for(operand_count * (int64_t)sizeof(DepthRun));
}

static Multiplication multiplication_of(const Step *step, const Context *context, RowList list) {
  return (Multiplication){
      .out = chosen_rows(&step->out, (Index){NULL, 0}, context, list),
      .bypass = chosen_rows(&step->in[BYPASS], step->index, context, list),
      .row_count = list.count,
      .height = list.count,
      .more_weights = step->packed != 0,
      .tile = {.bias = matrix_of(&step->in[BIAS], context).data,
               .scale = matrix_of(&step->in[SCALE], context).data,
               .offset = matrix_of(&step->in[OFFSET], context).data,
               .alpha = step->alpha,
               .bypass_scale = step->bypass_scale,
               .accumulate = step->accumulate,
               .relu = step->relu},
      .scratch = context->scratch,
      .cache = context->cache,
  };
}

INLINE int list_runs(const Multiplication *m, const Block *block, int row, int height,
                     DepthRun *runs) {
  int count = 0;
  int64_t start = 0;
  for (const Operand *o = m->operands; o < m->operands + m->operand_count; start += o++->depth) {
    int64_t from = most(block->word, start), to = least(block->word_end, start + o->depth);
    if (from >= to) continue;
    list_rows(&o->rows, row, height, (int)(from - start), runs[count].rows);
    runs[count].word = o->word + from - start;
    runs[count++].depth = to - from;
  }
  return count;
}

/* Tall tiles are a little slower, but a few rows gain by one tile fewer. */
INLINE int tile_count(int rows) {
  return (int)parts(rows, rows <= 3 * TALLEST_TILE ? TALLEST_TILE : TILE_ROWS);
}

/* No last tile of a row or two. */
INLINE int tile_height(int rows_left, int tiles_left) {
  return tiles_left > 3 ? TILE_ROWS : (int)parts(rows_left, tiles_left);
}

/* Appends what a tile's epilogue will touch to `list`, and returns its new end. */
INLINE const float **list_epilogue_rows(const Tile *t, int height, const float **list) {
  for (int i = 0; i < height; i++) {
    if (t->bypass[0] && t->bypass[i] != t->out[i]) *list++ = t->bypass[i] + t->col;
    *list++ = t->out[i] + t->col;
  }
  return list;
}

/* A block's rows of tiles share the fetching of the next block's weights, which follow its own. */
INLINE void plan_fetching(const Multiplication *m, const Block *block, int tiles, Tile *t) {
  const Panels *panels = &m->panels;
  const int finishing = block->word_end == m->depth;
  const float *next = panels->data + round_up(block->col_end, LANES) * panels->depth;
  t->ahead_step = parts(TURN_BYTES, tiles);
  if (!finishing) {
    next = panel_place(panels, block->word_end, block->col);
  } else if (block->col_end == m->out.matrix.cols) {
    const int all_rows = m->first_row + block->row_end == m->row_count;
    if (!(all_rows && m->more_weights)) next = panels->data, t->ahead_step = 0;
  }
  t->ahead = (const char *)next;
}

static void multiply_block(const Multiplication *m, const Block *block) {
  float *waiting = m->scratch;
  DepthRun *runs = (DepthRun *)(m->scratch + MAX_BLOCK_ROWS * PANEL);
  const int64_t words = block->word_end - block->word;
  const int finishing = block->word_end == m->depth;
  int tiles = tile_count(block->row_end - block->row);
  Tile t = m->tile;
  t.runs = runs;
  const float *prefetch[2 * TALLEST_TILE + MAX_PREFETCHES];
  t.prefetch = prefetch;
  const int64_t all_tiles = parts(m->height, TILE_ROWS) * parts(m->out.matrix.cols, PANEL);
  const int64_t quota =
      m->upcoming ? least(parts(m->upcoming->chunks, all_tiles), MAX_PREFETCHES) : 0;

  plan_fetching(m, block, tiles, &t);

  for (int row = block->row, height; row < block->row_end; row += height, tiles--) {
    height = tile_height(block->row_end - row, tiles);
    t.run_count = list_runs(m, block, row, height, runs);
    for (int i = 0; i < height; i++)
      t.out[i] = (float *)picked_row(&m->out, m->first_row + row + i);
    if (m->bypass.matrix.data) list_rows(&m->bypass, m->first_row + row, height, 0, t.bypass);
    if (QUANTIZED) t.row_base = m->tile.row_base + row, t.row_unit = m->tile.row_unit + row;
    t.resume = block->word ? waiting + (row - block->row) * PANEL : NULL;
    t.suspend = finishing ? NULL : waiting + (row - block->row) * PANEL;
    for (t.col = block->col; t.col < block->col_end; t.col += PANEL) {
      int width = (int)least(PANEL, block->col_end - t.col);
      t.panel = m->panels.data + t.col * m->panels.depth;
      t.prefetch_end = finishing ? list_epilogue_rows(&t, height, prefetch) : prefetch;
      if (quota) t.prefetch_end = list_upcoming(m->upcoming, quota, t.prefetch_end);
      run_tile(&t, height, width);
      t.ahead += words / UNROLL * t.ahead_step;
    }
  }
}

static void multiply(const Multiplication *m) {
  const int64_t cols = m->out.matrix.cols;
  /* Few rows wait for their weights, so the next block must fit in the cache beside this one. */
  const int64_t room = m->cache / (m->row_count <= STREAMING_ROWS ? 16 : 2);
  const int block_rows = (int)even_part(m->height, MAX_BLOCK_ROWS, TILE_ROWS);
  /* A panel too deep for the cache takes several passes. */
  const int64_t block_words = even_part(m->depth, room / PANEL, UNROLL);
  /* Inputs that stay in the cache meet one panel at a time. Others meet as many as fit. So do many
   * thin rows, whose tiles are over so soon that finding the rows again for each panel counts. */
  const int many_thin_rows = m->row_count > 4 * STREAMING_ROWS && m->depth <= THIN_DEPTH;
  const int inputs_stay = m->height * m->depth <= m->cache / 4;
  const int one_panel = block_words < m->depth || (inputs_stay && !many_thin_rows);
  const int64_t block_cols =
      PANEL * (one_panel ? 1 : even_part(parts(cols, PANEL), room / (PANEL * block_words), 1));
  Block b;
  for (b.row = 0; b.row < m->height; b.row = b.row_end) {
    b.row_end = (int)least(m->height, (int64_t)b.row + block_rows);
    for (b.col = 0; b.col < cols; b.col = b.col_end) {
      b.col_end = least(cols, b.col + block_cols);
      b.word_end = 0;
      do {
        b.word = b.word_end;
        b.word_end = least(m->depth, b.word + block_words);
        multiply_block(m, &b);
      } while (b.word_end < m->depth);
    }
  }
}
