//! `loop_ws`.

use crate::support::*;
use merlin_gemmini_device::Class;
use merlin_gemmini_hardware::Isa;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

const ACCUMULATE: u64 = 1;
const FULL_C: u64 = 1 << 1;
const LOW_D: u64 = 1 << 2;
const NONE: (u64, u64) = (0, 0);

/// Configures the three loads and the store for the strides of A, B, D and C, in bytes.
fn configure(dim: u64, transposes: u64, [a, b, d, c]: [u64; 4]) -> Vec<Encoded> {
    let load = |slot: u64, stride| config_ld(dim << 16 | slot << 3 | SHRUNK, stride, 1.0);
    vec![
        config_ex(WEIGHT_STATIONARY | transposes << 8, 1, 1, 0),
        load(0, a),
        load(1, b),
        load(2, d),
        config_st(0, c, 1.0),
    ]
}

#[test]
fn loops_equal_a_plain_matmul() {
    let values = noise(0x6000);
    let dims = prop::sample::select(vec![4, 16, 32]);
    let isas = prop::sample::select(vec![Isa::V0_7, Isa::Current]);
    let cases = (dims, isas, 1..12u64, 1..80u64, 1..80u64, 0..3u64, any::<bool>());
    let outcome = TestRunner::new(seeded(40)).run(&cases, |(dim, isa, m, n, k, transposes, has_bias)| {
        let m = m * dim / 4;
        let (a_strides, b_strides) = match transposes {
            0 => ([k, 1], [n, 1]),
            1 => ([1, m], [n, 1]),
            _ => ([k, 1], [1, k]),
        };
        let at = |first, strides: [u64; 2], row, col| {
            i32::from(values[(first + row * strides[0] + col * strides[1]) as usize])
        };
        let product = |i, j| (0..k).map(|l| at(0, a_strides, i, l) * at(0x2000, b_strides, l, j)).sum::<i32>();
        let bias = |i, j| if has_bias { at(0x4000, [n, 1], i, j) } else { 0 };
        let expected: Vec<_> = (0..m * n).map(|at| product(at / n, at % n) + bias(at / n, at % n)).collect();

        let (a, b) = (a_strides[0] * a_strides[1], b_strides[0] * b_strides[1]);
        let d = if has_bias { (INPUT + 0x4000, n) } else { NONE };
        let operands = [(INPUT, a), (INPUT + 0x2000, b), d, (OUTPUT, n)];
        let mut program = configure(dim, transposes, [a, b, n, 4 * n]);
        // The second loop runs in the other halves.
        for _ in 0..1 + k % 2 {
            program.extend(loop_ws(dim, [m, n, k], operands, FULL_C | LOW_D | u64::from(has_bias), transposes));
        }
        check_on(&hardware(dim as usize, isa), &int8(&values), &program, &int32(&expected));
        Ok(())
    });
    outcome.unwrap();
}

/// A loop over single values, where A and B are indices into the input.
fn scalar_loop(a: Option<u64>, b: Option<u64>, c: u64, options: u64, modes: u64) -> [Encoded; 6] {
    let operand = |index: Option<u64>| index.map_or(NONE, |index| (INPUT + index, 0));
    loop_ws(16, [1; 3], [operand(a), operand(b), NONE, (c, 0)], options, modes)
}

#[track_caller]
fn check_scalars(isa: Isa, parts: &[&[Encoded]], expected: &[i8]) {
    let program = [configure(16, 0, [0; 4]), parts.concat()].concat();
    check_on(&hardware(16, isa), &[2, 3, 5, 7], &program, &int8(expected));
}

#[test]
fn the_scratchpad_changes_halves_with_each_loop_and_the_accumulator_with_each_result() {
    let stored = |index, address| (3, OUTPUT + index, tile(address, 1, 1));
    let parts: [&[_]; 4] = [
        &scalar_loop(Some(0), Some(1), 0, 0, 0),
        &scalar_loop(Some(2), Some(3), OUTPUT, ACCUMULATE, 0),
        &scalar_loop(Some(1), Some(3), OUTPUT + 1, 0, 0),
        &[stored(2, ACC), stored(3, ACC | 512), stored(4, 0), stored(5, 8192), stored(6, 16384 - 16)],
    ];
    check_scalars(Isa::V0_7, &parts, &[41, 21, 41, 21, 3, 5, 7]);
}

#[test]
fn only_the_current_encoding_keeps_an_operand() {
    let b_in_second_half = 2 << 16;
    let parts: [&[_]; 2] = [
        &scalar_loop(Some(0), Some(1), OUTPUT, b_in_second_half, 0),
        &scalar_loop(Some(2), None, OUTPUT + 1, b_in_second_half, 0),
    ];
    check_scalars(Isa::Current, &parts, &[6, 15]);
    check_scalars(Isa::V0_7, &parts, &[6, 0]);
}

#[test]
fn a_loop_can_run_within_the_scratchpad() {
    let (skip_loads, resident) = (0b111 << 3, 1 << 9);
    let parts: [&[_]; 3] = [
        &[mvin(2, tile(100, 1, 1)), mvin(3, tile(200, 1, 1)), (24, 100, 216)],
        &scalar_loop(Some(0), Some(1), 0, 0, 300 << 32 | resident | skip_loads),
        &[mvout(tile(300, 1, 1))],
    ];
    check_scalars(Isa::Current, &parts, &[35]);
}

#[test]
fn a_loop_can_add_two_matrices() {
    let (rows, cols) = (19, 70);
    let values = noise(0x2000);
    let expected: Vec<_> =
        (0..rows * cols).map(|index| values[index as usize] + values[0x1000 + index as usize]).collect();
    let mut program = configure(16, 0, [cols; 4]);
    program.extend(loop_ws(
        16,
        [rows, cols, 0],
        [(INPUT, cols), (INPUT + 0x1000, cols), NONE, (OUTPUT, cols)],
        0,
        1 << 2,
    ));
    check(16, &int8(&values), &program, &int8(&expected));
}

#[test]
fn a_loop_counts_as_its_instructions() {
    let program = loop_ws(16, [32, 80, 48], [(INPUT, 0), (INPUT, 0), NONE, (OUTPUT, 0)], 0, 0);
    let counters = run(16, &[], &program).unwrap().0.counters();
    let classes = [Class::Mvin, Class::Preload, Class::ComputePreloaded, Class::ComputeAccumulate, Class::Mvout];
    assert_eq!(classes.map(|class| counters.instructions(class)), [2 + 6, 30, 15, 15, 4]);
}
