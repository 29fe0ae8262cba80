/* Runs every sample and reports through HTIF, in upstream Merlin's console format. */
#include "harness.h"

extern volatile uint64_t tohost, fromhost;

static char pending[4096];
static size_t pending_length;

/* One `write` through HTIF's system-call proxy. A request for each character would take minutes on RTL. */
static void flush(void) {
  static volatile uint64_t request[8] __attribute__((aligned(64)));
  request[0] = 64;
  request[1] = 1;
  request[2] = (uintptr_t)pending;
  request[3] = pending_length;
  __asm__ volatile("fence" : : : "memory");
  tohost = (uintptr_t)request;
  while (!fromhost) {
  }
  fromhost = 0;
  __asm__ volatile("fence" : : : "memory");
  pending_length = 0;
}

static void put(const char *text) {
  for (; *text; text++) {
    pending[pending_length++] = *text;
    if (pending_length == sizeof pending) flush();
  }
}

/* A space and the number. The text lasts until the next call. */
static const char *decimal(uint64_t bits, int is_signed) {
  static char digits[24];
  int negative = is_signed && (int64_t)bits < 0;
  char *first = digits + sizeof digits - 1;
  *first = 0;
  if (negative) bits = -bits;
  do *--first = '0' + bits % 10;
  while (bits /= 10);
  if (negative) *--first = '-';
  *--first = ' ';
  return first;
}

static const char *element(const struct merlin_result *result, size_t index) {
  const uint8_t *bytes = (const uint8_t *)result->values + index * result->element_size;
  int unused = 64 - 8 * result->element_size;
  uint64_t bits = 0;
  for (int i = 0; i < result->element_size; i++) bits |= (uint64_t)bytes[i] << 8 * i;
  return decimal(result->is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits, result->is_signed);
}

/* FNV-1a over the text that OUT would print, with upstream's own offset. */
static void put_digest(const struct merlin_result *result) {
  uint64_t hash = 1469598103934665603u;
  for (size_t i = 0; i < result->rows * result->columns; i++)
    for (const char *text = element(result, i); *text; text++) hash = (hash ^ *text) * 1099511628211u;
  put(" ");
  for (int shift = 60; shift >= 0; shift -= 4) put((char[]){"0123456789abcdef"[hash >> shift & 15], 0});
}

static void put_result(const struct merlin_result *result) {
  put(result->as_digest ? "OUTSUM " : "OUT ");
  put(result->name);
  put(decimal(result->rows, 0));
  put(decimal(result->columns, 0));
  if (result->as_digest)
    put_digest(result);
  else
    for (size_t i = 0; i < result->rows * result->columns; i++) put(element(result, i));
  put("\n");
}

/* Compilers call these two even in freestanding code. */
void *memset(void *to, int byte, size_t length) {
  for (size_t i = 0; i < length; i++) ((volatile char *)to)[i] = byte;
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
  put(decimal(cause, 0));
  put(" at");
  put(decimal(pc, 0));
  put("\n");
  merlin_exit(99);
}

int main(void) {
  struct merlin_counters first = {0};
  pending_length = 0;
  for (size_t sample = 0; sample < merlin_samples; sample++) {
    /* A value that the kernel fails to write must not look right by chance. */
    for (const struct merlin_result *result = merlin_results; result->name; result++)
      memset(result->values, 0xa5, result->rows * result->columns * result->element_size);
    struct merlin_counters taken = merlin_call(sample);
    if (sample == 0) first = taken;
    for (const struct merlin_result *result = merlin_results; result->name; result++) put_result(result);
  }
  put("METRIC cycles");
  put(decimal(first.cycles, 0));
  put("\nMETRIC instructions");
  put(decimal(first.instructions, 0));
  put("\nDONE\n");
  return 0;
}
