# Machine-mode start-up. Memory is not cleared: nothing relies on its first contents.

    .section .text.start, "ax"
    .globl _start
    .type _start, @function
_start:
    csrr  t0, mhartid
    bnez  t0, park
    la    t0, trap
    csrw  mtvec, t0
    li    t0, (1 << 13) | (1 << 15)     # mstatus.FS and XS: floats and the accelerator on
    csrs  mstatus, t0
    csrw  fcsr, zero
    la    sp, stack_top
    call  main
    tail  merlin_exit
park:
    wfi
    j     park

    .balign 4
trap:
    la    sp, stack_top
    csrr  a0, mcause
    csrr  a1, mepc
    tail  merlin_trap
    .size _start, . - _start

# The simulator, or the host of a chip, finds these two by name.
    .section .tohost, "aw", @progbits
    .globl tohost, fromhost
    .balign 64
tohost:
    .dword 0
    .size tohost, 8
    .balign 64
fromhost:
    .dword 0
    .size fromhost, 8
