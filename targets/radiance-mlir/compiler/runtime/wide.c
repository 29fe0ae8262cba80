/* f64 and 64-bit division, which Muon lacks, under the names by which the compiler calls them. */
#include <stdint.h>

#define BITS(From, To, value) ((union { From from; To to; }){value}.to)
#define SIGN ((uint64_t)1 << 63)
#define INFINITE ((uint64_t)0x7ff << 52)
#define NAN __builtin_nan("")

typedef unsigned _BitInt(128) wide;

/* A finite number: `digits` times two to the `exponent`. */
typedef struct {
  wide digits;
  int exponent, is_negative;
} number;

static uint64_t magnitude(double x) { return BITS(double, uint64_t, x) & ~SIGN; }
static int is_nan(double x) { return magnitude(x) > INFINITE; }
static int is_infinite(double x) { return magnitude(x) == INFINITE; }
static int is_zero(double x) { return magnitude(x) == 0; }
static int is_negative(double x) { return BITS(double, uint64_t, x) >> 63; }
static double with_sign(uint64_t bits, int is_negative) { return BITS(uint64_t, double, bits | (uint64_t)is_negative << 63); }
static int length(wide x) { return 128 - __builtin_clzg(x, 128); }

static number unpacked(uint64_t bits, int exponent_bits, int fraction_bits) {
  uint64_t one = (uint64_t)1 << fraction_bits;
  int field = bits >> fraction_bits & ((1 << exponent_bits) - 1), bias = (1 << (exponent_bits - 1)) - 1;
  return (number){(bits & (one - 1)) | (field ? one : 0), (field ? field : 1) - bias - fraction_bits,
                  bits >> (exponent_bits + fraction_bits)};
}

/* With the highest digit at this place. */
static number raised(number x, int place) {
  int shift = place + 1 - length(x.digits);
  return (number){x.digits << shift, x.exponent - shift, x.is_negative};
}

/* The digits without their lowest `shift`, to nearest and ties to even. They are below 2^127. */
static uint64_t rounded(wide digits, int shift) {
  if (shift <= 0) return (uint64_t)digits << -shift;
  if (shift > 127) return 0;
  return (digits + (((wide)1 << (shift - 1)) - 1) + (digits >> shift & 1)) >> shift;
}

static uint64_t packed(number x, int exponent_bits, int fraction_bits) {
  int bias = (1 << (exponent_bits - 1)) - 1, field = x.exponent + length(x.digits) - 1 + bias;
  uint64_t sign = (uint64_t)x.is_negative << (exponent_bits + fraction_bits);
  if (!x.digits) return sign;
  if (field > 2 * bias) return sign | (uint64_t)(2 * bias + 1) << fraction_bits;
  if (field < 1) field = 1;
  /* The leading one, and any carry, land in the exponent's field. */
  return sign | (((uint64_t)(field - 1) << fraction_bits) + rounded(x.digits, field - bias - fraction_bits - x.exponent));
}

static number of_double(double x) { return unpacked(BITS(double, uint64_t, x), 11, 52); }
static number of_integer(int64_t x) { return (number){x < 0 ? -(uint64_t)x : x, 0, x < 0}; }
static double to_double(number x) { return BITS(uint64_t, double, packed(x, 11, 52)); }
static float to_float(number x) { return BITS(uint32_t, float, packed(x, 8, 23)); }

static double sum(number a, number b) {
  if (!a.digits || !b.digits) return a.digits ? to_double(a) : b.digits ? to_double(b) : with_sign(0, a.is_negative & b.is_negative);
  a = raised(a, 125), b = raised(b, 125);
  if (a.exponent < b.exponent || (a.exponent == b.exponent && a.digits < b.digits)) {
    number larger = b;
    b = a, a = larger;
  }
  /* What is shifted out leaves its mark in the lowest digit. */
  int shift = a.exponent - b.exponent > 126 ? 126 : a.exponent - b.exponent;
  wide aligned = b.digits >> shift | (b.digits >> shift << shift != b.digits);
  a.digits = a.is_negative == b.is_negative ? a.digits + aligned : a.digits - aligned;
  return a.digits ? to_double(a) : 0;
}

double fma(double x, double y, double z) {
  int sign = is_negative(x) ^ is_negative(y);
  if (is_nan(x) || is_nan(y) || is_nan(z)) return NAN;
  if (is_infinite(x) || is_infinite(y))
    return is_zero(x) || is_zero(y) || (is_infinite(z) && is_negative(z) != sign) ? NAN : with_sign(INFINITE, sign);
  if (is_infinite(z)) return z;
  number a = of_double(x), b = of_double(y);
  return sum((number){a.digits * b.digits, a.exponent + b.exponent, sign}, of_double(z));
}

double __adddf3(double x, double y) { return fma(x, 1, y); }
double __subdf3(double x, double y) { return fma(x, 1, -y); }
double __muldf3(double x, double y) { return fma(x, y, -0.0); }

double __divdf3(double x, double y) {
  int sign = is_negative(x) ^ is_negative(y);
  if (is_nan(x) || is_nan(y) || (is_infinite(x) && is_infinite(y)) || (is_zero(x) && is_zero(y))) return NAN;
  if (is_infinite(x) || is_zero(y)) return with_sign(INFINITE, sign);
  if (is_zero(x) || is_infinite(y)) return with_sign(0, sign);
  number a = raised(of_double(x), 52), b = raised(of_double(y), 52);
  uint64_t rest = a.digits, divisor = b.digits, quotient = 0;
  for (int place = 0; place < 57; place++, rest <<= 1, quotient <<= 1)
    if (rest >= divisor) rest -= divisor, quotient |= 1;
  return to_double((number){quotient | (rest != 0), a.exponent - b.exponent - 57, sign});
}

double sqrt(double x) {
  if (is_zero(x) || is_nan(x) || is_negative(x) || is_infinite(x)) return is_negative(x) && !is_zero(x) ? NAN : x;
  number a = raised(of_double(x), 52);
  int is_odd = a.exponent & 1;
  uint64_t digits = (uint64_t)a.digits << (10 + is_odd), rest = 0, root = 0;
  for (int place = 0; place < 56; place++, digits <<= 2) {
    rest = rest << 2 | digits >> 62, root <<= 1;
    if (rest > 2 * root) rest -= 2 * root + 1, root |= 1;
  }
  return to_double((number){2 * root | (rest != 0), (a.exponent - is_odd) / 2 - 30, 0});
}

/* -1, 0 or 1, and `unordered` with a NaN. */
static int compare(double x, double y, int unordered) {
  if (is_nan(x) || is_nan(y)) return unordered;
  int64_t a = is_negative(x) ? -magnitude(x) : magnitude(x), b = is_negative(y) ? -magnitude(y) : magnitude(y);
  return (a > b) - (a < b);
}

int __eqdf2(double x, double y) { return compare(x, y, 1); }
int __nedf2(double x, double y) { return compare(x, y, 1); }
int __ltdf2(double x, double y) { return compare(x, y, 1); }
int __ledf2(double x, double y) { return compare(x, y, 1); }
int __gtdf2(double x, double y) { return compare(x, y, -1); }
int __gedf2(double x, double y) { return compare(x, y, -1); }
int __unorddf2(double x, double y) { return is_nan(x) || is_nan(y); }

double __extendsfdf2(float x) {
  uint32_t bits = BITS(float, uint32_t, x);
  return x != x ? NAN : __builtin_isinf(x) ? with_sign(INFINITE, bits >> 31) : to_double(unpacked(bits, 8, 23));
}
float __truncdfsf2(double x) { return is_nan(x) ? __builtin_nanf("") : to_float(of_double(x)); }
double __floatdidf(int64_t x) { return to_double(of_integer(x)); }
double __floatundidf(uint64_t x) { return to_double((number){x, 0, 0}); }
double __floatsidf(int32_t x) { return __floatdidf(x); }
double __floatunsidf(uint32_t x) { return __floatdidf(x); }
float __floatdisf(int64_t x) { return to_float(of_integer(x)); }

/* For a value that fits. */
int64_t __fixdfdi(double x) {
  number a = of_double(x);
  uint64_t whole = a.exponent < -63 ? 0 : a.exponent < 0 ? (uint64_t)a.digits >> -a.exponent : (uint64_t)a.digits << a.exponent;
  return a.is_negative ? -whole : whole;
}
int32_t __fixdfsi(double x) { return __fixdfdi(x); }

double roundeven(double x) {
  number a = of_double(x);
  return a.exponent >= 0 ? x : to_double((number){rounded(a.digits, -a.exponent), 0, a.is_negative});
}
double floor(double x) { return roundeven(x) > x ? roundeven(x) - 1 : roundeven(x); }
double ceil(double x) { return -floor(-x); }

uint64_t __udivdi3(uint64_t a, uint64_t b) {
  if ((a | b) >> 32 == 0) return (uint32_t)a / (uint32_t)b;
  uint64_t quotient = 0;
  for (int place = 63; place >= 0; place--)
    if (a >> place >= b) a -= b << place, quotient |= (uint64_t)1 << place;
  return quotient;
}
int64_t __divdi3(int64_t a, int64_t b) {
  uint64_t quotient = __udivdi3(of_integer(a).digits, of_integer(b).digits);
  return (a < 0) == (b < 0) ? quotient : -quotient;
}
uint64_t __umoddi3(uint64_t a, uint64_t b) { return a - __udivdi3(a, b) * b; }
int64_t __moddi3(int64_t a, int64_t b) { return a - (uint64_t)__divdi3(a, b) * b; }
