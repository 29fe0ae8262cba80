/* Loads an ELF that IREE linked, as its runtime would, and calls its one dispatch. The exit status says what is wrong. */
#include <stdint.h>

volatile uint64_t tohost __attribute__((section(".tohost"))), fromhost __attribute__((section(".tohost")));

#define FILE(name) ".balign 64\n" #name ": .incbin \"" #name ".bin\"\n" #name "_end:\n"
__asm__(".pushsection .text.start, \"ax\"\n"
        ".globl _start\n"
        "_start: li t0, (1 << 13) | (1 << 15)\n"
        "csrs mstatus, t0\n"
        "la sp, stack_top\n"
        "call start\n"
        ".section .rodata\n" FILE(library) FILE(input) FILE(expected) ".popsection");
extern const uint8_t library[], input[], expected[], expected_end[];

enum { LOAD = 1, DYNAMIC = 2, RELA = 7, RELA_BYTES = 8, CALL_TABLE = 23, RELATIVE = 3, LIBRARY_VERSION = 6 };
struct segment { uint32_t type, flags; uint64_t offset, address, physical, file_bytes, bytes, alignment; };

static _Alignas(64) uint8_t memory[1 << 20], output[4096];

static int run(void) {
  /* On bare metal IREE's loader takes this from malloc, which does not keep our alignment. */
  volatile uint8_t *base = memory + 8;
  const struct segment *segments = (const void *)(library + *(const uint64_t *)(library + 32));
  uint64_t *dynamic = 0, relocations = 0, relocation_bytes = 0;
  for (const struct segment *it = segments; it < segments + *(const uint16_t *)(library + 56); it++) {
    if (it->type == DYNAMIC) dynamic = (uint64_t *)(base + it->address);
    if (it->type != LOAD) continue;
    for (uint64_t at = 0; at < it->bytes; at++) base[it->address + at] = at < it->file_bytes ? library[it->offset + at] : 0;
  }
  __asm__ volatile("fence.i" : : : "memory");
  for (; dynamic[0]; dynamic += 2) {
    if (dynamic[0] == RELA) relocations = dynamic[1];
    if (dynamic[0] == RELA_BYTES) relocation_bytes = dynamic[1];
    if (dynamic[0] == CALL_TABLE) return 1;
  }
  for (uint64_t at = 0; at < relocation_bytes; at += 24) {
    const uint64_t *relocation = (const uint64_t *)(base + relocations + at);
    if (relocation[1] != RELATIVE) return 2;
    *(uint64_t *)(base + relocation[0]) = (uint64_t)base + relocation[2];
  }

  static uint64_t environment[32], state[6], workgroup[4];
  const uint64_t *table = ((const uint64_t *(*)(uint32_t, void *))(base + QUERY))(LIBRARY_VERSION, environment);
  if ((uint32_t)table[3] != 1) return 3;
  const void *bindings[] = {input, output};
  state[4] = (uint64_t)bindings;
  if ((*(int (**)(void *, void *, void *))table[4])(environment, state, workgroup)) return 4;
  for (int at = 0; at < expected_end - expected; at++) {
    if (((volatile uint8_t *)output)[at] != expected[at]) return 5;
  }
  return 0;
}

__attribute__((used)) void start(void) {
  tohost = run() << 1 | 1;
  for (;;) {
  }
}
