/* The inner kernel for pairs: a few pairs of rows times one panel, through all phases.
 *
 * A phase is one product of winograd.h. Its left operand, a sum or difference of two input frames,
 * is called mixed. Mixing would leave the multipliers idle while it waits for memory, so a tile
 * mixes the inputs of the next tile on the side, and fetches those of the one after.
 */

/* Where a pair's input frames d0, d1, ... are, and the rows of its two outputs. */
typedef struct {
  const float *in[MAX_PHASES];
  float *out[2];
  const float *bypass[2];
} PairRows;

/* Mixed inputs lie in strips: LANES columns of TILE_ROWS rows. */
enum { STRIP = TILE_ROWS * LANES };

typedef struct {
  int phase_count;
  const Mix *mixes;
  int needed;          /* a bit for each phase that this tile's rows need */
  int64_t word, depth; /* its slice of the frames, with `depth` a multiple of UNROLL */
  const float *mixed;  /* phase after phase, `phase_size` apart */
  int64_t phase_size;
  const float *weights; /* phase after phase */
  /* Work on the side: to mix so many columns of the next tile, and to fetch the next weights. */
  const PairRows *next;
  float *next_mixed;
  int64_t next_cols;
  const char *ahead;
  int64_t ahead_step; /* in bytes, for each strip */
  /* For the first rows of the pairs, and for the second. `resume` is added after the products. */
  Tile ends[2];
} PairTile;

/* Mixes one strip, of `n` columns from `col` on. */
INLINE void mix_strip(const PairRows *pairs, Mix mix, int64_t col, int n, float *to) {
#define FRAME(d) load_n(pairs[i].in[d] + col, n)
  if (mix.adds) {
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) store(to + i * LANES, FRAME(mix.a) + FRAME(mix.b));
  } else {
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) store(to + i * LANES, FRAME(mix.a) - FRAME(mix.b));
  }
#undef FRAME
}

/* There are as many input frames as phases, so each phase fetches one. */
INLINE void fetch_inputs(const PairRows *pairs, int frame, int64_t col) {
  UNROLLED for (int i = 0; i < TILE_ROWS; i++) __builtin_prefetch(pairs[i].in[frame] + col, 0, 2);
}

/* Adds one phase's product to the sums, and meanwhile fetches the rows from `address` to `end`. */
INLINE void add_phase(Sums sums, int height, int vectors, PairTile *t, int phase,
                      const float **address, const float **end) {
  const float *strip = t->mixed + phase * t->phase_size;
  const float *weights = t->weights + phase * t->depth * vectors * LANES;
  float *next_strip = t->next_mixed + phase * t->phase_size;
  const char *ahead = t->ahead;
  for (int64_t k = 0; k < t->depth; k += LANES, strip += STRIP, next_strip += STRIP) {
    if (k < t->next_cols) {
      mix_strip(t->next, t->mixes[phase], t->word + k, LANES, next_strip);
      if (k % LINE == 0) fetch_inputs(t->next + TILE_ROWS, phase, t->word + k);
    }
    for (int64_t j = 0; j < t->ahead_step; j += 64) __builtin_prefetch(ahead + j, 0, 2);
    ahead += t->ahead_step;
    /* The weights that stream through the first-level cache have pushed the strips out. */
    UNROLLED for (int j = 0; j < STRIP; j += LINE) __builtin_prefetch(strip + STRIP + j, 0, 3);
    const float *words = strip, *words_end = strip + least(LANES, t->depth - k);
    PRAGMA(GCC unroll 1)
    do {
      if (address < end) {
        UNROLLED for (int j = 0; j < PANEL; j += LINE) __builtin_prefetch(*address + j, 0, 3);
        address++;
      }
      const float *rows[TILE_ROWS];
      EACH_ROW rows[i] = words + i * LANES;
      add_words(sums, height, vectors, rows, 0, weights);
      weights += UNROLL * vectors * LANES;
    } while ((words += UNROLL) < words_end);
  }
  t->ahead = ahead;
}

INLINE void compute_pair_tile(int height, int vectors, PairTile *t) {
  const int shared = t->phase_count - 2; /* the phases that both rows of a pair use */
  Sums sums;
  vec for_second[TILE_ROWS][TILE_VECTORS];
  __asm__ volatile("" : : "r"(for_second) : "memory"); /* it must not compete for registers */
  EACH_SUM sums[i][v] = splat(0);
  for (int phase = 0;; phase++) {
    const Tile *end = &t->ends[phase > shared];
    const int is_needed = t->needed >> phase & 1;
    if (is_needed)
      add_phase(sums, height, vectors, t, phase, end->prefetch,
                phase < shared ? end->prefetch : end->prefetch_end);
    if (phase == 0) {
      EACH_SUM for_second[i][v] = sums[i][v];
      if (shared == 2) EACH_SUM sums[i][v] = splat(0);
    } else if (phase < shared) { /* s and t become s + t and s - t */
      EACH_SUM {
        const vec s = for_second[i][v];
        for_second[i][v] = s - sums[i][v];
        sums[i][v] += s;
      }
    } else {
      if (is_needed) {
        if (end->resume) EACH_SUM sums[i][v] += load(end->resume + i * PANEL + v * LANES);
        finish_or_suspend(sums, height, vectors, end);
      }
      if (phase > shared) return;
      EACH_SUM sums[i][v] = for_second[i][v];
    }
    __asm__ volatile("" ::: "memory");
  }
}

/* Two heights are enough, as only a product's last tile is not full. */
enum { HALF_TILE = (TILE_ROWS + 1) / 2 };

#define DEFINE_PAIR_TILES(v)                                                          \
  static void half_pair_tile_##v(PairTile *t) { compute_pair_tile(HALF_TILE, v, t); } \
  static void pair_tile_##v(PairTile *t) { compute_pair_tile(TILE_ROWS, v, t); }
#define LIST_PAIR_TILES(v) {half_pair_tile_##v, pair_tile_##v},

TILE_WIDTHS(DEFINE_PAIR_TILES)
static void (*const PAIR_TILES[TILE_VECTORS][2])(PairTile *) = {TILE_WIDTHS(LIST_PAIR_TILES)};
