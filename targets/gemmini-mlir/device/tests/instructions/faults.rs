//! What the device refuses, and in which words.

use crate::support::*;
use merlin_gemmini_hardware::{Features, Hardware, Isa};
use merlin_sim::{Clock, Command, Coprocessor, MemorySystem, Refusal, Timing};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

#[track_caller]
fn check(program: &[Encoded], expected: &str) {
    check_with(&Hardware::chipyard_default(), program, expected);
}

#[track_caller]
fn check_with(hardware: &Hardware, program: &[Encoded], expected: &str) {
    let Err(Refusal::Fault(message)) = run_on(hardware, &[], program) else { panic!("no fault") };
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
fn absent_features() {
    let without = |remove: fn(&mut Features), instruction, name| {
        let mut hardware = Hardware::chipyard_default();
        hardware.features.normaliser = true;
        run_on(&hardware, &[], &[instruction]).unwrap();
        remove(&mut hardware.features);
        check_with(&hardware, &[instruction], &format!("this configuration has no {name}"));
    };
    for instruction in [(0, 3, 0), config_st(2 << 2, 0, 1.0), mvout(tile(ACC | 1 << 26, 1, 1))] {
        without(|has| has.normaliser = false, instruction, "normaliser (layer norm, softmax, GELU)");
    }
    without(|has| has.load_scaling = false, config_ld(0, 0, 0.5), "load scaling");
    without(|has| has.full_width_reads = false, mvout(tile(ACC | FULL, 1, 1)), "int32 reads");
    without(|has| has.scaled_reads = false, mvout(tile(ACC, 1, 1)), "scaled reads");
    without(|has| has.scaled_reads = false, compute_preloaded(tile(ACC, 1, 1), NOWHERE), "scaled reads");
    without(|has| has.pooling = false, config_st(2 << 6 | 2 << 4, 0, 1.0), "pooling");
    without(|has| has.first_layer_optimisation = false, config_ld(2 << 8, 0, 1.0), "first-layer optimisation");
    without(|has| has.dataflows.output_stationary = false, config_ex(0, 1, 1, 0), "output-stationary");
    without(|has| has.dataflows.weight_stationary = false, config_ex(WEIGHT_STATIONARY, 1, 1, 0), "weight-stationary");
    check_with(&hardware(16, Isa::V0_7), &[(23, 0, 0)], "funct 23 is not an instruction of Gemmini 0.7");
}

#[test]
fn loops_that_cannot_run() {
    let matmul = |sizes, a| loop_ws(16, sizes, [(a, 0), (INPUT, 0), (0, 0), (0, 0)], 0, 0);
    check(&matmul([16, 16, 0], INPUT), "gemmini LOOP_WS: the hardware does not support a loop with a size");
    check(&matmul([16, 16, 4112], INPUT), "8224 scratchpad rows are too many for one instruction; the limit is 8192");
    check(&matmul([528, 16, 16], INPUT), "528 accumulator rows are too many for one instruction; the limit is 512");
    check(&matmul([1, 1, 1], 0x100), "gemmini LOOP_WS, in its MVIN: 1-byte load at 0x100 is outside memory");
    check(&loop_ws(16, [1; 3], [(INPUT, 0); 4], 0, 0b11), "a loop that transposes both A and B; transpose one");
    check(&[(15, 0, 0)], "gemmini LOOP_CONV_WS: the hardware does not support a loop with a size");
    check(&[16, 17, 18, 19, 15].map(|funct| (funct, u64::MAX, u64::MAX)), "scratchpad rows are too many");
    // One column, which downsampling drops, of a million rows.
    let downsampled = [
        (16, 0, quarters([0, 0, 0, 1])),
        (17, 0, quarters([1, 0, 0, 1])),
        (18, quarters([0, 1, 1, 1000]), 0),
        (19, quarters([1000, 0, 0, 1]), 1),
        (15, 0, 1 << 1),
    ];
    check(&downsampled, "a loop with a size, stride or dilation of zero");
}

#[test]
fn counters_that_cannot_count() {
    check(&[(126, 15 << 12 | 8, 0)], "gemmini COUNTER: event signal 15 is not modelled");
    check(&[(126, 9 << 12 | 8, 0)], "this counter needs the timing model");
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
    check(&[(23, ACC, tile(ACC, 1, 1))], "a local store to the accumulator; store to the scratchpad");
    check(&[config_st(1 << 4, 0, 1.0), (23, 0, tile(ACC, 1, 1))], "pooling or int32 in a store to the scratchpad");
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
    let sizes = prop::array::uniform4(prop_oneof![0..4u64, Just(0x101)]).prop_map(quarters);
    let operand = prop_oneof![4 => tiles, 4 => sizes, 2 => INPUT..OUTPUT, 1 => any::<u64>()];
    let program = prop::collection::vec((prop_oneof![0..8u8, 8..26u8], operand.clone(), operand), 200);
    let outcome = TestRunner::new(seeded(25)).run(&program, |program| {
        let mut hardware = Hardware::chipyard_default();
        hardware.features.normaliser = true;
        let (mut device, mut memory) = run_on(&hardware, &[], &[]).unwrap();
        let mut system = MemorySystem::new(Timing::default());
        for (encoded, now) in program.into_iter().zip(0..) {
            let clock = Clock { now, system: &mut system };
            if let Err(refusal) = device.execute(command(encoded), &mut memory, Some(clock)) {
                assert!(matches!(refusal, Refusal::Fault(message) if message.starts_with("gemmini")));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
