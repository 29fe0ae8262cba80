/* Runs every sample and reports in upstream Merlin's console format: through HTIF, or the C library if there is one. */
#include "harness.h"

#if __STDC_HOSTED__
#include <stdio.h>

static char pending[4096];
static size_t pending_length;

static void flush(void) {
  fwrite(pending, 1, pending_length, stdout);
  pending_length = 0;
}
#else
#include "htif.h"
#endif

static void put(const char *text) {
  for (; *text; text++) {
    if (pending_length == sizeof pending) flush();
    pending[pending_length++] = *text;
  }
}

/* A space, a sign and twenty digits. */
enum { DECIMAL_LIMIT = 22 };

/* Writes a space and the number, and returns their end. On RTL this costs more than most kernels do. */
static inline char *decimal(char *to, uint64_t bits, int is_signed) {
  *to++ = ' ';
  if (is_signed && (int64_t)bits < 0) *to++ = '-', bits = -bits;
  for (uint64_t bound = 10; bits >= bound; bound *= 10) {
    to++;
    if (bound > UINT64_MAX / 10) break;
  }
  char *end = to + 1;
  /* Rocket multiplies a byte a cycle, so small numbers take a shorter reciprocal than a compiler's. */
  while (bits >= 10) {
    uint64_t tenth = bits < 1 << 16 ? bits * 0xcccd >> 19 : bits / 10;
    *to-- = '0' + bits - tenth * 10;
    bits = tenth;
  }
  *to = '0' + bits;
  return end;
}

static inline void put_decimal(uint64_t bits, int is_signed) {
  if (pending_length > sizeof pending - DECIMAL_LIMIT) flush();
  pending_length = decimal(pending + pending_length, bits, is_signed) - pending;
}

static inline uint64_t element(struct merlin_result result, size_t index) {
  const void *values = result.values;
  uint64_t bits = result.element_size == 4   ? ((const uint32_t *)values)[index]
                  : result.element_size == 1 ? ((const uint8_t *)values)[index]
                  : result.element_size == 2 ? ((const uint16_t *)values)[index]
                                             : ((const uint64_t *)values)[index];
  int unused = 64 - 8 * result.element_size;
  return result.is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits;
}

/* FNV-1a over the text that OUT would print, with upstream's own offset. */
static void put_digest(struct merlin_result result) {
  uint64_t hash = 1469598103934665603u;
  for (size_t i = 0; i < result.rows * result.columns; i++) {
    char text[DECIMAL_LIMIT], *end = decimal(text, element(result, i), result.is_signed);
    for (const char *next = text; next < end; next++) hash = (hash ^ *next) * 1099511628211u;
  }
  put(" ");
  for (int shift = 60; shift >= 0; shift -= 4) put((char[]){"0123456789abcdef"[hash >> shift & 15], 0});
}

static void put_result(struct merlin_result result) {
  put(result.as_digest ? "OUTSUM " : "OUT ");
  put(result.name);
  put_decimal(result.rows, 0);
  put_decimal(result.columns, 0);
  if (result.as_digest)
    put_digest(result);
  else
    for (size_t i = 0; i < result.rows * result.columns; i++) put_decimal(element(result, i), result.is_signed);
  put("\n");
}

#if !__STDC_HOSTED__
/* Compilers call these two even in freestanding code. */
void *memset(void *to, int byte, size_t length) {
  typedef uint64_t __attribute__((may_alias)) word;
  volatile char *next = to, *end = next + length;
  if ((uintptr_t)to % sizeof(word) == 0)
    for (; (size_t)(end - next) >= sizeof(word); next += sizeof(word))
      *(volatile word *)next = (uint8_t)byte * 0x0101010101010101u;
  while (next < end) *next++ = byte;
  return to;
}

void *memcpy(void *to, const void *from, size_t length) {
  for (size_t i = 0; i < length; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
  return to;
}

void merlin_copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t rows, size_t length) {
  for (size_t row = 0; row < rows; row++) memcpy(to + row * to_pitch, from + row * from_pitch, length);
}

_Noreturn void merlin_exit(int status) {
  if (pending_length) flush();
  tohost = (uint64_t)status << 1 | 1;
  for (;;) {
  }
}

_Noreturn void merlin_trap(uint64_t cause, uint64_t pc) {
  put("\nTRAP cause");
  put_decimal(cause, 0);
  put(" at");
  put_decimal(pc, 0);
  put("\n");
  merlin_exit(99);
}

/* Unless it is given -icount, QEMU answers with the host's clock. Only vector code runs there. */
static int instret_counts_instructions(void) {
#ifdef __riscv_vector
  enum { TURNS = 500, SLACK = 4 };
  uint64_t start, end, left = TURNS;
  __asm__ volatile("rdinstret %0\n1: addi %2, %2, -1\n bnez %2, 1b\n rdinstret %1" : "=&r"(start), "=r"(end), "+r"(left));
  return end - start - 2 * TURNS <= SLACK;
#else
  return 1;
#endif
}
#endif

int main(void) {
  struct merlin_counters first = {0};
  pending_length = 0;
  for (size_t sample = 0; sample < merlin_samples; sample++) {
    /* A value that the kernel fails to write must not look right by chance. */
    for (const struct merlin_result *result = merlin_results; result->name; result++)
      memset(result->values, 0xa5, result->rows * result->columns * result->element_size);
    struct merlin_counters taken = merlin_call(sample);
    if (sample == 0) first = taken;
    for (const struct merlin_result *result = merlin_results; result->name; result++) put_result(*result);
  }
#if __STDC_HOSTED__
  put("DONE\n");
  flush();
#else
  put("METRIC cycles");
  put_decimal(first.cycles, 0);
  if (instret_counts_instructions()) {
    put("\nMETRIC instructions");
    put_decimal(first.instructions, 0);
  }
  put("\nDONE\n");
#endif
  return 0;
}
