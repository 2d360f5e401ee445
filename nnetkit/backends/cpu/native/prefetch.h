/* Memory that will be needed next, which the tiles that run before then prefetch between them.
 *
 * A tile asks for one chunk, PANEL floats, in each turn of its loop. Asking for all at once would
 * stall it, since a core has room for few outstanding misses.
 */

enum { MAX_PREFETCHES = 96, MAX_AREAS = 4 * TILE_ROWS };

typedef struct {
  Cursor rows;
  int height;
  int64_t first_col, cols;
} Area;

typedef struct {
  Area areas[MAX_AREAS];
  int count;
  int64_t chunks;
  const float *next, *row_end;
} Upcoming;

INLINE void expect_nothing(Upcoming *upcoming) {
  upcoming->count = 0;
  upcoming->chunks = 0;
  upcoming->next = upcoming->row_end = NULL;
}

INLINE void expect(Upcoming *upcoming, const Matrix *m, int row, int64_t height, int64_t col,
                   int64_t cols) {
  height = least(height, m->height - row);
  cols = least(cols, m->cols - col);
  if (height <= 0 || cols <= 0 || upcoming->count == MAX_AREAS) return;
  upcoming->areas[upcoming->count++] = (Area){cursor_at(m, row), (int)height, col, cols};
  upcoming->chunks += height * parts(cols, PANEL);
}

/* Appends up to `quota` chunks to `list`, and returns its new end. */
INLINE const float **list_upcoming(Upcoming *upcoming, int64_t quota, const float **list) {
  const float *next = upcoming->next, *row_end = upcoming->row_end;
  for (; quota > 0; quota--, next += PANEL) {
    if (next >= row_end) {
      if (!upcoming->count) break;
      Area *area = &upcoming->areas[upcoming->count - 1];
      next = next_row(&area->rows) + area->first_col;
      row_end = next + area->cols;
      if (!--area->height) upcoming->count--;
    }
    *list++ = next;
  }
  upcoming->next = next;
  upcoming->row_end = row_end;
  return list;
}
