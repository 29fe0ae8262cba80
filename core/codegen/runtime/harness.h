/* What a generated main.c gives the harness. */
#include <stddef.h>
#include <stdint.h>

struct merlin_result {
  const char *name;
  char *values;
  size_t rows, columns;
  uint8_t element_size, is_signed, as_digest;
};

struct merlin_counters {
  uint64_t cycles, instructions;
};

extern const size_t merlin_samples;
/* Ends with an entry that has no name. */
extern const struct merlin_result merlin_results[];
/* Runs the kernel on one sample and says what that took. */
struct merlin_counters merlin_call(size_t sample);

void *memset(void *to, int byte, size_t length);
/* A pitch is the distance in bytes from one row to the next. */
void merlin_copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t rows, size_t length);

/* The fence makes the reading wait for an accelerator. Under an operating system, nothing is counted. */
static inline struct merlin_counters merlin_now(void) {
  struct merlin_counters now = {0};
#if !__STDC_HOSTED__
  __asm__ volatile("fence\n rdcycle %0\n rdinstret %1" : "=r"(now.cycles), "=r"(now.instructions) : : "memory");
#endif
  return now;
}

static inline struct merlin_counters merlin_since(struct merlin_counters start) {
  struct merlin_counters end = merlin_now();
  return (struct merlin_counters){end.cycles - start.cycles, end.instructions - start.instructions};
}
