/* The inner kernel of every product: a few rows times one panel of packed weights, in registers.
 *
 * A panel is PANEL output columns, or fewer whole vectors at the right edge, stored depth-major.
 */

#if LANES == 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#elif defined(__aarch64__) /* 20 sums, 4 vectors of weights and 5 of inputs, in 32 registers */
#define TILE_ROWS 5
#define TILE_VECTORS 4
#elif LANES == 8 && FORMAT == INT8_HALVES /* needs two more registers */
#define TILE_ROWS 5
#define TILE_VECTORS 2
#elif LANES == 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#else /* registers are left for the products, which are not fused */
#define TILE_ROWS 3
#define TILE_VECTORS 3
#endif

/* One more row fits if a vector of weights is read from memory for each row. */
#define TALLEST_TILE (LANES == 16 && FORMAT == FLOAT32 ? TILE_ROWS + 1 : TILE_ROWS)

#define QUANTIZED (FORMAT >= INT8_PAIRS)

enum { PANEL = TILE_VECTORS * LANES, UNROLL = LANES == 16 ? 2 : 4 };
enum { TURN_BYTES = UNROLL * PANEL * sizeof(float) };

/* A run of `depth` words: where it starts in each row of the left operand, and in the panel. */
typedef struct {
  const float *rows[TALLEST_TILE];
  int64_t word, depth;
} DepthRun;

typedef struct {
  const DepthRun *runs;
  int run_count;
  const float *panel;
  /* Memory to fetch meanwhile. Each turn of the loop over the depth asks for `ahead_step` bytes of
   * the next weights, and for PANEL floats at the next address in the list `prefetch`. */
  const char *ahead;
  int64_t ahead_step;
  const float **prefetch, **prefetch_end;
  const float *resume; /* the sums of earlier passes over the depth, or NULL */
  float *suspend;      /* where sums wait for a later pass, or NULL to finish */
  /* The epilogue. Pointers are to column 0, and NULL where a stage is off. */
  int64_t col;
  float *out[TALLEST_TILE];
  const float *bypass[TALLEST_TILE], *bias, *scale, *offset;
  float alpha, bypass_scale;
  int accumulate, relu;
  /* For integers: an input is row_base + row_unit * code, and a weight is col_unit * code. */
  const float *row_base, *row_unit, *col_unit, *col_sum;
} Tile;

/* sum + the dot product of the values within each word. Integers travel as the bits of floats.
 * Assembly pins each sum to its register; with intrinsics, compilers move sums about and spill. */
INLINE vec dot(vec sum, vec a, vec b) {
#define X86_DOT(name) __asm__ volatile(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#if FORMAT == FLOAT32 && LANES > 4
  X86_DOT("vfmadd231ps");
#elif FORMAT == FLOAT32
  sum = mul_add(a, b, sum);
#elif FORMAT == BFLOAT16
  X86_DOT("vdpbf16ps");
#elif FORMAT == INT8_QUADS && LANES == 16
  X86_DOT("vpdpbusd");
#elif FORMAT == INT8_QUADS && LANES == 8
  X86_DOT("%{vex%} vpdpbusd");
#elif FORMAT == INT8_QUADS
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#elif FORMAT == INT8_HALVES
  vec halves;
  __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum), "=&v"(halves)
                   : "v"(a), "v"(b), "v"(0x10001 + (ivec){0}));
#elif defined(X86)
  sum = (vec)((ivec)sum + (ivec)X86(madd_epi16)((x86_ints)a, (x86_ints)b));
#else
  ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
  sum = (vec)((ivec)sum + low + ((ivec)a >> 16) * ((ivec)b >> 16));
#endif
#if LANES == 4 && defined(X86)
  __asm__ volatile("" : "+x"(sum));
#endif
  return sum;
}

INLINE vec splat_word(const float *from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return FORMAT == FLOAT32 ? splat(*from) : (vec)(word + (ivec){0});
}

#define EACH_ROW UNROLLED for (int i = 0; i < height; i++)
#define EACH_COLUMN UNROLLED for (int v = 0; v < vectors; v++)
#define EACH_SUM EACH_ROW EACH_COLUMN

typedef vec Sums[TALLEST_TILE][TILE_VECTORS];

INLINE void add_word(Sums sums, int height, int vectors, const float *const *rows, int64_t k,
                     const float *weights) {
  vec b[TILE_VECTORS];
  EACH_COLUMN b[v] = load(weights + v * LANES);
  EACH_ROW {
    vec a = splat_word(rows[i] + k);
    EACH_COLUMN {
#if TALLEST_TILE > TILE_ROWS
      if (height > TILE_ROWS && v == TILE_VECTORS - 1) {
        const unaligned_vec *last = (const unaligned_vec *)(weights + v * LANES);
        __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sums[i][v]) : "v"(a), "m"(*last));
        continue;
      }
#endif
      sums[i][v] = dot(sums[i][v], a, b[v]);
    }
  }
}

INLINE void add_words(Sums sums, int height, int vectors, const float *const *rows, int64_t k,
                      const float *weights) {
#if defined(__aarch64__) /* one load serves four words, since a product can name a lane */
  vec a[TILE_ROWS];
  EACH_ROW a[i] = load(rows[i] + k);
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    EACH_COLUMN {
      vec b = load(weights + (u * vectors + v) * LANES);
      EACH_ROW sums[i][v] = dot(sums[i][v], (vec){a[i][u], a[i][u], a[i][u], a[i][u]}, b);
    }
    __asm__ volatile("" ::: "memory"); /* or all loads move up, and sums spill */
  }
#else
  UNROLLED for (int u = 0; u < UNROLL; u++)
    add_word(sums, height, vectors, rows, k + u, weights + u * vectors * LANES);
#endif
}

INLINE void finish(Sums sums, int height, int vectors, const Tile *t) {
  const int64_t col = t->col;
#define AT(row) load((row) + col + v * LANES)
#if QUANTIZED
  EACH_SUM sums[i][v] = mul_add(to_floats((ivec)sums[i][v]), splat(t->row_unit[i]),
                                t->row_base[i] * AT(t->col_sum)) * AT(t->col_unit);
#endif
  if (t->alpha != 1) EACH_SUM sums[i][v] *= t->alpha;
  if (t->accumulate) EACH_SUM sums[i][v] += AT(t->out[i]);
  if (t->bias) EACH_SUM sums[i][v] += AT(t->bias);
  if (t->relu) EACH_SUM sums[i][v] = larger(splat(0), sums[i][v]);
  if (t->scale && t->offset) {
    EACH_SUM sums[i][v] = mul_add(sums[i][v], AT(t->scale), AT(t->offset));
  } else if (t->scale) {
    EACH_SUM sums[i][v] *= AT(t->scale);
  } else if (t->offset) {
    EACH_SUM sums[i][v] += AT(t->offset);
  }
  if (t->bypass[0])
    EACH_SUM sums[i][v] = mul_add(splat(t->bypass_scale), AT(t->bypass[i]), sums[i][v]);
#undef AT
  EACH_ROW {
    float *out = t->out[i] + col;
    EACH_COLUMN store(out + v * LANES, sums[i][v]);
  }
}

INLINE void finish_or_suspend(Sums sums, int height, int vectors, const Tile *t) {
  float *to = t->suspend;
  if (to) {
    EACH_SUM store(to + i * PANEL + v * LANES, sums[i][v]);
  } else {
    finish(sums, height, vectors, t);
  }
}

/* At least a line. More are asked for only by a few rows, which will soon need them, so those go to
 * the first-level cache. A falling order upsets the core's own fetching. */
INLINE void fetch(const char *from, int64_t bytes) {
  if (__builtin_expect(bytes <= 64, 1))
    __builtin_prefetch(from, 0, 2);
  else
    for (int64_t j = 0; j < bytes; j += 64) __builtin_prefetch(from + j, 0, 3);
}

INLINE void compute_tile(int height, int vectors, const Tile *t) {
  Sums sums;
  EACH_SUM sums[i][v] = splat(0);
  if (t->resume) EACH_SUM sums[i][v] = load(t->resume + i * PANEL + v * LANES);
  const char *ahead = t->ahead;
  const int64_t ahead_step = t->ahead_step;
  const float **address = t->prefetch, **prefetch_end = t->prefetch_end;
  for (const DepthRun *run = t->runs; run < t->runs + t->run_count; run++) {
    const float *rows[TALLEST_TILE], *weights = t->panel + run->word * vectors * LANES;
    EACH_ROW rows[i] = run->rows[i];
    const int64_t whole_turns = run->depth & -UNROLL;
    int64_t k = 0;
    for (; k < whole_turns; k += UNROLL, weights += UNROLL * vectors * LANES) {
      fetch(ahead, ahead_step);
      ahead += ahead_step;
      if (address < prefetch_end) {
        UNROLLED for (int j = 0; j < PANEL; j += LINE) __builtin_prefetch(*address + j, 0, 2);
        address++;
      }
      add_words(sums, height, vectors, rows, k, weights);
    }
    PRAGMA(GCC unroll 1)
    for (; k < run->depth; k++, weights += vectors * LANES)
      add_word(sums, height, vectors, rows, k, weights);
  }
  finish_or_suspend(sums, height, vectors, t);
}

#if TALLEST_TILE == 7
#define HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v)
#elif TILE_ROWS == 6
#define HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#elif TILE_ROWS == 5
#define HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v)
#else
#define HEIGHTS(X, v) X(1, v) X(2, v) X(3, v)
#endif
#if TILE_VECTORS == 4
#define TILE_WIDTHS(X) X(1) X(2) X(3) X(4)
#elif TILE_VECTORS == 3
#define TILE_WIDTHS(X) X(1) X(2) X(3)
#else
#define TILE_WIDTHS(X) X(1) X(2)
#endif

#define DEFINE_TILE(h, v) \
  static void tile_##h##x##v(const Tile *t) { compute_tile(h, v, t); }
#define LIST_TILE(h, v) [h - 1][v - 1] = tile_##h##x##v,
#define DEFINE_TILES(v) HEIGHTS(DEFINE_TILE, v)
#define LIST_TILES(v) HEIGHTS(LIST_TILE, v)

TILE_WIDTHS(DEFINE_TILES)
static void (*const TILES[TALLEST_TILE][TILE_VECTORS])(const Tile *) = {TILE_WIDTHS(LIST_TILES)};

static const float *padded_copy(float *to, const float *row, int64_t col, int width) {
  if (!row) return NULL;
  EACH_VECTOR(width, store(to + j, load_n(row + col + j, n)));
  return to;
}

/* A tile that ends within a vector works on padded copies of what its epilogue touches. */
static void run_ragged_tile(const Tile *t, int height, int width) {
  float out[TALLEST_TILE][PANEL], bypass[TALLEST_TILE][PANEL], rows[3][PANEL];
  Tile padded = *t;
  padded.col = 0;
  padded.bias = padded_copy(rows[0], t->bias, t->col, width);
  padded.scale = padded_copy(rows[1], t->scale, t->col, width);
  padded.offset = padded_copy(rows[2], t->offset, t->col, width);
  if (QUANTIZED) padded.col_unit += t->col, padded.col_sum += t->col;
  for (int i = 0; i < height; i++) {
    padded.out[i] = out[i];
    if (t->accumulate) padded_copy(out[i], t->out[i], t->col, width);
    if (t->bypass[0]) padded.bypass[i] = padded_copy(bypass[i], t->bypass[i], t->col, width);
  }
  TILES[height - 1][width / LANES](&padded);
  for (int i = 0; i < height; i++)
    EACH_VECTOR(width, store_n(t->out[i] + t->col + j, load(out[i] + j), n));
}

INLINE void run_tile(const Tile *t, int height, int width) {
  if (width % LANES && !t->suspend)
    run_ragged_tile(t, height, width);
  else
    TILES[height - 1][parts(width, LANES) - 1](t);
}
