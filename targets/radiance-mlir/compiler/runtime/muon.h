/* What a kernel needs of Muon, in words that stock LLVM can assemble. The transcoder widens them.

   Shared memory is reached with the opcodes of float loads and stores, which Zfinx leaves free, and the word after
   each holds its offset. Every change of mask stands within one statement, so that no code can move across it. */
#include <stdint.h>

#define MUON static inline __attribute__((always_inline, unused))
#define MUON_BITS(From, To, value) ((union { From from; To to; }){value}.to)
#define __uint128_t unsigned _BitInt(128)

#define MERLIN_BRANCHING MERLIN_LOCAL
#define MERLIN_CONVERSION MERLIN_INLINE
#define MERLIN_UNIFORM(variable) __asm__ volatile("" : "+r"(variable))

/* The compiler cannot see that the mask is one, and so cannot make a branch of it. */
MUON int32_t choose(int32_t condition, int32_t then, int32_t otherwise) {
  int32_t mask = -condition;
  if (!__builtin_constant_p(mask)) __asm__("" : "+r"(mask));
  return otherwise ^ ((then ^ otherwise) & mask);
}
MUON float choose_float(int32_t condition, float then, float otherwise) {
  return MUON_BITS(int32_t, float, choose(condition, MUON_BITS(float, int32_t, then), MUON_BITS(float, int32_t, otherwise)));
}
MUON int64_t choose_wide(int32_t condition, int64_t then, int64_t otherwise) {
  return (uint64_t)choose(condition, then >> 32, otherwise >> 32) << 32 | (uint32_t)choose(condition, then, otherwise);
}
MUON double choose_double(int32_t condition, double then, double otherwise) {
  return MUON_BITS(int64_t, double, choose_wide(condition, MUON_BITS(double, int64_t, then), MUON_BITS(double, int64_t, otherwise)));
}
#define MERLIN_CHOOSE(condition, then, otherwise) \
  _Generic(then, float: choose_float, double: choose_double, int64_t: choose_wide, default: choose)(condition, then, otherwise)

#define LOAD_SHARED(width, to, base, offset) ".insn i 0x07, " width ", " to ", 0(" base ")\n.word " offset "\n"
#define STORE_SHARED(width, from, base, offset) ".insn s 0x27, " width ", " from ", 0(" base ")\n.word " offset "\n"
#define SET_MASK(lanes) ".insn r 0x0b, 0, 0, x0, " lanes ", x0\n"
#define FENCE_SHARED ".insn i 0x0f, 2, x0, x0, 0\n"

#define MERLIN_LOAD_SHARED(type, index, offset) ({                                                         \
  int32_t word;                                                                                            \
  __asm__ volatile(LOAD_SHARED("%3", "%0", "%z1", "%2")                                                    \
                   : "=r"(word) : "rJ"(index), "i"(offset), "i"(sizeof(type) / 2 + 4 * (sizeof(type) < 4 && (type)-1 > 0))); \
  __builtin_assume(word == (int32_t)(type)word);                                                           \
  (type)word;                                                                                              \
})
#define MERLIN_STORE_SHARED(index, offset, value) \
  __asm__ volatile(STORE_SHARED("%3", "%z0", "%z1", "%2") : : "rJ"(value), "rJ"(index), "i"(offset), "i"(sizeof(value) / 2))

#define READ_CSR(number) ({ int32_t value; __asm__ volatile("csrr %0, %1" : "=r"(value) : "i"(number)); value; })
MUON int32_t below(int32_t limit, int32_t x) { __builtin_assume((uint32_t)x < limit); return x; }
MUON int32_t merlin_lane(void) { return below(LANES, READ_CSR(CSR_LANE)); }
/* Even warps are on one core, and odd ones on the other. */
MUON int32_t merlin_warp(void) { return below(ALL_WARPS, 2 * READ_CSR(CSR_WARP) + READ_CSR(CSR_CORE)); }

MUON void meet(void) { __asm__ volatile(".insn r 0x5b, 1, 0, x0, x0, %0" : : "r"(ALL_WARPS) : "memory"); }
MUON void merlin_barrier(void) {
  __asm__ volatile(FENCE_SHARED : : : "memory");
  meet();
}

/* Lets everyone see what anyone has stored to global memory. Only one warp of a core may fence. */
MUON void publish(void) {
  meet();
  if (READ_CSR(CSR_WARP) == 0) __asm__ volatile(".insn i 0x0f, 0, x0, x0, 0" : : : "memory");
  meet();
}

/* Brings a line to the L0 without waiting for it. */
MUON void touch(const char *address) { __asm__ volatile("lb x0, %0" : : "m"(*address)); }

/* `bytes` is 1, 2 or 4. */
#define store_where(condition, address, bytes, value)                                                      \
  __asm__ volatile(".insn r 0x0b, 2, 0, x0, %0, x0\nbeqz %0, 1f\n.insn s 0x23, %3, %2, 0(%1)\n1: .insn r 0x0b, 3, 0, x0, x0, x0" \
                   : : "r"(condition), "r"(address), "r"(value), "i"((bytes) / 2) : "memory")

/* Between global buffers. Each line has one core that writes it. */
MUON void copy_lines(const char *from, char *to, int32_t lines) {
  int32_t warp = merlin_warp(), lane = merlin_lane();
  if (warp < MOVERS)
    for (int32_t line = warp; line < lines; line += MOVERS) {
      MERLIN_UNIFORM(line);
      int32_t at = line * LINE_BYTES + 4 * lane;
      *(volatile uint32_t *)(to + at) = *(const volatile uint32_t *)(from + at);
    }
  publish();
}

/* Arithmetic with no branch and no rounding mode, which Cyclotron ignores. */
#define BF16_OPERATION(name, funct7)                                                             \
  MUON uint16_t merlin_bf16_##name(uint16_t a, uint16_t b) {                                     \
    uint16_t result;                                                                             \
    __asm__(".insn r 0x53, 0, " #funct7 ", %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));         \
    return result;                                                                               \
  }
BF16_OPERATION(add, 0x02) BF16_OPERATION(sub, 0x06) BF16_OPERATION(mul, 0x0a) BF16_OPERATION(div, 0x0e)

MUON float merlin_lane_sqrt(float x) { __asm__("fsqrt.s %0, %1" : "=r"(x) : "r"(x)); return x; }
MUON float merlin_lane_clamp(float x, float low, float high) {
  return choose_float(x == x, __builtin_fminf(__builtin_fmaxf(x, low), high), x);
}
/* A float of 2^23 or more is already whole. */
MUON float merlin_lane_roundeven(float x) {
  float magnitude = __builtin_fabsf(x);
  return __builtin_copysignf(choose_float(magnitude < 0x1p23f, magnitude + 0x1p23f - 0x1p23f, magnitude), x);
}
MUON float merlin_lane_floor(float x) {
  float near = merlin_lane_roundeven(x);
  return near - choose_float(near > x, 1, 0);
}
MUON float merlin_lane_ceil(float x) { return -merlin_lane_floor(-x); }

/* These saturate, but give the greatest value for a NaN. */
#define TRUNCATION(name, type, instruction)                         \
  MUON type merlin_lane_##name(float x) {                           \
    type whole;                                                     \
    __asm__(instruction " %0, %1, rtz" : "=r"(whole) : "r"(x));     \
    return choose(x == x, whole, 0);                                \
  }
TRUNCATION(truncate, int32_t, "fcvt.w.s") TRUNCATION(truncate_unsigned, uint32_t, "fcvt.wu.s")

#define DIVISION(name, type, instruction, operator)                                              \
  MUON type merlin_lane_##name(type a, type b) {                                                 \
    if (__builtin_constant_p(b) && b > 0) return a operator b;                                   \
    __asm__(instruction " %0, %1, %2" : "=r"(a) : "r"(a), "r"(b | (b == 0)));                    \
    return choose(b == 0, 0, a);                                                                 \
  }
DIVISION(div, int32_t, "div", /) DIVISION(div_unsigned, uint32_t, "divu", /)
DIVISION(rem, int32_t, "rem", %) DIVISION(rem_unsigned, uint32_t, "remu", %)

/* The array, which one lane of one warp drives. This is not inlined, since fetching its copies would take longer. */
__attribute__((noinline, unused, section(".lockstep")))
static void array_issue(int32_t which, int32_t first_low, int32_t first_high, int32_t second_low, int32_t second_high) {
  __asm__ volatile(SET_MASK("%0") STORE_SHARED("2", "%2", "x0", "%7") STORE_SHARED("2", "%3", "x0", "%7 + 4")
                   STORE_SHARED("2", "%4", "x0", "%7 + 8") STORE_SHARED("2", "%5", "x0", "%7 + 12")
                   STORE_SHARED("2", "%6", "x0", "%8") SET_MASK("%1")
                   : : "r"(1), "r"(ALL_LANES), "r"(first_low), "r"(first_high), "r"(second_low), "r"(second_high),
                   "r"(which << 25 | ARRAY_ISSUE), "i"(ARRAY_OPERANDS), "i"(ARRAY_COMMAND) : "memory");
}
#define array_command(which, a, b, c, d) array_issue(which, (int32_t)(a), b, (int32_t)(c), d)

/* The count of loops falls early, and the other register rises late. */
MUON void array_wait(void) {
  while (MERLIN_LOAD_SHARED(int32_t, 0, ARRAY_LOOPS_RUNNING)) {}
  while (MERLIN_LOAD_SHARED(int32_t, 0, ARRAY_BUSY)) {}
}

/* From shared memory, in rising pairs of words. `bytes` is a multiple of 16. */
MUON void array_scales(int32_t from, int32_t to, int32_t bytes) {
  int32_t end = from + bytes, a, b, c, d;
  __asm__ volatile(SET_MASK("%7") "1:\n"
                   LOAD_SHARED("2", "%2", "%0", "0") LOAD_SHARED("2", "%3", "%0", "4")
                   LOAD_SHARED("2", "%4", "%0", "8") LOAD_SHARED("2", "%5", "%0", "12") "addi %0, %0, 16\n"
                   STORE_SHARED("2", "%2", "%1", "0") STORE_SHARED("2", "%3", "%1", "4")
                   STORE_SHARED("2", "%4", "%1", "8") STORE_SHARED("2", "%5", "%1", "12") "addi %1, %1, 16\n"
                   "bne %0, %6, 1b\n" FENCE_SHARED SET_MASK("%8")
                   : "+&r"(from), "+&r"(to), "=&r"(a), "=&r"(b), "=&r"(c), "=&r"(d) : "r"(end), "r"(1), "r"(ALL_LANES) : "memory");
}
