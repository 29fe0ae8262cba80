/* Runs every sample on all warps, and has one lane print the results. */
#pragma clang section text = ""

static char pending[64];
static size_t pending_length;

static void flush(void) {
  for (size_t at = 0; at < pending_length; at++) *(volatile char *)CONSOLE = pending[at];
  pending_length = 0;
}

#include "results.h"

/* As with any function outside the kernel's section, each lane calls it in turn. */
__attribute__((noinline)) void merlin_report(int32_t sample) {
  if (merlin_lane() != 0) return;
  pending_length = 0;
  for (const struct merlin_result *result = merlin_results; result->name; result++) put_result(*result);
  if (sample + 1 == SAMPLES) put("DONE\n");
  flush();
}

#pragma clang section text = ".lockstep"

/* Its start marks the end of a call of the kernel. After the last sample it ends the warp. */
__attribute__((noinline)) static void merlin_done(int32_t sample) {
  if (merlin_warp() == 0) merlin_report(sample);
  publish();
  if (sample + 1 == SAMPLES) __asm__ volatile(SET_MASK("x0"));
  /* The kernel's addresses are constants, so each sample takes the place of the first. */
  copy_lines(inputs + (sample + 1) * SAMPLE_BYTES, inputs, SAMPLE_BYTES / LINE_BYTES);
}

_Noreturn void merlin_main(void) {
  for (int32_t sample = 0;; sample++) {
    CALL_KERNEL();
    merlin_done(sample);
    MERLIN_UNIFORM(sample);
  }
}
