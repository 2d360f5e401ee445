/* Vectors of LANES floats. What differs between instruction sets is here and in tile.h. */

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#if LANES == 16
#define X86(name) _mm512_##name
typedef __m512i x86_ints;
#elif LANES == 8
#define X86(name) _mm256_##name
typedef __m256i x86_ints;
#elif defined(__x86_64__)
#define X86(name) _mm_##name
typedef __m128i x86_ints;
#endif

#if defined(__clang__)
#define UNROLLED PRAGMA(unroll)
#else
#define UNROLLED PRAGMA(GCC unroll 16)
#endif

/* Runs the statement for each vector of a row, with `n` lanes in use from column `j` on. */
#define EACH_VECTOR(cols, ...)                      \
  do {                                              \
    int64_t j = 0;                                  \
    for (; j + LANES <= (cols); j += LANES) {       \
      const int n = LANES;                          \
      __VA_ARGS__;                                  \
    }                                               \
    if (j < (cols)) {                               \
      const int n = (int)((cols) - j);              \
      __VA_ARGS__;                                  \
    }                                               \
  } while (0)

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec x) { *(unaligned_vec *)to = x; }
INLINE vec choose(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }
INLINE vec absolute(vec x) { return (vec)((ivec)x & 0x7fffffff); }
INLINE vec to_floats(ivec x) { return __builtin_convertvector(x, vec); }

INLINE ivec first_lanes(int n) {
  ivec lane = {0};
  UNROLLED for (int i = 0; i < LANES; i++) lane[i] = i;
  return lane < n;
}

/* The first n lanes, and zeros. Memory beyond them is not touched. */
INLINE vec load_n(const float *from, int n) {
  if (n == LANES) return load(from);
#if LANES == 16
  return _mm512_maskz_loadu_ps((__mmask16)((1u << n) - 1), from);
#elif LANES == 8
  return _mm256_maskload_ps(from, (__m256i)first_lanes(n));
#else
  return (vec){n > 0 ? from[0] : 0, n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
#endif
}

INLINE void store_n(float *to, vec x, int n) {
  if (n == LANES) {
    store(to, x);
    return;
  }
#if LANES == 16
  _mm512_mask_storeu_ps(to, (__mmask16)((1u << n) - 1), x);
#elif LANES == 8
  _mm256_maskstore_ps(to, (__m256i)first_lanes(n), x);
#else
  UNROLLED for (int i = 0; i < LANES - 1; i++) if (i < n) to[i] = x[i];
#endif
}

/* The last step of most primitives. */
INLINE void put(float *to, vec x, int n, float alpha, int accumulate) {
  x *= alpha;
  store_n(to, accumulate ? x + load_n(to, n) : x, n);
}

INLINE vec mul_add(vec a, vec b, vec c) {
#if LANES > 4
  return X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

/* In `larger` and `smaller`, a NaN in b comes through. One in a may not. */
#if defined(X86)
INLINE vec larger(vec a, vec b) { return X86(max_ps)(a, b); }
INLINE vec smaller(vec a, vec b) { return X86(min_ps)(a, b); }
INLINE vec square_root(vec x) { return X86(sqrt_ps)(x); }
#elif defined(__aarch64__)
INLINE vec larger(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec smaller(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec square_root(vec x) { return vsqrtq_f32(x); }
#else
INLINE vec larger(vec a, vec b) { return choose(a > b, a, b); }
INLINE vec smaller(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
#endif

/* Adding this to a float below 2^22 leaves the nearest integer in the low bits. */
#define ROUNDER 0x1.8p23f

typedef uint16_t short_vec __attribute__((vector_size(2 * LANES)));
typedef uint8_t byte_vec __attribute__((vector_size(LANES)));

/* The low bits of each lane. GCC would go from 32 bits to 8 one lane at a time. */
INLINE short_vec low_shorts(ivec x) {
#if LANES == 16
  return (short_vec)_mm512_cvtepi32_epi16((__m512i)x);
#else
  return __builtin_convertvector(x, short_vec);
#endif
}

INLINE byte_vec low_bytes(ivec x) {
#if LANES == 16
  return (byte_vec)_mm512_cvtepi32_epi8((__m512i)x);
#elif LANES == 8
  __m128i shorts = (__m128i)low_shorts(x & 255);
  return (byte_vec)_mm_packus_epi16(shorts, shorts)[0];
#elif defined(__aarch64__)
  uint8x8_t bytes = vmovn_u16(vcombine_u16(low_shorts(x), low_shorts(x)));
  return (byte_vec)vget_lane_u32(vreinterpret_u32_u8(bytes), 0);
#else
  return __builtin_convertvector(x, byte_vec);
#endif
}

#if LANES == 16
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif
#if defined(__clang__)
#define INTERLEAVE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define INTERLEAVE(a, b, lanes) __builtin_shuffle(a, b, (ivec){lanes})
#endif

enum { LOG2_LANES = LANES == 16 ? 4 : LANES == 8 ? 3 : 2 };

INLINE void transpose(vec rows[LANES]) {
  UNROLLED for (int round = 0; round < LOG2_LANES; round++) {
    vec mixed[LANES];
    UNROLLED for (int i = 0; i < LANES / 2; i++) {
      mixed[2 * i] = INTERLEAVE(rows[i], rows[i + LANES / 2], LOW_HALVES);
      mixed[2 * i + 1] = INTERLEAVE(rows[i], rows[i + LANES / 2], HIGH_HALVES);
    }
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
  }
}

INLINE float lane_sum(vec x) {
  UNROLLED for (int round = 0; round < LOG2_LANES; round++)
    x = INTERLEAVE(x, x, LOW_HALVES) + INTERLEAVE(x, x, HIGH_HALVES);
  return x[0];
}

INLINE float lane_max(vec x) {
  UNROLLED for (int round = 0; round < LOG2_LANES; round++)
    x = larger(INTERLEAVE(x, x, LOW_HALVES), INTERLEAVE(x, x, HIGH_HALVES));
  return x[0];
}

INLINE int any_bit(ivec x) {
#if LANES == 16
  return _mm512_test_epi32_mask((x86_ints)x, (x86_ints)x) != 0;
#elif LANES == 8
  return !_mm256_testz_si256((x86_ints)x, (x86_ints)x);
#else
  return (x[0] | x[1] | x[2] | x[3]) != 0;
#endif
}
