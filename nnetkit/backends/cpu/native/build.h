/* The kernel source. Each build_*.c file includes it after defining:
 *
 *   NAME    the Multiplier to define
 *   LANES   floats in a vector: 16 (AVX-512), 8 (AVX2) or 4
 *   FORMAT  how the product holds its operands; with FLOAT32, KERNELS names the other primitives
 *   TARGET  the instructions that the compiler may use, if more than its default
 */
#include <math.h>
#include <string.h>

#include "engine.h"

#if LANES > 4
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A 32-bit word of an operand holds one value, two or four. */
#define FLOAT32 1
#define BFLOAT16 2
#define INT8_PAIRS 3  /* widened to 16 bits */
#define INT8_QUADS 4  /* with an instruction for their dot product */
#define INT8_HALVES 5 /* quads too, but each half is summed in 16 bits first */

#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define USE_TARGET(name) \
  PRAGMA(clang attribute push(__attribute__((target(name))), apply_to = function))
#else
#define USE_TARGET(name) PRAGMA(GCC target(name))
#endif

#ifdef TARGET
USE_TARGET(TARGET)
#endif

#include "matrix.h"
#include "vector.h"

#include "tile.h"

#include "pack.h"
#include "prefetch.h"

#include "blocking.h"

#if FORMAT == FLOAT32
#include "functions.h"

#include "attend.h"
#include "compress.h"
#include "lstm.h"
#include "map.h"
#include "product.h"
#include "rows.h"
#include "sums.h"

#include "outer.h"
#include "winograd.h"

#include "pair_tile.h"

#include "pair_product.h"

#define PAIRING &pairing

static int64_t kernel_scratch_size(const Step *step, int64_t cache) {
  if (step->kind == OUTER) return outer_scratch_size(cache);
  if (step->kind == REDUCE || step->kind == SUM_RANGES) return sums_scratch_size(step);
  return 0;
}

const Kernels KERNELS = {
    {
        [OUTER] = run_outer,
        [MAP] = run_map,
        [REDUCE] = run_reduce,
        [GATHER] = run_gather,
        [SCATTER] = run_scatter,
        [SUM_RANGES] = run_sum_ranges,
        [SOFTMAX] = run_softmax,
        [LSTM_CELL] = run_lstm_cell,
        [LSTM_CELL_BACKWARD] = run_lstm_cell_backward,
        [COMPRESS] = run_compress,
        [EXPAND] = run_expand,
        [LOOKUP] = run_lookup,
        [ATTEND] = run_attend,
    },
    kernel_scratch_size,
    PANEL % LINE ? 4 * PANEL : PANEL,
};
#else
#include "narrow_codes.h"
#include "narrow_product.h"

#define PAIRING NULL
#endif

const Multiplier NAME = {packed_size, product_scratch_size, pack_weights, run_product, PAIRING};

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
