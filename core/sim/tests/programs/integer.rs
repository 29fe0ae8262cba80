//! The base instructions and the M, A, C and Zicsr extensions.

use crate::support::check;

const MIN: i64 = i64::MIN;
const WORD_MIN: i64 = i32::MIN as i64;

#[test]
fn arithmetic_in_register_and_immediate_forms() {
    #[rustfmt::skip]
    let cases = [
        ("add", "addi", i64::MAX, 1, MIN), ("addw", "addiw", 0x7fff_ffff, 1, WORD_MIN),
        ("sub", "", 3, 5, -2), ("subw", "", WORD_MIN, 1, 0x7fff_ffff),
        ("slt", "slti", -1, 0, 1), ("sltu", "sltiu", 5, -1, 1),
        ("xor", "xori", 12, -7, -11), ("or", "ori", 12, 10, 14), ("and", "andi", 0x7f, -4, 0x7c),
        ("sll", "slli", 1, 63, MIN), ("srl", "srli", MIN, 63, 1), ("sra", "srai", MIN, 62, -2), ("sll", "", 1, 65, 2),
        ("sllw", "slliw", 1, 31, WORD_MIN), ("srlw", "srliw", -1, 1, 0x7fff_ffff),
        ("sraw", "sraiw", 1 << 31, 30, -2), ("srlw", "", 1 << 31, 32, WORD_MIN),
        ("mul", "", -3, 5, -15), ("mulw", "", 1 << 30, 2, WORD_MIN),
        ("mulh", "", MIN, MIN, 1 << 62), ("mulhu", "", -1, -1, -2), ("mulhsu", "", -1, -1, -1),
        ("div", "", -7, 2, -3), ("div", "", 7, 0, -1), ("div", "", MIN, -1, MIN),
        ("rem", "", -7, 2, -1), ("rem", "", 7, 0, 7), ("rem", "", MIN, -1, 0),
        ("divu", "", -1, 2, i64::MAX), ("divu", "", 7, 0, -1), ("remu", "", -1, 10, 5), ("remu", "", 7, 0, 7),
        ("divw", "", WORD_MIN, -1, WORD_MIN), ("divw", "", 7, 1 << 32, -1), ("remw", "", WORD_MIN, -1, 0),
        ("divuw", "", -1, 2, 0x7fff_ffff), ("divuw", "", 7, 0, -1), ("remuw", "", 1 << 31, 0, WORD_MIN),
    ];
    let mut programs = Vec::new();
    for (name, immediate, a, b, result) in cases {
        // The assembler compresses the forms whose destination is their first source.
        for source in ["a0", "t1"] {
            programs.push((format!("li {source}, {a}; li a1, {b}; {name} a0, {source}, a1"), result));
            if !immediate.is_empty() {
                programs.push((format!("li {source}, {a}; {immediate} a0, {source}, {b}"), result));
            }
        }
    }
    check(&programs);
}

#[test]
fn loads_and_stores() {
    check(&[
        ("li a1, -2; sd zero, (s0); sb a1, 1(s0); ld a0, (s0)", 0xfe00),
        ("lb a0, 1(s0)", -2),
        ("lbu a0, 1(s0)", 0xfe),
        ("sh a1, 2(s0); lh a0, 2(s0)", -2),
        ("lhu a0, 2(s0)", 0xfffe),
        ("c.sw a1, 124(s0); lwu a0, 124(s0)", 0xffff_fffe),
        ("c.lw a0, 124(s0)", -2),
        ("c.sd a1, 248(s0); addi t1, s0, 256; ld a0, -8(t1)", -2),
        ("c.sdsp a1, 504(sp); c.addi4spn a2, sp, 256; c.ld a0, 248(a2)", -2),
        ("c.swsp a1, 252(sp); c.addi16sp sp, 240; c.lwsp a0, 12(sp)", -2),
        ("c.ldsp a0, 264(sp)", -2),
        ("lw zero, 124(s0); addi zero, a1, 5; mv a0, zero", 0),
    ]);
}

#[test]
fn control_flow() {
    let branches = [("beq", 0), ("bne", 1), ("blt", 1), ("bge", 0), ("bltu", 0), ("bgeu", 1)];
    check(&branches.map(|(name, taken)| (format!("li a0, 1; li a1, -1; {name} a1, a0, 1f; li a0, 0; 1:"), taken)));
    check(&[
        ("li a0, 0; li a1, 10; 1: add a0, a0, a1; addi a1, a1, -1; bnez a1, 1b", 55),
        ("li a0, 7; j 2f; 1: j 3f; .zero 2000; 2: j 1b; 3:", 7),
        ("la a1, 1f + 1; jalr a1, (a1); 2: ebreak; 1: la a0, 2b; sub a0, a0, a1", 0),
        ("auipc a1, 0; auipc a0, 0xfffff; sub a0, a0, a1", 4 - 4096),
        ("lui a0, 0x80000; c.lui a1, 0xfffff; add a0, a0, a1", WORD_MIN - 4096),
        ("li a0, 0; .rept 300; addi a0, a0, 1; .endr", 300),
    ]);
}

#[test]
fn fence_i_makes_new_code_visible() {
    let patch = "lh a2, 2b; sh a2, 1b, t0; fence.i";
    check(&[(format!("li a1, 2; j 1f; 2: c.li a0, 9; 1: c.li a0, 1; {patch}; addi a1, a1, -1; bnez a1, 1b"), 9)]);
}

#[test]
fn atomics() {
    let results = [("swap", 6), ("add", 3), ("xor", -5), ("and", 4), ("or", -1)];
    let results = results.into_iter().chain([("min", -3), ("max", 6), ("minu", 6), ("maxu", -3)]);
    let mut programs = Vec::new();
    for (name, result) in results {
        for size in ["w", "d"] {
            let code = format!("li a1, -3; sd a1, (s0); li a1, 6; amo{name}.{size} a0, a1, (s0)");
            programs.extend([(code, -3), (format!("l{size} a0, (s0)"), result)]);
        }
    }
    check(&programs);
    check(&[("li a1, 5; lr.d a2, (s0); sc.d a0, a1, (s0)", 0), ("sc.d a0, zero, (s0)", 1), ("lr.w a0, (s0)", 5)]);
}

#[test]
fn control_registers() {
    check(&[
        ("li a0, 1; csrr a0, mhartid", 0),
        ("csrwi mscratch, 12; csrsi mscratch, 3; csrci mscratch, 4; csrrw a0, mscratch, zero", 11),
        ("rdinstret a1; beqz zero, 1f; nop; 1: .rept 300; nop; .endr; rdinstret a0; sub a0, a0, a1", 302),
        ("rdinstret a1; rdcycle a0; sub a0, a0, a1", 1),
        ("csrwi minstret, 20; rdinstret a0", 20),
        ("csrr a0, mstatus", MIN | 0x1f800),
        ("csrw satp, zero; csrw pmpaddr0, s0; csrw mie, zero; csrr a0, pmpaddr0", 0),
    ]);
}

#[test]
fn ecall_traps_and_mret_returns() {
    check(&[
        (
            "j 2f; .balign 4; 1: csrr a0, mcause; csrr t0, mepc; addi t0, t0, 4; csrw mepc, t0; mret
          2: la t0, 1b; csrw mtvec, t0; ecall",
            11,
        ),
        ("rdinstret a1; ecall; rdinstret a0; sub a0, a0, a1", 6),
    ]);
}
