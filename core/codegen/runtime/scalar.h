/* Scalar helpers for generated kernels. They need no C library. */
#include <stdint.h>

#define MERLIN_INLINE static inline __attribute__((always_inline))
#define MERLIN_BITCAST(From, To, value) ((union { From from; To to; }){value}.to)

MERLIN_INLINE int64_t merlin_min(int64_t a, int64_t b) { return a < b ? a : b; }
MERLIN_INLINE int64_t merlin_max(int64_t a, int64_t b) { return a > b ? a : b; }
/* Of positions, which are never negative. */
MERLIN_INLINE int64_t merlin_quotient(uint64_t a, uint64_t b) { return a / b; }
MERLIN_INLINE int64_t merlin_remainder(uint64_t a, uint64_t b) { return a % b; }

MERLIN_INLINE int64_t merlin_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? (int64_t)-(uint64_t)a : a / b; }
MERLIN_INLINE int64_t merlin_rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
MERLIN_INLINE int64_t merlin_shl(int64_t a, int64_t b) { return (uint64_t)a << (b & 63); }
MERLIN_INLINE int64_t merlin_shr(int64_t a, int64_t b) { return a >> (b & 63); }

/* RISC-V's conversions saturate, as the command buffer's do, but give the greatest value for a NaN. */
MERLIN_INLINE int64_t merlin_nearest_i32(float x) {
  int64_t nearest;
  __asm__("fcvt.w.s %0, %1, rne" : "=r"(nearest) : "f"(x));
  return nearest & -(int64_t)(x == x);
}

MERLIN_INLINE int64_t merlin_truncate(double x) {
  int64_t truncated;
  __asm__("fcvt.l.d %0, %1, rtz" : "=r"(truncated) : "f"(x));
  return truncated & -(int64_t)(x == x);
}

/* A float of 2^52 or more is already whole. */
#define MERLIN_ROUNDING(name, mode)                                     \
  MERLIN_INLINE double merlin_##name(double x) {                        \
    int64_t whole;                                                      \
    if (!(__builtin_fabs(x) < 0x1p52)) return x;                        \
    __asm__("fcvt.l.d %0, %1, " mode : "=r"(whole) : "f"(x));           \
    return __builtin_copysign(whole, x);                                \
  }                                                                     \
  MERLIN_INLINE float merlin_##name##f(float x) { return merlin_##name(x); }
MERLIN_ROUNDING(floor, "rdn")
MERLIN_ROUNDING(ceil, "rup")
MERLIN_ROUNDING(roundeven, "rne")

MERLIN_INLINE float merlin_negf(float x) { return -x; }
MERLIN_INLINE double merlin_neg(double x) { return -x; }
MERLIN_INLINE float merlin_absf(float x) { return __builtin_fabsf(x); }
MERLIN_INLINE double merlin_abs(double x) { return __builtin_fabs(x); }
MERLIN_INLINE float merlin_sqrtf(float x) { return __builtin_sqrtf(x); }
MERLIN_INLINE double merlin_sqrt(double x) { return __builtin_sqrt(x); }

MERLIN_INLINE float merlin_from_bf16(uint16_t bits) { return MERLIN_BITCAST(uint32_t, float, (uint32_t)bits << 16); }

MERLIN_INLINE uint16_t merlin_to_bf16(float x) {
  uint32_t bits = MERLIN_BITCAST(float, uint32_t, x);
  return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : bits >> 16 | 0x40;
}

/* In math.c. */
float merlin_from_f16(uint16_t bits);
uint16_t merlin_to_f16(float x);
double merlin_exp(double x);
double merlin_log(double x);
double merlin_pow(double x, double y);
double merlin_tanh(double x);
double merlin_erf(double x);
double merlin_sin(double x);
double merlin_cos(double x);
