/* Views, resolved to addresses. */

#define INLINE static inline __attribute__((always_inline))

enum { LINE = 16 }; /* floats in a cache line */

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t parts(int64_t size, int64_t part) { return (size + part - 1) / part; }
INLINE int64_t round_up(int64_t size, int64_t unit) { return parts(size, unit) * unit; }

/* The size, a multiple of `unit`, that cuts `size` into the fewest even parts of about `limit`. */
INLINE int64_t even_part(int64_t size, int64_t limit, int64_t unit) {
  return size ? round_up(parts(size, parts(size, most(limit, 1))), unit) : unit;
}

typedef struct {
  float *data; /* NULL for an absent view */
  int height, cols, blocks;
  int64_t step, hop;
} Matrix;

INLINE Matrix matrix_of(const View *view, const Context *context) {
  if (!view->blocks) return (Matrix){NULL, 0, 0, 1, 0, 0};
  float *data = context->bases[view->base] + view->offset;
  if (view->step == view->blocks * view->hop) /* evenly spaced blocks are plain rows */
    return (Matrix){data, view->height, view->cols, 1, view->hop, 0};
  return (Matrix){data, view->height, view->cols, view->blocks, view->step, view->hop};
}

INLINE Matrix plain_matrix(float *data, int height, int cols, int64_t stride) {
  return (Matrix){data, height, cols, 1, stride, 0};
}

INLINE float *row_of(const Matrix *m, int row) {
  if (m->blocks == 1) return m->data + row * m->step;
  return m->data + row / m->blocks * m->step + row % m->blocks * m->hop;
}

/* Walks down the rows without dividing. */
typedef struct {
  float *first_block;
  int block, blocks;
  int64_t step, hop;
} Cursor;

INLINE Cursor cursor_at(const Matrix *m, int row) {
  if (m->blocks == 1) return (Cursor){m->data + row * m->step, 0, 1, m->step, 0};
  return (Cursor){m->data + row / m->blocks * m->step, row % m->blocks, m->blocks, m->step, m->hop};
}

INLINE float *next_row(Cursor *cursor) {
  float *row = cursor->first_block + cursor->block * cursor->hop;
  if (++cursor->block == cursor->blocks) cursor->block = 0, cursor->first_block += cursor->step;
  return row;
}

/* A matrix, or the rows of it that an index picks; and of those all, or the `chosen` ones. */
typedef struct {
  Matrix matrix;
  const int32_t *index;
  const float *zeros;
  const int32_t *chosen;
} Rows;

INLINE Rows rows_of(const View *view, Index index, const Context *context) {
  return (Rows){matrix_of(view, context), index.values, context->zeros, NULL};
}

INLINE Rows chosen_rows(const View *view, Index index, const Context *context, RowList list) {
  return (Rows){matrix_of(view, context), index.values, context->zeros, list.rows};
}

INLINE const float *picked_row(const Rows *rows, int row) {
  if (rows->chosen) row = rows->chosen[row];
  if (!rows->index) return row_of(&rows->matrix, row);
  return rows->index[row] < 0 ? rows->zeros : row_of(&rows->matrix, rows->index[row]);
}

INLINE void list_rows(const Rows *rows, int first, int count, int col, const float **list) {
  if (rows->index || rows->chosen) {
    for (int i = 0; i < count; i++) list[i] = picked_row(rows, first + i) + col;
    return;
  }
  Cursor cursor = cursor_at(&rows->matrix, first);
  for (int i = 0; i < count; i++) list[i] = next_row(&cursor) + col;
}
