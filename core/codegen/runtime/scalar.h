/* Scalar helpers for generated kernels. On RISC-V they need no C library. */
#include <stdint.h>

#define MERLIN_INLINE static inline __attribute__((always_inline, unused))
#define MERLIN_LOCAL static __attribute__((noinline, unused))
/* Where lanes share their instructions, a choice must be no branch, and what does branch must be called. */
#ifndef MERLIN_CHOOSE
#define MERLIN_CHOOSE(condition, then, otherwise) ((condition) ? (then) : (otherwise))
#define MERLIN_BRANCHING MERLIN_INLINE
#define MERLIN_CONVERSION MERLIN_LOCAL
#endif
#define MERLIN_BITCAST(From, To, value) ((union { From from; To to; }){value}.to)

/* The arena holds each type in turn, so memory is reached through types that may alias. */
#define MERLIN_ANY(type) typedef type __attribute__((may_alias)) any_##type;
MERLIN_ANY(int8_t) MERLIN_ANY(int16_t) MERLIN_ANY(int32_t) MERLIN_ANY(int64_t)
MERLIN_ANY(uint8_t) MERLIN_ANY(uint16_t) MERLIN_ANY(uint32_t) MERLIN_ANY(float) MERLIN_ANY(double)

MERLIN_INLINE int64_t merlin_min(int64_t a, int64_t b) { return a < b ? a : b; }
MERLIN_INLINE int64_t merlin_max(int64_t a, int64_t b) { return a > b ? a : b; }
MERLIN_INLINE int32_t merlin_lesser(int32_t a, int32_t b) { return MERLIN_CHOOSE(a < b, a, b); }
MERLIN_INLINE int32_t merlin_greater(int32_t a, int32_t b) { return MERLIN_CHOOSE(a < b, b, a); }
/* Of positions, which are never negative. As macros, they show their divisors to the compiler's first passes. */
#define merlin_quotient(a, b) ((int64_t)((uint64_t)(a) / (uint64_t)(b)))
#define merlin_remainder(a, b) ((int64_t)((uint64_t)(a) % (uint64_t)(b)))
#define merlin_quotient32(a, b) ((int32_t)((uint32_t)(a) / (uint32_t)(b)))
#define merlin_remainder32(a, b) ((int32_t)((uint32_t)(a) % (uint32_t)(b)))
#define merlin_quotient_by(a, b, m, shift) ((int64_t)((uint64_t)(a) * (m) >> (shift)))
#define merlin_remainder_by(a, b, m, shift) ((a) - merlin_quotient_by(a, b, m, shift) * (b))

MERLIN_BRANCHING int64_t merlin_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? (int64_t)-(uint64_t)a : a / b; }
MERLIN_BRANCHING int64_t merlin_rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
MERLIN_INLINE int64_t merlin_shl(int64_t a, int64_t b) { return (uint64_t)a << (b & 63); }
MERLIN_INLINE int64_t merlin_shr(int64_t a, int64_t b) { return a >> (b & 63); }

#if defined __riscv && __riscv_xlen == 64
/* RISC-V's conversions saturate, as the command buffer's do, but give the greatest value for a NaN. */
MERLIN_INLINE int64_t merlin_nearest_i32(float x) {
  int64_t nearest;
  __asm__("fcvt.w.s %0, %1, rne" : "=r"(nearest) : "f"(x));
  return nearest & -(int64_t)(x == x);
}

/* Volatile, so that a row of these is not sunk between the branches of merlin_confine, where each would stall. */
MERLIN_INLINE int64_t merlin_nearest_or_max(float x) {
  int64_t nearest;
  __asm__ volatile("fcvt.w.s %0, %1, rne" : "=r"(nearest) : "f"(x));
  return nearest;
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

/* The builtins would call libm to set errno. */
MERLIN_INLINE float merlin_sqrtf(float x) { __asm__("fsqrt.s %0, %0" : "+f"(x)); return x; }
MERLIN_INLINE double merlin_sqrt(double x) { __asm__("fsqrt.d %0, %0" : "+f"(x)); return x; }

/* A NaN loses, and -0 is less than +0. */
MERLIN_INLINE float merlin_least(float x, float y) {
  __asm__("fmin.s %0, %1, %2" : "=f"(x) : "f"(x), "f"(y));
  return x;
}
MERLIN_INLINE float merlin_greatest(float x, float y) {
  __asm__("fmax.s %0, %1, %2" : "=f"(x) : "f"(x), "f"(y));
  return x;
}
#else
/* The same values on any other CPU, with its libm. */
MERLIN_BRANCHING int64_t merlin_truncate(double x) {
  return x != x ? 0 : x >= 0x1p63 ? INT64_MAX : x < -0x1p63 ? INT64_MIN : (int64_t)x;
}
MERLIN_INLINE int64_t merlin_nearest_i32(float x) {
  return merlin_max(INT32_MIN, merlin_min(INT32_MAX, merlin_truncate(__builtin_rintf(x))));
}
MERLIN_INLINE int64_t merlin_nearest_or_max(float x) { return x == x ? merlin_nearest_i32(x) : INT32_MAX; }
#define MERLIN_ROUNDING(name, mode)                                            \
  MERLIN_INLINE double merlin_##name(double x) { return __builtin_##name(x); } \
  MERLIN_INLINE float merlin_##name##f(float x) { return __builtin_##name##f(x); }
MERLIN_INLINE float merlin_sqrtf(float x) { return __builtin_sqrtf(x); }
MERLIN_INLINE double merlin_sqrt(double x) { return __builtin_sqrt(x); }
MERLIN_INLINE float merlin_least(float x, float y) { return y != y || x < y || (x == y && __builtin_signbit(x)) ? x : y; }
MERLIN_INLINE float merlin_greatest(float x, float y) { return -merlin_least(-x, -y); }
#endif

/* Floats that pass through these are computed in the order written. Where there are vectors, they would be in the way. */
#if defined __riscv && __riscv_xlen == 64 && !defined __riscv_vector
#define MERLIN_IN_TURN(x) __asm__ volatile("" : "+f"(x))
MERLIN_INLINE int32_t merlin_bits_in_turn(float x) {
  int32_t bits;
  __asm__ volatile("fmv.x.w %0, %1" : "=r"(bits) : "f"(x));
  return bits;
}
/* A small multiplier takes a cycle for each byte of its first operand. LLVM would swap them, or take all 64 bits. */
MERLIN_INLINE int32_t merlin_short_times(int32_t a, int32_t b) {
  int64_t product;
  __asm__("mulw %0, %1, %2" : "=r"(product) : "r"((int64_t)a), "r"((int64_t)b));
  if (product != (int32_t)product) __builtin_unreachable();
  return product;
}
#else
#define MERLIN_IN_TURN(x)
MERLIN_INLINE int32_t merlin_bits_in_turn(float x) { return MERLIN_BITCAST(float, int32_t, x); }
MERLIN_INLINE int32_t merlin_short_times(int32_t a, int32_t b) { return (uint32_t)a * b; }
#endif
MERLIN_INLINE float merlin_in_turnf(float x) { MERLIN_IN_TURN(x); return x; }
MERLIN_INLINE double merlin_in_turn(double x) { MERLIN_IN_TURN(x); return x; }

MERLIN_INLINE int64_t merlin_rarely(int64_t condition) {
  if (__builtin_expect(condition != 0, 0)) {
    __asm__ volatile("");
    return 1;
  }
  return 0;
}
MERLIN_INLINE float merlin_unless_nan(float x, float y) { return merlin_rarely(x != x) ? x : y; }

MERLIN_ROUNDING(floor, "rdn")
MERLIN_ROUNDING(ceil, "rup")
MERLIN_ROUNDING(roundeven, "rne")

/* Shifts and clamps merlin_nearest_or_max(x). A NaN gives 0, and costs nothing to values in range. */
MERLIN_INLINE int64_t merlin_confine(float x, int64_t nearest, int64_t zero_point, int64_t low, int64_t high) {
  if (__builtin_expect((uint64_t)(nearest + zero_point - low) <= (uint64_t)(high - low), 1)) return nearest + zero_point;
  return (nearest + zero_point < low ? low : high) & -(int64_t)(x == x);
}

MERLIN_INLINE float merlin_negf(float x) { return -x; }
MERLIN_INLINE double merlin_neg(double x) { return -x; }
MERLIN_INLINE float merlin_absf(float x) { return __builtin_fabsf(x); }
MERLIN_INLINE double merlin_abs(double x) { return __builtin_fabs(x); }

#if defined(__riscv) && (defined(__clang__) ? __clang_major__ < 17 : !defined(__OPTIMIZE__))
/* An older clang would call libm, and so would GCC unless it optimises. */
MERLIN_INLINE float merlin_multiply_addf(float x, float y, float z) {
  __asm__("fmadd.s %0, %1, %2, %0" : "+f"(z) : "f"(x), "f"(y));
  return z;
}
MERLIN_INLINE double merlin_multiply_add(double x, double y, double z) {
  __asm__("fmadd.d %0, %1, %2, %0" : "+f"(z) : "f"(x), "f"(y));
  return z;
}
#elif defined(__clang__) && __clang_major__ >= 17
/* Its plain builtins would call libm to set errno. */
MERLIN_INLINE float merlin_multiply_addf(float x, float y, float z) { return __builtin_elementwise_fma(x, y, z); }
MERLIN_INLINE double merlin_multiply_add(double x, double y, double z) { return __builtin_elementwise_fma(x, y, z); }
#else
/* The compiler can see through these, and so vectorise them. */
MERLIN_INLINE float merlin_multiply_addf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
MERLIN_INLINE double merlin_multiply_add(double x, double y, double z) { return __builtin_fma(x, y, z); }
#endif

MERLIN_INLINE float merlin_from_bf16(uint16_t bits) { return MERLIN_BITCAST(uint32_t, float, (uint32_t)bits << 16); }

MERLIN_INLINE uint16_t merlin_to_bf16(float x) {
  uint32_t bits = MERLIN_BITCAST(float, uint32_t, x);
  return MERLIN_CHOOSE(x == x, (bits + 0x7fff + (bits >> 16 & 1)) >> 16, bits >> 16 | 0x40);
}
