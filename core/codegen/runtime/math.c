/* Elementary functions in double precision. Errors of a few units in the last place are far below half
   an f32 step, so kernels that round these results agree with the reference. */

#define NAN __builtin_nan("")
#define INFINITY __builtin_inf()
/* The first part has 21 trailing zero bits, so multiplying it by an exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

static double power_of_two(int64_t exponent) { return MERLIN_BITCAST(int64_t, double, (exponent + 1023) << 52); }

MERLIN_LOCAL float merlin_from_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? fraction * 0x1p-24
                                     : (1024 + fraction) * power_of_two(exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

MERLIN_LOCAL uint16_t merlin_to_f16(float x) {
  uint32_t bits = MERLIN_BITCAST(float, uint32_t, x), sign = bits >> 16 & 0x8000;
  int64_t exponent = merlin_max((int64_t)(bits >> 23 & 255) - 127, -14);
  if (x != x) return sign | 0x7e00;
  if (exponent > 15) return sign | 0x7c00;
  /* The leading one, and any carry out of the fraction, land in the exponent field. */
  return sign | (((exponent + 14) << 10) + merlin_nearest_i32(merlin_absf(x) * power_of_two(10 - exponent)));
}

/* exp(r) - 1 by its Taylor series, for |r| up to ln(2) / 2. */
static double exp_minus_one(double r) {
  double sum = 0;
#pragma GCC unroll 16
  for (int n = 13; n > 0; n--) sum = (1 + sum) * (r * (1.0 / n));
  return sum;
}

MERLIN_LOCAL double merlin_exp(double x) {
  if (!(merlin_abs(x) < 750)) return x < 0 ? 0 : x * INFINITY;
  int64_t k = merlin_roundeven(x * (1 / (LN2_HIGH + LN2_LOW)));
  /* Scaling in two steps reaches subnormal results and overflows only when the result does. */
  return (1 + exp_minus_one(x - k * LN2_HIGH - k * LN2_LOW)) * power_of_two(k / 2) * power_of_two(k - k / 2);
}

MERLIN_LOCAL double merlin_log(double x) {
  if (!(x > 0 && x < INFINITY)) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
  int64_t shift = x < 0x1p-1022 ? 54 : 0;
  int64_t bits = MERLIN_BITCAST(double, int64_t, x * power_of_two(shift));
  int64_t k = (bits - MERLIN_BITCAST(double, int64_t, 0.7071067811865476)) >> 52;
  /* x is 2^k m with m near 1, and log(m) is 2 atanh((m - 1) / (m + 1)). */
  double m = MERLIN_BITCAST(int64_t, double, bits - k * ((int64_t)1 << 52)), s = (m - 1) / (m + 1), series = 0;
#pragma GCC unroll 16
  for (int n = 21; n > 0; n -= 2) series = series * (s * s) + 1.0 / n;
  return (k - shift) * LN2_HIGH + (2 * s * series + (k - shift) * LN2_LOW);
}

MERLIN_LOCAL double merlin_pow(double x, double y) {
  int is_whole = merlin_floor(y) == y, is_odd = is_whole && merlin_floor(y / 2) != y / 2;
  double base = merlin_abs(x), magnitude = 1;
  if (y == 0 || x == 1) return 1;
  if (x < 0 && !is_whole && x > -INFINITY) return NAN;
  if (is_whole && y > 0 && y <= 64) {
    /* Small whole powers are exact wherever the result is representable. */
    for (int n = y; n; n >>= 1, base *= base)
      if (n & 1) magnitude *= base;
  } else if (base != 1) {
    magnitude = merlin_exp(y * merlin_log(base));
  }
  return is_odd ? __builtin_copysign(magnitude, x) : magnitude;
}

MERLIN_LOCAL double merlin_tanh(double x) {
  double twice = 2 * merlin_abs(x);
  if (twice > 40) return __builtin_copysign(1, x);
  double t = twice < 0.34 ? exp_minus_one(twice) : merlin_exp(twice) - 1;
  return __builtin_copysign(t / (t + 2), x);
}

/* 2 / sqrt(pi) exp(-x^2) times the sum of 2^n x^(2n+1) / (2n+1)!!, whose terms share one sign. */
MERLIN_LOCAL double merlin_erf(double x) {
  if (!(merlin_abs(x) < 6)) return x == x ? __builtin_copysign(1, x) : x;
  double term = x, sum = x;
  for (double odd = 3; sum + term != sum; odd += 2) {
    term *= 2 * x * x / odd;
    sum += term;
  }
  return 1.1283791670955126 * merlin_exp(-x * x) * sum;
}

MERLIN_INLINE double fused(double a, double b, double c) {
  __asm__("fmadd.d %0, %1, %2, %0" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

/* sin(x + quarters pi / 2). The two-part reduction is accurate for |x| below 2^40. */
static double shifted_sine(double x, int64_t quarters) {
  if (!(merlin_abs(x) < INFINITY)) return NAN;
  double k = merlin_roundeven(x * 0.6366197723675814), series = 1;
  double r = k == 0 ? x : fused(-k, 6.123233995736766e-17, fused(-k, 1.5707963267948966, x));
  quarters += merlin_truncate(k) & 3;
  for (int n = quarters & 1 ? 18 : 19; n > 1; n -= 2) series = 1 - series * r * r / (n * (n - 1));
  series *= quarters & 1 ? 1 : r;
  return quarters & 2 ? -series : series;
}

MERLIN_LOCAL double merlin_sin(double x) { return shifted_sine(x, 0); }
MERLIN_LOCAL double merlin_cos(double x) { return shifted_sine(x, 1); }
