//! Each assertion and stall of the hardware, and beside it the nearest program that runs.

use crate::hazards::{FENCE, check, check_race, check_safe, configured, row};
use crate::support::*;
use merlin_gemmini_hardware::{Hardware, Isa, Memory};
use merlin_sim::{Command, Coprocessor};

/// Checks that the only hazard of a program has these words.
#[track_caller]
fn check_says(program: &[Encoded], words: &str) {
    check_one(&configured(program), words);
}

#[track_caller]
fn check_one(found: &[String], words: &str) {
    assert!(matches!(found, [only] if only.contains(words)), "{found:#?}");
}

fn hazards_on(hardware: &Hardware, program: &[Encoded]) -> Vec<String> {
    run_on(hardware, &[], program).unwrap().0.hazards(|pc| pc)
}

fn zeros(to: u64) -> Encoded {
    (2, 0, to)
}

/// A square image of `side`, of which windows at every pixel give a square of `outputs`.
fn config_pool(side: u64, window: u64, outputs: u64) -> Encoded {
    config_st(side << 56 | side << 48 | outputs << 40 | outputs << 32 | window << 6 | 1 << 4, 0, 1.0)
}

/// Multiplies nothing into some rows of the accumulator, with the weights that the array has.
fn pass(result: u64, rows: u64) -> [Encoded; 2] {
    [preload(NOWHERE, tile(ACC | result, rows, 16)), compute_accumulated(tile(0, rows, 16), NOWHERE)]
}

#[test]
fn a_load_of_more_rows_than_its_block_stride() {
    let program = |stride: u64| [config_ld(stride << 16, 0, 1.0), mvin(0, tile(ACC, 5, 16))];
    check(
        &program(4),
        "the mvin at 1, set up by the config_ld at 0, loads 5 rows with a block stride of 4, which trips \
         LoadController's assert(block_stride >= rows); raise the block stride or load fewer rows",
    );
    check_safe(&program(5));
    // The register is as wide as a local address.
    check_says(&program(16384), "a block stride of 0");
}

#[test]
fn a_load_of_nothing() {
    check_says(&[mvin(0, tile(0, 0, 16))], "the mvin at 0 has no rows or no columns, and LoadController asserts");
    check_says(&[zeros(tile(0, 16, 0))], "the mvin at 0 has no rows or no columns");
}

#[test]
fn zeros_for_the_accumulator_as_int8() {
    let shrunk = config_ld(BLOCKS | SHRUNK, 16, 1.0);
    check_says(&[shrunk, zeros(row(ACC))], "zeroes the accumulator as int8, which trips an assertion");
    check_safe(&[shrunk, zeros(row(0)), mvin(0, row(ACC))]);
}

#[test]
fn zeros_for_the_accumulator_with_repeated_pixels() {
    let repeating = config_ld(BLOCKS | 2 << 8, 16, 1.0);
    check_says(&[repeating, zeros(tile(ACC | 1, 1, 8))], "an assertion in PixelRepeater; use a slot that repeats none");
    check_safe(&[repeating, zeros(tile(1, 1, 8))]);
}

#[test]
fn a_store_of_nothing() {
    check_says(&[mvout(tile(0, 0, 16))], "the mvout at 0 has no rows or no columns");
    check_says(&[mvout(tile(0, 16, 0))], "the mvout at 0 has no rows or no columns");
    for empty in [config_pool(1, 0, 1), config_pool(1, 1, 0)] {
        check_says(&[empty, mvout(row(ACC))], "the mvout at 1, set up by the config_st at 0, has no rows");
    }
    // A pooling store takes its rows from its configuration.
    check_safe(&[zeros(row(ACC)), config_pool(1, 1, 1), mvout(tile(ACC, 0, 16))]);
}

#[test]
fn a_store_of_int32_in_several_blocks() {
    let store = |columns| {
        let setup = [config_ld(BLOCKS, 0, 1.0), config_st(0, 64, 1.0), zeros(tile(ACC, 8, 8))];
        let program = [&setup[..], &[zeros(tile(ACC | 8, 8, 8)), mvout(tile(ACC | FULL, 1, columns))]].concat();
        hazards_on(&hardware(8, Isa::Current), &program)
    };
    check_one(&store(9), "stores 9 columns of int32, and StoreController asserts that there are at most 8; split it");
    assert_eq!(store(8), [""; 0]);
    check_says(&[zeros(tile(0, 1, 32)), mvout(tile(FULL, 1, 32))], "stores 32 columns of int32");
}

#[test]
fn a_store_that_outlasts_the_stations_patience() {
    let is_slow = |address, side, outputs| {
        let found = configured(&[config_pool(side, 3, outputs), mvout(row(address))]);
        found.iter().any(|line| line.contains("cycles, which the reservation station calls a pipeline stall"))
    };
    assert!(is_slow(ACC, 29, 27) && !is_slow(ACC, 28, 26));
    // Padding passes as quickly as the scratchpad's rows.
    for (address, side) in [(0, 36), (ACC, 1)] {
        assert!(is_slow(address, side, 34) && !is_slow(address, side, 33));
    }
}

#[test]
fn a_store_that_overflows_its_counters() {
    let small = Memory { banks: 2, bank_rows: 32 };
    let hardware = Hardware { scratchpad: small, accumulator: small, ..Hardware::chipyard_default() };
    let pool = |outputs| [config_ld(BLOCKS, 0, 1.0), zeros(row(ACC)), config_pool(1, 3, outputs), mvout(row(ACC))];
    check_one(&hazards_on(&hardware, &pool(4)), "reads 144 rows, and the store unit counts only 127");
    assert_eq!(hazards_on(&hardware, &pool(3)), [""; 0]);

    let is_too_long = |rows: u64| {
        let found = configured(&[config_st(64 << 56 | rows << 48 | 1 << 6, 0, 1.0), mvout(row(0))]);
        found.iter().any(|line| line.contains("counts only 4096"))
    };
    assert_eq!([64, 65].map(is_too_long), [false, true]);
}

#[test]
fn a_whole_image_is_read_while_it_is_written() {
    let image = config_st(2 << 56 | 2 << 48 | 2 << 24 | 1 << 6, 16, 1.0);
    let program = |rows| [image, zeros(tile(ACC, 3, 16)), zeros(row(ACC | 3)), mvout(tile(ACC, rows, 16))];
    let race = "the mvin at 2 and the mvout at 3 may use accumulator row 3 in either order, as a store of a whole \
                image is tracked only in the rows that it names";
    check_race(&program(1), 3, race);
    check_safe(&program(4));
}

#[test]
fn an_operand_in_the_accumulator() {
    let program = |[b, a, d]: [u64; 3]| [preload(row(b), NOWHERE), compute_preloaded(row(a), row(d))];
    for (operands, reader) in
        [([ACC, 0, 0], "preload at 0"), ([0, ACC, 0], "compute at 1"), ([0, 0, ACC], "compute at 1")]
    {
        check_says(&program(operands), &format!("the {reader} has an operand in the accumulator"));
    }
    check_safe(&program([0; 3]));
}

#[test]
fn an_operand_with_rows_but_no_columns() {
    let program = |options, a| [config_ex(options, 1, 1, 0), preload(NOWHERE, NOWHERE), compute_preloaded(a, NOWHERE)];
    let (plain, transposed) = (WEIGHT_STATIONARY, WEIGHT_STATIONARY | TRANSPOSE_A);
    check_says(&program(plain, tile(0, 16, 0)), "the compute at 2 has an operand with rows but no columns");
    check_says(&program(transposed, tile(0, 0, 16)), "rows but no columns");
    check_safe(&program(plain, tile(0, 0, 16)));
    check_safe(&program(plain, tile(NOWHERE, 16, 0)));
}

#[test]
fn a_transfer_that_waits_for_a_later_compute() {
    let around = |transfer| {
        let setup = [zeros(tile(0, 2, 16)), zeros(row(ACC)), FENCE];
        [&setup[..], &[preload(row(0), row(ACC)), transfer, compute_preloaded(row(0), NOWHERE)]].concat()
    };
    for transfer in [mvin(0, row(0)), mvin(0, row(ACC)), mvout(row(ACC))] {
        check_says(&around(transfer), "at 4 needs rows of the preload at 3, so it waits for a compute");
    }
    check_safe(&around(mvin(0, row(1))));
    check_safe(&around(mvout(row(0))));
}

#[test]
fn a_preload_whose_compute_does_not_follow() {
    for next in [preload(NOWHERE, NOWHERE), config_ex(WEIGHT_STATIONARY, 1, 1, 0)] {
        check_says(&[preload(row(0), row(ACC)), next], "the preload at 0 names a result, but the");
        check_safe(&[preload(row(0), NOWHERE), next]);
    }
}

#[test]
fn a_sum_onto_a_row_that_is_still_being_written() {
    let race = "the compute at 3 may add to an accumulator row that the compute at 1 is still writing, which trips the \
                assertion \"write to AccumulatorMem was skipped\"";
    for first in [14, 15] {
        check_race(&[pass(0, 16), pass(ADD | first, 16)].concat(), 2, race);
    }
    check_race(&[pass(0, 4), pass(ADD | 3, 4)].concat(), 2, race);
    check_safe(&[pass(0, 16), pass(ADD | 13, 16)].concat());
    check_safe(&[pass(0, 16), pass(15, 16)].concat());
    check_safe(&[pass(0, 1), pass(ADD, 1)].concat());

    let onto_one_row = |rows| [&[config_ex(WEIGHT_STATIONARY, 1, 0, 0)], &pass(ADD, rows)[..]].concat();
    check_says(&onto_one_row(2), "that it is still writing");
    check_safe(&onto_one_row(1));
}

#[test]
fn a_result_that_never_comes() {
    let asks = |funct| {
        let (mut device, mut memory) = run(16, &[], &[]).unwrap();
        device.execute(Command { wants_result: true, ..command((funct, 1, 0)) }, &mut memory, None).unwrap();
        device.hazards(|pc| pc)
    };
    check_one(&asks(7), "the instruction at 0 waits for a result, which only the counters give");
    assert_eq!(asks(126), [""; 0]);
}

#[test]
fn the_steps_of_a_matmul_loop_stop_the_hardware_too() {
    let product = |options: u64| {
        let configs = [0, 1].map(|slot| config_ld(options | slot << 3, 16, 1.0));
        [&configs[..], &loop_ws(16, [8, 16, 8], [(INPUT, 16), (INPUT, 16), (0, 0), (0, 0)], 0, 0)].concat()
    };
    // The loop loads B in whole tiles.
    check_says(
        &product(8 << 16),
        "the mvin2 at 7, set up by the config_ld at 1, loads 16 rows with a block stride of 8",
    );
    check_safe(&product(BLOCKS));
}

#[test]
fn the_steps_of_a_convolution_loop_stop_the_hardware_too() {
    // Downsampling halves a single column of padding to a load of no rows.
    let convolution = |padding| {
        [
            (16, quarters([1, 4, 4, 1]), quarters([1, 2, 2, 0x102])),
            (17, quarters([2, 0, 0x101, 1]), quarters([1, 1, 1, 1])),
            (18, quarters([padding, 1, 1, 1]), 0),
            (19, quarters([1, 0, 0, 1]), 2),
            (20, INPUT, 0),
            (21, 0, INPUT),
            (15, 1 << 8, 1 << 1 | 1),
        ]
    };
    check_says(&convolution(1), "the mvin at 6 has no rows or no columns");
    check_safe(&convolution(0));
}
