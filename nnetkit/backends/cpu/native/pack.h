/* Copies matrices into the panels that tile.h reads. */

/* The panels of `cols` columns and `depth` words. */
typedef struct {
  float *data;
  int64_t cols, depth;
} Panels;

INLINE int64_t panel_width(const Panels *panels, int64_t col) {
  return least(PANEL, round_up(panels->cols, LANES) - col / PANEL * PANEL);
}

INLINE float *panel_place(const Panels *panels, int64_t word, int64_t col) {
  return panels->data + col / PANEL * PANEL * panels->depth + word * panel_width(panels, col) +
         col % PANEL;
}

/* Writes `count` columns of up to LANES rows of `from` as rows of LANES, padded with zeros. */
static void transpose_rows(const Matrix *from, int row, int height, int64_t col, int64_t count,
                           float *to, int64_t stride) {
  const float *rows[LANES];
  Cursor cursor = cursor_at(from, row);
  for (int i = 0; i < LANES; i++) rows[i] = i < height ? next_row(&cursor) + col : NULL;
  int64_t j = 0;
  vec square[LANES];
  for (; height == LANES && j + LANES <= count; j += LANES) {
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = load(rows[i] + j);
    transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) store(to + (j + i) * stride, square[i]);
  }
  for (; j < count; j += LANES) {
    int n = (int)least(LANES, count - j);
    for (int i = 0; i < LANES; i++) square[i] = rows[i] ? load_n(rows[i] + j, n) : splat(0);
    transpose(square);
    for (int i = 0; i < n; i++) store(to + (j + i) * stride, square[i]);
  }
}
