/* One flat image at the start of DRAM on Spike, Chipyard and QEMU's spike machine. */
ENTRY(_start)
SECTIONS {
  . = 0x80000000;
  .text : { *(.text.start) *(.text .text.*) }
  .tohost : ALIGN(4096) { KEEP(*(.tohost)) }
  .data : ALIGN(64) { *(.sdata .sdata.* .data .data.*) }
  .rodata : ALIGN(64) { *(.srodata .srodata.* .rodata .rodata.*) }
  .bss (NOLOAD) : ALIGN(64) {
    *(.sbss .sbss.* .bss .bss.*)
    . = ALIGN(64) + (DEFINED(stack_bytes) ? stack_bytes : 0x10000);
    stack_top = .;
  }
  /DISCARD/ : { *(.eh_frame .comment) }
}
