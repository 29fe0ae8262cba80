//! Each rule, at its least legal distance and one cycle short of it.

use crate::{SET_UP, bench};
use merlin_atlas_device::{Cure, Hazard, Rule};
use merlin_atlas_hardware::Kind;

/// x3 is a word address, and x4 a byte address, in the second bank of VMEM.
fn hazards(program: &str) -> Vec<Hazard> {
    bench().try_run(&format!("{SET_UP}; lui x3, 0x10; lui x4, 0x40; {program}")).unwrap().hazards
}

fn apart(earlier: &str, later: &str, gap: u32) -> Vec<(Rule, Cure)> {
    let delay = gap.checked_sub(2).map(|cycles| format!("delay {cycles}")).unwrap_or_default();
    let found = hazards(&format!("{earlier}; {delay}; {later}; dma.wait 0"));
    found.into_iter().map(|hazard| (hazard.rule, hazard.cure)).collect()
}

#[track_caller]
fn check_gap(earlier: &str, later: &str, gap: u32, rule: Rule) {
    assert_eq!(apart(earlier, later, gap), [], "{earlier}; {later}");
    if gap > 1 {
        assert_eq!(apart(earlier, later, gap - 1), [(rule, Cure::Later(1))], "{earlier}; {later}");
    }
}

#[test]
fn a_register_is_free_only_when_its_whole_operation_is() {
    for (writer, gap) in [
        ("vload m2, x3, 0", 35),
        ("vtrpose m2, m9", 66),
        ("vmatpop.bf16.mxu0 m2, acc0", 33),
        ("vmov m2, m8", 66),
        ("vredmax.row m2, m8", 34),
        ("vredsum.row m2, m8", 39),
        ("vredsum m2, m8", 130),
        ("vpack m2, m8, e0", 66),
        ("vunpack m2, m8, e0", 67),
        ("vli.row m2, 0", 65),
        ("vli.one m2, 0", 33),
    ] {
        check_gap(writer, "vstore m2, x0, 0", gap, Rule::Writing(Kind::Tile, 2));
    }
    for (reader, gap) in [
        ("vstore m2, x0, 0", 35),
        ("vtrpose m9, m2", 34),
        ("vmatmul.mxu0 acc0, m2, w0", 33),
        ("vadd m8, m2, m2", 64),
        ("vredsum.row m8, m2", 32),
        ("vredmin m8, m2", 128),
        ("vunpack m8, m2, e0", 32),
    ] {
        check_gap(reader, "vmatpop.fp8.mxu1 m2, acc0, e0", gap, Rule::Reading(2));
    }
}

#[test]
fn ports_banks_and_paths_serve_one_at_a_time() {
    for (earlier, later, gap, rule) in [
        ("vmatmul.mxu0 acc0, m2, w0", "vload m2, x0, 0", 1, Rule::Reading(2)),
        ("vmov m8, m2", "vload m3, x0, 0", 30, Rule::Reading(3)),
        ("vmatmul.mxu0 acc0, m2, w0", "vmatmul.mxu1 acc0, m2, w0", 32, Rule::RegisterBank(2)),
        ("vload m2, x0, 0", "vmatpop.fp8.mxu1 m34, acc0, e0", 34, Rule::RegisterBank(2)),
        ("vload m2, x0, 0", "vload m3, x3, 0", 35, Rule::Unit),
        ("vstore m2, x0, 0", "vstore m3, x3, 0", 35, Rule::Unit),
        ("vtrpose m0, m1", "vtrpose m2, m3", 66, Rule::Unit),
        ("vload m2, x3, 0", "vstore m3, x3, 8", 30, Rule::VmemBank(1)),
        ("vload m2, x3, 0", "lw x9, x4, 0", 32, Rule::VmemBank(1)),
        ("vload m2, x3, 0", "lw x9, x0, 0", 1, Rule::VmemBank(1)),
        ("vstore m2, x0, 0", "lw x9, x0, 1020", 34, Rule::Bytes),
        ("vstore m2, x0, 0", "dma.store x1, x0, x2, 0", 34, Rule::Bytes),
        ("lw x9, x0, 0", "lw x9, x0, 0", 3, Rule::Unit),
        ("lw x9, x0, 0", "sw x9, x0, 8", 4, Rule::Writing(Kind::Scalar, 9)),
        ("seld e9, x0, 0", "vpack m0, m2, e9", 4, Rule::Writing(Kind::Scale, 9)),
        ("lw x9, x0, 0", "addi x8, x0, 1", 4, Rule::WritePort),
        ("lw x9, x0, 0", "seli e9, 1", 4, Rule::WritePort),
        ("vadd m0, m2, m4", "vexp m6, m8", 65, Rule::Unit),
        ("vexp m0, m2", "vexp2 m6, m8", 65, Rule::Unit),
        ("vexp m0, m2", "vredmax.row m6, m8", 65, Rule::Unit),
        ("vexp m0, m2", "vsin m6, m8", 1, Rule::Unit),
        ("vexp m0, m2; vsin m6, m8", "vsqrt m10, m12", 64, Rule::VectorSlots),
        ("vmatpush.acc.bf16.mxu0 acc0, m0", "vmatmul.mxu0 acc1, m2, w0", 32, Rule::ReadPort),
        (
            "vmatmul.mxu0 acc0, m0, w0; vmatpush.weight.mxu0 w1, m1",
            "vmatpush.acc.fp8.mxu0 acc1, m2",
            31,
            Rule::ReadPort,
        ),
    ] {
        check_gap(earlier, later, gap, rule);
    }
    assert_eq!(apart("lw x9, x0, 0", "addi x8, x0, 1", 2), []);
    assert_eq!(apart("fence", "vadd m4, m0, m32", 1), [(Rule::RegisterBank(0), Cure::OtherRegisters)]);
}

#[test]
fn each_matrix_unit_has_its_own_gaps() {
    let (product, pop) = ("vmatmul.U acc0, m0, w0", "vmatpop.bf16.U m8, acc0");
    let (push, weights) = ("vmatpush.acc.fp8.U acc0, m1", "vmatpush.weight.U w0, m2");
    for (earlier, later, gaps) in [
        (product, "vmatmul.U acc1, m4, w0", [32, 32]),
        (product, "vmatmul.acc.U acc0, m4, w1", [64, 32]),
        (product, pop, [64, 4]),
        (product, "vmatpop.bf16.U m8, acc1", [1, 1]),
        ("vmatmul.acc.U acc0, m0, w0", pop, [64, 32]),
        (product, push, [94, 34]),
        (product, weights, [63, 32]),
        (weights, product, [1, 32]),
        (push, product, [2, 33]),
        (push, pop, [2, 2]),
        (pop, product, [1, 1]),
        (pop, "vmatmul.acc.U acc0, m0, w0", [32, 32]),
        (pop, "vmatpop.fp8.U m4, acc1, e0", [32, 32]),
        (weights, "vmatpush.weight.U w1, m3", [32, 32]),
        (push, "vmatpush.acc.fp8.U acc0, m3", [32, 33]),
    ] {
        for (unit, gap) in ["mxu0", "mxu1"].into_iter().zip(gaps) {
            check_gap(&earlier.replace('U', unit), &later.replace('U', unit), gap, Rule::Unit);
        }
    }
    check_gap("vmatmul.mxu0 acc0, m0, w0", "vmatmul.mxu1 acc0, m1, w0", 1, Rule::Unit);
}

#[test]
fn only_a_wait_ends_a_transfer() {
    let (load, store) = ("dma.load x0, x1, x2, 5", "dma.store x1, x0, x2, 5");
    let (other, eight) = ("dma.load x3, x1, x2, 0; dma.wait 0;", "dma.load x3, x1, x2, 0; dma.wait 0;".repeat(8));
    for (earlier, later, rule) in [
        (load, "vload m0, x0, 0", Some(Rule::Bytes)),
        (load, "vload m0, x0, 8", None),
        (store, "sb x0, x0, 1023", Some(Rule::Bytes)),
        (store, "vload m0, x0, 0", None),
        (store, other, Some(Rule::Bytes)),
        (load, other, None),
        (load, "dma.load x3, x1, x2, 5", Some(Rule::Channel)),
        (load, &eight, Some(Rule::Ring)),
        (load, "ebreak", Some(Rule::Halt)),
    ] {
        let found =
            |between| hazards(&format!("{earlier}; {between}; {later}; dma.wait 5")).pop().map(|it| (it.rule, it.cure));
        assert_eq!(
            [found("delay 4000; fence"), found("dma.wait 5")],
            [rule.map(|it| (it, Cure::Wait(5))), None],
            "{later}"
        );
    }
}

#[test]
fn a_loop_reports_each_hazard_once() {
    let found = hazards("addi x2, x2, -1; vload m0, x0, 0; bne x2, x0, -2; delay 9");
    let expected = "word 5 (vload m0, x0, 0): word 5 (vload m0, x0, 0) is still writing m0; wait 22 more cycles";
    assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>(), [expected]);
}
