/* Element-wise functions on vectors, within a few units in the last place. NaN gives NaN. */

#define LN2_HIGH 0x1.62e4p-1f /* short, so that its multiples are exact */
#define LN2_LOW 0x1.7f7d1cp-20f

INLINE vec clamp(vec x, float low, float high) {
  return smaller(splat(high), larger(splat(low), x));
}

INLINE vec power_of_two(ivec n) { return (vec)(((uvec)n + 127) << 23); }

/* Splits x into n ln 2 + r, and returns exp(r) - 1 by its Taylor series. */
INLINE vec exp_fraction(vec x, ivec *n) {
  vec shifted = mul_add(x, splat(1.44269504f), splat(ROUNDER)), whole = shifted - ROUNDER;
  *n = (ivec)((uvec)shifted - (uvec)splat(ROUNDER));
  vec r = mul_add(whole, splat(-LN2_LOW), mul_add(whole, splat(-LN2_HIGH), x));
  vec p = mul_add(r, splat(1.f / 5040), splat(1.f / 720));
  p = mul_add(p, r, splat(1.f / 120));
  p = mul_add(p, r, splat(1.f / 24));
  p = mul_add(p, r, splat(1.f / 6));
  p = mul_add(p, r, splat(1.f / 2));
  return mul_add(p, r * r, r);
}

INLINE vec exponential(vec x) {
  ivec n;
  vec fraction = exp_fraction(clamp(x, -105, 89), &n);
  /* Two factors, so that the result overflows and underflows as it should. */
  return (fraction + 1) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

/* The same for x <= 0, where one factor is enough. The power is zero from -87.7 down. */
INLINE vec exponential_up_to_one(vec x) {
  ivec n;
  vec fraction = exp_fraction(larger(splat(-88), x), &n), scale = power_of_two(n);
  return mul_add(fraction, scale, scale);
}

INLINE vec sigmoid(vec x) {
  ivec n;
  vec fraction = exp_fraction(clamp(-x, -30, 88), &n), scale = power_of_two(n);
  return 1 / mul_add(fraction, scale, scale + 1);
}

INLINE vec hyperbolic_tangent(vec x) {
  ivec n;
  vec fraction = exp_fraction(clamp(x + x, -20, 20), &n), scale = power_of_two(n);
  vec grown = mul_add(fraction, scale, scale - 1); /* exp(2x) - 1, exact near 0 */
  return grown / (grown + 2);
}

INLINE vec logarithm(vec x) {
  /* x = 2^n m with m within a factor of sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)). */
  ivec n = (ivec)((uvec)x - (uvec)splat(0.70710678f)) >> 23;
  vec m = (vec)((uvec)x - ((uvec)n << 23)), s = (m - 1) / (m + 1), z = s * s;
  vec p = mul_add(z, splat(2.f / 9), splat(2.f / 7));
  p = mul_add(p, z, splat(2.f / 5));
  p = mul_add(p, z, splat(2.f / 3));
  vec whole = to_floats(n), log_m = mul_add(p * z, s, s + s);
  vec result = mul_add(whole, splat(LN2_HIGH), mul_add(whole, splat(LN2_LOW), log_m));
  result = choose(x < INFINITY, result, x);
  return choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), result));
}

INLINE vec power(vec a, vec b) {
  return choose((b == 0) | (a == 1), splat(1), exponential(b * logarithm(a)));
}
