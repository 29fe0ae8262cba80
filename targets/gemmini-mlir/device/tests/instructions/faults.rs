//! What the device refuses, and in which words.

use crate::support::*;
use merlin_sim::{Command, Coprocessor, Refusal};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[track_caller]
fn check(program: &[Encoded], expected: &str) {
    let Err(Refusal::Fault(message)) = run(16, &[], program) else { panic!("no fault") };
    assert!(message.contains(expected), "{message}");
}

#[test]
fn rows_out_of_range() {
    check(&[mvin(0, tile(16383, 2, 1))], "gemmini MVIN: scratchpad row 16384 is out of range; there are 16384 rows");
    check(&[mvout(tile(ACC | 1008, 1, 17))], "gemmini MVOUT: accumulator row 1024 is out of range");
    check(&[config_ex(0, 9000, 1, 0), compute_preloaded(tile(0, 3, 1), NOWHERE)], "scratchpad row 18000");
    check(&[preload(NOWHERE, tile(ACC | 1024, 1, 1)), compute_preloaded(NOWHERE, NOWHERE)], "accumulator row 1024");
}

#[test]
fn oversized_instructions() {
    check(&[mvin(0, tile(0, 17, 1))], "17 rows are too many for one instruction; the limit is 16");
    check(&[mvin(0, tile(0, 1, 65))], "65 bytes per row are too many for one instruction; the limit is 64");
    check(&[mvin(0, tile(ACC, 1, 17))], "68 bytes per row");
    check(&[mvout(tile(ACC | FULL, 1, 17))], "68 bytes per row");
    check(&[config_ld(3 << 8, 0, 1.0), mvin(0, tile(0, 1, 6))], "18 columns of repeated pixels");
    check(&[config_st(1 << 4, 0, 1.0), mvout(tile(0, 0, 17))], "17 pooled columns");
    check(&[compute_preloaded(tile(0, 1, 17), NOWHERE)], "17 columns");
    check(&[preload(NOWHERE, tile(ACC, 17, 1)), compute_preloaded(NOWHERE, NOWHERE)], "17 rows");
}

#[test]
fn bad_main_memory_addresses() {
    check(&[(2, 0x100, tile(0, 1, 8))], "gemmini MVIN: 8-byte load at 0x100 is outside memory");
    check(&[(3, 0, tile(0, 1, 8))], "gemmini MVOUT: 8-byte store at 0x0 is outside memory");
}

#[test]
fn what_is_not_modelled() {
    check(&[(8, 0, 0)], "gemmini: the hardware matmul loop is not modelled by the built-in simulator");
    check(&[(15, 0, 0)], "convolution loop is not modelled");
    check(&[(126, 0, 0)], "counters is not modelled");
    check(&[compute_preloaded(tile(ACC, 1, 1), NOWHERE)], "an operand in the accumulator is not modelled");
    for instruction in [(0, 3, 0), config_st(2 << 2, 0, 1.0), mvout(tile(ACC | 1 << 26, 1, 1))] {
        check(&[instruction], "the normaliser (layer norm, softmax, GELU) is not modelled");
    }
}

#[test]
fn what_the_hardware_cannot_do() {
    check(&[(99, 0, 0)], "funct 99 is not an instruction");
    check(&[config_ex(WEIGHT_STATIONARY | TRANSPOSE_A | TRANSPOSE_B, 1, 1, 0)], "transposing both A and B");
    check(&[config_ex(TRANSPOSE_B, 1, 1, 0)], "transposing only B");
    check(&[config_ex(0, 1, 1, 32)], "shift of 32");
    check(&[config_ld(3 << 3, 0, 1.0)], "a fourth load configuration");
    check(&[config_st(1 << 4, 0, 1.0), mvout(tile(ACC | FULL, 0, 1))], "pooling in a full-width store");
    check(&[compute_preloaded(tile(ACC | FULL, 1, 1), NOWHERE)], "full-width accumulator rows as an operand");
    check(&[mvin(0, tile(NOWHERE, 1, 1))], "a load to the local address of all ones");
    check(&[mvout(tile(NOWHERE, 1, 1))], "a store from the local address of all ones");
}

#[test]
fn other_custom_opcodes_are_illegal() {
    let (mut device, mut memory) = run(16, &[], &[]).unwrap();
    assert_eq!(device.execute(Command { funct: 7, ..Command::default() }, &mut memory, None), Err(Refusal::Illegal));
}

#[test]
fn any_operands_run_or_fault_by_name() {
    let rows = prop_oneof![0..40u64, 1000..1030u64, 16370..16390u64, Just(NOWHERE)];
    let tiles = (rows, 0..8u64, 0..18u64, 0..18u64).prop_map(|(row, flags, r, c)| tile(row | flags << 29, r, c));
    let operand = prop_oneof![4 => tiles, 2 => INPUT..OUTPUT, 1 => any::<u64>()];
    let program = prop::collection::vec((0..8u8, operand.clone(), operand), 200);
    let config = Config { cases: 25, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&program, |program| {
        let (mut device, mut memory) = run(16, &[], &[]).unwrap();
        for (funct, rs1, rs2) in program {
            if let Err(refusal) =
                device.execute(Command { custom: 3, funct, rs1, rs2, ..Command::default() }, &mut memory, None)
            {
                assert!(matches!(refusal, Refusal::Fault(message) if message.starts_with("gemmini")));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
