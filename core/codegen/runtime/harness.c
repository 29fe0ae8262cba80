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

#include "results.h"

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
