/* A firmware that calls three models with its own buffers. Its exit status has a bit for each that is wrong. */
#include "digits.h"
#include "functions.h"
#include "product.h"
#include "vectors.h"

volatile uint64_t tohost __attribute__((section(".tohost"))), fromhost __attribute__((section(".tohost")));

__asm__(".pushsection .text.start, \"ax\"\n"
        ".globl _start\n"
        "_start: li t0, (1 << 13) | (1 << 15)\n"
        "csrs mstatus, t0\n"
        "la sp, stack_top\n"
        "call start\n"
        ".popsection");

/* Names that a firmware or its C library may have, and that a model must leave alone. */
int arena, data, run_layers, layer0_matmul, gemmini_kernel, merlin_exp;

/* Each output is followed by a guard, which must stay zero. */
static _Alignas(DIGITS_ALIGNMENT) float scores[DIGITS_OUTPUT0_ELEMENTS + 1] = {1};
static _Alignas(PRODUCT_ALIGNMENT) float sums[PRODUCT_OUTPUT0_ELEMENTS + 1] = {1};
static _Alignas(FUNCTIONS_ALIGNMENT) float values[FUNCTIONS_OUTPUT0_ELEMENTS + 1] = {1};

static int differ(const void *actual, const void *expected, int bytes) {
  const volatile uint8_t *a = actual, *b = expected;
  int wrong = 0;
  for (int i = 0; i < bytes + 4; i++) wrong |= a[i] != (i < bytes ? b[i] : 0);
  return wrong;
}

__attribute__((used)) void start(void) {
  int status = 0;
  for (int call = 0; call < 2; call++) {
    digits_run((const float *)digit, scores);
    product_run((const float *)w, (const float *)a, sums);
    status |= differ(scores, expected_scores, DIGITS_OUTPUT0_BYTES);
    status |= differ(sums, expected_sums, PRODUCT_OUTPUT0_BYTES) << 1;
    functions_run((const float *)a, values);
    status |= differ(values, expected_values, FUNCTIONS_OUTPUT0_BYTES) << 2;
  }
  tohost = status << 1 | 1;
  for (;;) {
  }
}
