/* Elementary functions in double precision. Errors of a few units in the last place are far below half
   an f32 step, so kernels that round these results agree with the reference. */

#define NAN __builtin_nan("")
#define INFINITY __builtin_inf()
/* The first part has 21 trailing zero bits, so multiplying it by an exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

static double power_of_two(int64_t exponent) { return MERLIN_BITCAST(int64_t, double, (exponent + 1023) << 52); }

/* A float of `width` bits, `fraction` of them its fraction's. If there is a code after `greatest` it is infinity, unless
   it is the last, and any later one is a NaN. These take no branch, so lanes that share instructions can use them. */
MERLIN_INLINE float from_narrow(uint32_t bits, int width, int fraction, int least_exponent, uint32_t greatest) {
  uint32_t last = (1 << (width - 1)) - 1, code = bits & last;
  /* An f32 with the same fields is too small by a power of two, whether it is normal or not. */
  float magnitude = MERLIN_BITCAST(uint32_t, float, code << (23 - fraction)) *
                    MERLIN_BITCAST(uint32_t, float, (uint32_t)(253 + least_exponent) << 23);
  uint32_t special = (-(uint32_t)(code > greatest) & 0x7f800000) | (uint32_t)(code > greatest && code == last) << 22;
  return MERLIN_BITCAST(uint32_t, float, MERLIN_BITCAST(float, uint32_t, magnitude) | special | bits >> (width - 1) << 31);
}

/* With no code after `greatest`, it saturates, and a NaN gives zero. */
MERLIN_INLINE uint32_t to_narrow(float x, int width, int fraction, int least_exponent, uint32_t greatest) {
  uint32_t last = (1 << (width - 1)) - 1, limit = greatest + (greatest < last), least = (uint32_t)(127 + least_exponent) << 23;
  uint32_t bits = MERLIN_BITCAST(float, uint32_t, x), magnitude = bits & 0x7fffffff, sign = bits >> 31 << (width - 1);
  /* From 2^31 up, everything overflows alike. */
  uint32_t binade = merlin_lesser(merlin_greater(magnitude & 0x7f800000, least), 0x4f000000);
  /* Adding this rounds, and leaves the steps in the low bits. The leading one, and any carry, land in the exponent. */
  uint32_t large = binade + ((uint32_t)(23 - fraction) << 23);
  float sum = MERLIN_BITCAST(uint32_t, float, magnitude) + MERLIN_BITCAST(uint32_t, float, large);
  uint32_t code = ((binade - least) >> (23 - fraction)) + (MERLIN_BITCAST(float, uint32_t, sum) - large);
  uint32_t nan = greatest == last ? 0 : sign | (width == 16 ? 0x7e00 : last);
  return MERLIN_CHOOSE(x != x, nan, sign | merlin_lesser(code, limit));
}

MERLIN_CONVERSION float merlin_from_f16(uint16_t bits) { return from_narrow(bits, 16, 10, -14, 0x7bff); }
MERLIN_CONVERSION uint16_t merlin_to_f16(float x) { return to_narrow(x, 16, 10, -14, 0x7bff); }
MERLIN_CONVERSION float merlin_from_e4m3(uint8_t bits) { return from_narrow(bits, 8, 3, -6, 0x7e); }
MERLIN_CONVERSION uint8_t merlin_to_e4m3(float x) { return to_narrow(x, 8, 3, -6, 0x7e); }
MERLIN_CONVERSION float merlin_from_e5m2(uint8_t bits) { return from_narrow(bits, 8, 2, -14, 0x7b); }
MERLIN_CONVERSION uint8_t merlin_to_e5m2(float x) { return to_narrow(x, 8, 2, -14, 0x7b); }
MERLIN_CONVERSION float merlin_from_e3m2(uint8_t bits) { return from_narrow(bits, 6, 2, -2, 0x1f); }
MERLIN_CONVERSION uint8_t merlin_to_e3m2(float x) { return to_narrow(x, 6, 2, -2, 0x1f); }
MERLIN_CONVERSION float merlin_from_e2m3(uint8_t bits) { return from_narrow(bits, 6, 3, 0, 0x1f); }
MERLIN_CONVERSION uint8_t merlin_to_e2m3(float x) { return to_narrow(x, 6, 3, 0, 0x1f); }
MERLIN_CONVERSION float merlin_from_e2m1(uint8_t bits) { return from_narrow(bits, 4, 1, 0, 0x07); }
MERLIN_CONVERSION uint8_t merlin_to_e2m1(float x) { return to_narrow(x, 4, 1, 0, 0x07); }

/* Rounds to odd, after which rounding to a narrower float is as if done in one step. */
MERLIN_LOCAL float merlin_odd_f32(double x) {
  float nearest = x;
  if (nearest == x || x != x) return nearest;
  uint32_t towards_zero = MERLIN_BITCAST(float, uint32_t, nearest) - (merlin_absf(nearest) > merlin_abs(x));
  return MERLIN_BITCAST(uint32_t, float, towards_zero | 1);
}

/* Likewise, keeping at least 42 bits. */
MERLIN_LOCAL double merlin_odd_f64(int64_t x) { return x >> 53 == x >> 63 ? x : (x | ((x & 2047) + 2047)) & ~2047; }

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

/* The k for which a positive, finite x is 2^k m with m near 1. */
MERLIN_INLINE int64_t octave_of(double x) {
  int64_t shift = x < 0x1p-1022 ? 54 : 0;
  int64_t bits = MERLIN_BITCAST(double, int64_t, x * power_of_two(shift));
  return ((bits - MERLIN_BITCAST(double, int64_t, 0.7071067811865476)) >> 52) - shift;
}

MERLIN_INLINE double within_octave(double x, int64_t k) { return x * power_of_two(-k / 2) * power_of_two(k / 2 - k); }

/* log(m) is 2 atanh(s), with s = (m - 1) / (m + 1). These are the terms of atanh(s) from s^first on, over s^first. */
MERLIN_INLINE double atanh_series(double s, int first, int last) {
  double series = 0;
#pragma GCC unroll 16
  for (int n = last; n >= first; n -= 2) series = series * (s * s) + 1.0 / n;
  return series;
}

MERLIN_LOCAL double merlin_log(double x) {
  if (!(x > 0 && x < INFINITY)) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
  int64_t k = octave_of(x);
  double m = within_octave(x, k), s = (m - 1) / (m + 1);
  return k * LN2_HIGH + (2 * s * atanh_series(s, 1, 21) + k * LN2_LOW);
}

/* What rounding took from a + b. */
MERLIN_INLINE double lost_in_sum(double a, double b) {
  double sum = a + b, part = sum - a;
  return (a - (sum - part)) + (b - part);
}

/* log(x) less merlin_log(x), so that the two together have about 63 bits. */
static double lost_in_log(double x) {
  int64_t k = octave_of(x);
  double m = within_octave(x, k), s = (m - 1) / (m + 1);
  double s_low = (merlin_multiply_add(-s, m + 1, m - 1) - s * lost_in_sum(m, 1)) / (m + 1);
  double square = s * s, cube = square * s;
  double cube_low = merlin_multiply_add(square, s, -cube) + merlin_multiply_add(s, s, -square) * s;
  double third = cube / 3, third_low = (merlin_multiply_add(-third, 3, cube) + cube_low) / 3;
  double small = s_low / (1 - square) + third_low + cube * square * atanh_series(s, 5, 27);
  /* The large terms go first, and cancel exactly. */
  double head = k * LN2_HIGH + 2 * s, rest = head - merlin_log(x) + 2 * third;
  return rest + (lost_in_sum(k * LN2_HIGH, 2 * s) + k * LN2_LOW + 2 * small);
}

/* A power that is a few units off in its last place, corrected by the gap between its logarithm and y log(x). */
static double corrected_power(double x, double y, double power) {
  double gap = merlin_multiply_add(y, merlin_log(x), -merlin_log(power)) + (y * lost_in_log(x) - lost_in_log(power));
  return merlin_multiply_add(power, gap, power);
}

MERLIN_LOCAL double merlin_pow(double x, double y) {
  int is_whole = merlin_floor(y) == y, is_odd = is_whole && merlin_floor(y / 2) != y / 2;
  double base = merlin_abs(x), magnitude = 1;
  if (y == 0 || x == 1) return 1;
  if (x < 0 && !is_whole && x > -INFINITY) return NAN;
  if (is_whole && y > 0 && y <= 64) {
    /* Small whole powers are exact wherever the result is representable. */
    double square = base;
    for (int n = y; n; n >>= 1, square *= square)
      if (n & 1) magnitude *= square;
    if (y > 2 && magnitude > 0x1p53 && magnitude < 0x1p64) magnitude = corrected_power(base, y, magnitude);
  } else if (base != 1) {
    magnitude = merlin_exp(y * merlin_log(base));
    /* Beside a whole number the last place matters, since a cast to an integer may follow. */
    if (magnitude < 0x1p64 && merlin_abs(magnitude - merlin_roundeven(magnitude)) < magnitude * 0x1p-40)
      magnitude = corrected_power(base, y, magnitude);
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

/* What is left of a large angle after its whole turns, in units of 2^-128 turns. */
static __uint128_t part_of_a_turn(double x) {
  /* The bits of 1 / (2 pi), from 64 places before the point. */
  static const uint64_t turns[] = {
      0, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410, 0x7f9458eaf7aef158,
      0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf, 0xba208d7d4baed121, 0x3a671c09ad17df90,
      0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e, 0xc7fe25fff7816603, 0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d,
      0xd3d18fd9a797fa8b, 0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742};
  uint64_t bits = MERLIN_BITCAST(double, uint64_t, merlin_abs(x)), mantissa = bits << 12 >> 12 | (uint64_t)1 << 52;
  /* Earlier bits only make whole turns, and overflow drops the rest of those. */
  int first = (bits >> 52) - 1075 + 64;
  __uint128_t window = 0;
  for (int bit = first; bit < first + 128; bit++) window = window << 1 | (turns[bit / 64] >> (63 - bit % 64) & 1);
  return x < 0 ? -(window * mantissa) : window * mantissa;
}

/* sin(x + quarters pi / 2). */
static double shifted_sine(double x, int64_t quarters) {
  if (!(merlin_abs(x) < INFINITY)) return NAN;
  double r, series = 1;
  if (merlin_abs(x) < 0x1p40) {
    double k = merlin_roundeven(x * 0.6366197723675814);
    r = k == 0 ? x : merlin_multiply_add(-k, 6.123233995736766e-17, merlin_multiply_add(-k, 1.5707963267948966, x));
    quarters += merlin_truncate(k) & 3;
  } else {
    /* Two parts of pi / 2 no longer have enough digits. */
    __uint128_t part = part_of_a_turn(x), rest = part << 2;
    r = ((int64_t)(rest >> 64) + (uint64_t)rest * 0x1p-64) * (0x1p-64 * 1.5707963267948966);
    quarters += (part >> 126) + (rest >> 127);
  }
  for (int n = quarters & 1 ? 18 : 19; n > 1; n -= 2) series = 1 - series * r * r / (n * (n - 1));
  series *= quarters & 1 ? 1 : r;
  return quarters & 2 ? -series : series;
}

MERLIN_LOCAL double merlin_sin(double x) { return shifted_sine(x, 0); }
MERLIN_LOCAL double merlin_cos(double x) { return shifted_sine(x, 1); }
