//! The scalar core, and faults.

use crate::{SET_UP, bench};
use merlin_atlas_device::{Cause, Halt};

#[test]
fn each_program_leaves_its_value() {
    for (program, expected) in [
        ("addi x1, x0, -8; srai x3, x1, 1", -4),
        ("addi x1, x0, -8; addi x2, x0, 60; srl x3, x1, x2", 15),
        ("addi x1, x0, -1; slti x2, x1, 0; sltiu x3, x1, 0; sub x3, x3, x2", -1),
        ("addi x0, x0, 5; ori x3, x0, 2", 2),
        ("fence; auipc x3, 1", 4097),
        // The slot runs, the next word does not, and the link is the slot.
        ("jal x3, 3; addi x3, x3, 10; addi x3, x3, 100", 11),
        ("jalr x1, x0, 3; addi x3, x1, 10; addi x3, x3, 100", 11),
        ("addi x1, x0, 3; addi x1, x1, -1; bne x1, x0, -1; addi x3, x3, 5", 15),
        ("addi x1, x0, -2; sh x1, x0, 7; lb x3, x0, 6; delay 1", -2),
        ("addi x1, x0, -2; sb x1, x0, 5; lhu x3, x0, 4; delay 1", 0xfe00),
        ("csrrwi x0, 0xc11, 7; csrrci x0, 0xc11, 2; csrrs x3, 0xc11, x0", 5),
        // Reading the cycle counter loses one count.
        ("csrrs x1, 0xc00, x0; delay 10; csrrs x3, 0xc00, x0; sub x3, x3, x1", 11),
        ("delay 10; fence; csrrs x3, 0xc01, x0", 2),
    ] {
        let mut bench = bench();
        bench.run(&format!("{program}; fence; csrrw x0, 0xc10, x3"));
        assert_eq!(bench.atlas.mailboxes()[0] as i32, expected, "{program}");
    }
}

#[test]
fn a_halt_cancels_a_delay_and_clears_nothing() {
    let mut bench = bench();
    assert_eq!(["delay 9; fence", "delay 9"].map(|program| bench.run(program).cycles), [12, 2]);
    assert_eq!(bench.run("addi x9, x0, 42; ebreak").halt, Halt::Ebreak);
    assert_eq!(bench.run("csrrw x0, 0xc11, x9").instructions, 2);
    assert_eq!(bench.atlas.mailboxes(), [0, 42]);
}

#[test]
fn a_fault_names_its_word() {
    for (program, expected) in [
        ("jal x0, 2; beq x0, x1, 2", "word 3: a branch or jump is in the delay slot"),
        ("jal x0, 9; fence", "word 11: the program ends before"),
        ("jal x0, 0; fence", "has not halted after 100000 cycles"),
        ("lui x3, 0x180; lw x3, x3, 0", "word 3: 4 bytes at byte 0x180000 are outside VMEM"),
        ("vload m0, x0, 1", "word 2: a tile at byte 0x80 of VMEM is not aligned"),
        ("dma.load x0, x1, x0, 0", "a transfer has 0 bytes"),
        ("slli x2, x2, 3; dma.load x0, x1, x2, 0", "a transfer has 8192 bytes"),
        ("lui x3, 0x60; addi x3, x3, -8; dma.load x3, x1, x2, 0", "1024 bytes at byte 0x17ffe0 are outside VMEM"),
        ("dma.config x2; dma.store x1, x0, x2, 0", "0x40090000000 is outside DRAM"),
    ] {
        let fault = bench().try_run(&format!("{SET_UP}; {program}")).unwrap_err().to_string();
        assert!(fault.contains(expected), "{program}: {fault}");
    }
    let mut bench = bench();
    let causes = [&[0][..], &[0; 32769]].map(|words| bench.atlas.run(words, &mut bench.dram, 9).unwrap_err().cause);
    assert_eq!(causes, [Cause::Illegal(0), Cause::TooLong(32769)]);
}
