//! The array, in both dataflows.

use crate::support::*;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

#[test]
fn products_equal_a_plain_loop() {
    const SIDE: u64 = 32;
    let ws = WEIGHT_STATIONARY;
    let modes = vec![ws, ws | TRANSPOSE_A, ws | TRANSPOSE_B, 0, TRANSPOSE_A, TRANSPOSE_A | TRANSPOSE_B];
    let sizes = prop::sample::select(vec![4, 8, 16, SIDE]).prop_flat_map(|dim| (Just(dim), 1..=dim, 1..=dim, 1..=dim));
    // Half of the values lie at the ends of the range, where careless SIMD saturates.
    let value = (-256..256i16).prop_map(|value| value.clamp(-128, 127) as i8);
    let values = prop::collection::vec(value, (3 * SIDE * SIDE) as usize);
    let cases = (sizes, prop::sample::select(modes), values);
    let outcome = TestRunner::new(seeded(100)).run(&cases, |((dim, m, k, n), mode, values)| {
        let at = |first, row, col, transpose| {
            let (row, col) = if mode & transpose == 0 { (row, col) } else { (col, row) };
            i32::from(values[((first + row) * dim + col) as usize])
        };
        let product = |i, j| (0..k).map(|l| at(0, i, l, TRANSPOSE_A) * at(dim, l, j, TRANSPOSE_B)).sum::<i32>();
        let expected: Vec<_> =
            (0..m * n).map(|index| product(index / n, index % n) + at(2 * dim, index / n, index % n, 0)).collect();

        let (b, d) = (tile(dim, k, n), tile(2 * dim, m, n));
        let (stationary, streamed) = if mode & ws == 0 { (d, b) } else { (b, d) };
        let mut program = vec![config_ex(mode, 1, 1, 0), config_ld(0, dim, 1.0), config_st(0, 4 * n, 1.0)];
        program.extend([0, dim, 2 * dim].map(|row| mvin(row * dim, tile(row, dim, dim))));
        program.extend([preload(stationary, tile(ACC, m, n)), compute_preloaded(tile(0, m, k), streamed)]);
        program.push(mvout(tile(ACC | FULL, m, n)));
        check(dim as usize, &int8(&values), &program, &int32(&expected));
        Ok(())
    });
    outcome.unwrap();
}

/// Loads one value into each of the first scratchpad rows, then runs `program`.
#[track_caller]
fn check_column(values: &[i8], program: &[Encoded], expected: &[u8]) {
    let load = [config_ld(0, 1, 1.0), mvin(0, tile(0, values.len() as u64, 1))];
    check(16, &int8(values), &[&load, program].concat(), expected);
}

#[test]
fn weights_stay_and_strides_skip_rows() {
    let only_strides = 1 << 7;
    let program = [
        config_ex(WEIGHT_STATIONARY, 1, 1, 0),
        preload(tile(0, 1, 1), tile(ACC, 3, 1)),
        compute_preloaded(tile(1, 3, 1), NOWHERE),
        config_ex(only_strides, 2, 2, 0),
        preload(NOWHERE, tile(ACC | ADD, 2, 1)),
        compute_accumulated(tile(2, 2, 1), NOWHERE),
        config_st(0, 4, 1.0),
        mvout(tile(ACC | FULL, 3, 1)),
    ];
    check_column(&[10, 1, 2, 3, 4], &program, &int32(&[30, 20, 70]));
}

#[test]
fn stationary_outputs_reach_the_scratchpad_shifted() {
    let program = |options| {
        [
            config_ex(options, 1, 1, 2),
            preload(NOWHERE, NOWHERE),
            compute_preloaded(tile(1, 4, 1), tile(0, 1, 1)),
            preload(NOWHERE, tile(8, 4, 1)),
            compute_accumulated(tile(1, 4, 1), tile(0, 1, 1)),
            config_st(0, 1, 1.0),
            mvout(tile(8, 4, 1)),
        ]
    };
    check_column(&[5, 1, 3, -1, 127], &program(0), &int8(&[2, 8, -2, 127]));
    check_column(&[5, 1, 3, -1, 127], &program(1 << 3), &int8(&[2, 8, 0, 127]));
}

#[test]
fn stationary_outputs_reach_the_accumulator_shifted_too() {
    let program = [
        config_ex(0, 1, 1, 2),
        preload(NOWHERE, tile(ACC, 3, 1)),
        compute_preloaded(tile(1, 3, 1), tile(0, 1, 1)),
        config_st(0, 4, 1.0),
        mvout(tile(ACC | FULL, 3, 1)),
    ];
    check_column(&[10, 1, 3, 127], &program, &int32(&[2, 8, 318]));
}

#[test]
fn operands_in_the_accumulator_are_scaled_and_activated() {
    let program = |options| {
        [
            config_ld(0, 4, 1.0),
            mvin(0, tile(ACC, 4, 1)),
            config_ex(WEIGHT_STATIONARY | u64::from(0.5f32.to_bits()) << 32 | options, 1, 1, 0),
            preload(tile(ACC, 1, 1), tile(ACC | 8, 3, 1)),
            compute_preloaded(tile(ACC | 1, 3, 1), NOWHERE),
            config_st(0, 4, 1.0),
            mvout(tile(ACC | FULL | 8, 3, 1)),
        ]
    };
    check(16, &int32(&[20, 5, -6, 1000]), &program(0), &int32(&[20, -30, 1270]));
    check(16, &int32(&[20, 5, -6, 1000]), &program(1 << 3), &int32(&[20, 0, 1270]));
}

#[test]
fn sums_wrap_at_20_bits_in_the_array_but_not_in_the_accumulator() {
    let all = tile(0, 16, 16);
    let two_passes = |mode, second| {
        [
            config_ld(0, 0, 1.0),
            mvin(0, all),
            config_ex(mode, 1, 1, 0),
            preload(if mode == 0 { NOWHERE } else { all }, tile(ACC, 1, 1)),
            compute_preloaded(all, if mode == 0 { all } else { NOWHERE }),
            preload(NOWHERE, tile(second, 1, 1)),
            compute_accumulated(all, if mode == 0 { all } else { NOWHERE }),
            mvout(tile(ACC | FULL, 1, 1)),
        ]
    };
    check(16, &[0x80; 16], &two_passes(WEIGHT_STATIONARY, ACC | ADD), &int32(&[524_288]));
    check(16, &[0x80; 16], &two_passes(0, ACC), &int32(&[-524_288]));
}
