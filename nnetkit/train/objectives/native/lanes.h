/* Vectors of 16 floats, which the compiler maps to whatever the CPU has. */
#ifndef NNETKIT_LANES_H
#define NNETKIT_LANES_H

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define CLONED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define CLONED
#endif
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 16 };
typedef float Lanes __attribute__((vector_size(4 * LANES)));

/* Tiny probabilities would otherwise take the CPU's slow path for denormal numbers. */
#if defined(__x86_64__)
#include <xmmintrin.h>
INLINE unsigned flush_denormals(void) {
  unsigned old = _mm_getcsr();
  _mm_setcsr(old | 0x8040);
  return old;
}
INLINE void restore_denormals(unsigned old) { _mm_setcsr(old); }
#else
INLINE unsigned flush_denormals(void) { return 0; }
INLINE void restore_denormals(unsigned old) { (void)old; }
#endif

INLINE int32_t bits_of(float x) {
  int32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

INLINE float from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* These two have no branch or call, so loops over them are vectorized. */

/* exp(x), with the magnitude of x cut to `limit`, which is at most 87. NaN stays NaN. */
INLINE float limited_exp(float x, float limit) {
  const int32_t size = bits_of(x) & INT32_MAX, most = bits_of(limit);
  x = from_bits(bits_of(x) - (size - most) * ((size > most) & (size <= bits_of(INFINITY))));
  const float magic = 0x1.8p23f, rounded = x * 1.44269504f + magic, n = rounded - magic;
  const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
  const float power = from_bits(((uint32_t)bits_of(rounded) + 127) << 23);
  return (1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * tail)))) * power;
}

/* log(x) for a positive, normal x. NaN stays NaN. */
INLINE float positive_log(float x) {
  const int32_t n = (int32_t)((uint32_t)bits_of(x) - bits_of(0.70710678f)) >> 23;
  const float m = from_bits(bits_of(x) - ((uint32_t)n << 23)), s = (m - 1) / (m + 1), q = s * s;
  const float series = 1 + q * (1.f / 3 + q * (1.f / 5 + q * (1.f / 7 + q * (1.f / 9))));
  return n * 0.69314718f + 2 * s * series + (x - x);
}

#endif
