//! Compiles seeded random programs, runs them on the simulator, and compares every bit with the reference.

mod choices;
mod layouts;
mod maps;
mod subject;
mod tile_reference;
mod tiles;
mod transfers;
mod vector_cpu;
mod zero_points;

use merlin_buffer::DType;
use merlin_buffer::Scalar::Int;
use merlin_buffer::op::{Stage, Window};
use merlin_codegen::Placement;
use merlin_gemmini_compiler::Loops;
use merlin_gemmini_hardware::{Features, Hardware, Isa, Memory};
use merlin_testbed::cases::{Case, Check, Program, nests};
use std::ops::Range;
use subject::{Gemmini, on};

/// A Gemmini so small that modest operands outgrow both of its memories.
fn cramped(dim: usize) -> Hardware {
    let (scratchpad, accumulator) = (Memory { banks: 4, bank_rows: 16 * dim }, Memory { banks: 2, bank_rows: 8 * dim });
    Hardware { dim, scratchpad, accumulator, ..Hardware::chipyard_default() }
}

fn on_both_isas(hardware: Hardware, check: impl Fn(Hardware)) {
    [Isa::Current, Isa::V0_7].into_iter().for_each(|isa| check(Hardware { isa, ..hardware.clone() }));
}

#[track_caller]
fn check_offloaded(subject: Gemmini, mut program: Program, cases: &[Case]) {
    cases.iter().for_each(|case| case.add_to(&mut program));
    for (case, placement) in cases.iter().zip(program.check(&subject)) {
        assert_eq!(placement, Placement::Accelerator, "{case:?}");
    }
}

fn check_random(hardware: &Hardware, seeds: Range<u64>) {
    for seed in seeds {
        let mut program = Program::new(seed);
        if seed % 4 == 0 {
            program = program.through_both_printers();
        }
        let cases: Vec<_> = (0..12).map(|_| Case::random(&mut program.random)).collect();
        check_offloaded(on(hardware), program, &cases);
    }
}

/// The convolution loop has one stride and one dilation, so most of these cases do too.
fn check_random_loops(hardware: Hardware, seeds: Range<u64>) {
    for seed in seeds {
        let mut program = Program::new(seed);
        let mut cases: Vec<_> = (0..14).map(|_| Case::random(&mut program.random)).collect();
        cases[2..].iter_mut().for_each(Case::even_out);
        check_offloaded(Gemmini { hardware: &hardware, loops: Loops::Cisc }, program, &cases);
    }
}

#[test]
fn random_contractions_in_loops() {
    on_both_isas(Hardware::chipyard_default(), |hardware| check_random_loops(hardware, 300..301));
    for dim in [4, 16, 32] {
        on_both_isas(cramped(dim), |hardware| check_random_loops(hardware, 300 + dim as u64..301 + dim as u64));
    }
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_random_contractions_in_loops() {
    for hardware in [4, 8, 16, 32].map(cramped).into_iter().chain([Hardware::chipyard_default()]) {
        on_both_isas(hardware, |hardware| check_random_loops(hardware, 3000..3004));
    }
}

#[test]
fn random_contractions() {
    check_random(&Hardware::chipyard_default(), 0..4);
}

#[test]
fn random_contractions_that_outgrow_the_local_memories() {
    check_random(&cramped(16), 100..104);
}

#[test]
fn random_contractions_on_other_arrays() {
    for dim in [4, 8, 32] {
        check_random(&cramped(dim), 200..201);
    }
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_random_contractions() {
    check_random(&Hardware::chipyard_default(), 1000..1040);
    for dim in [4, 8, 16, 32] {
        check_random(&cramped(dim), 2000..2020);
    }
}

#[test]
fn operands_larger_than_the_default_scratchpad() {
    let deep = Case::product(150, 2100, 170);
    let wide = Case { known_weights: true, ..Case::convolution([70, 70], 80, 40, Window::dense([3, 3])) };
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &[deep, wide]);
}

#[test]
fn a_window_larger_than_the_scratchpad() {
    let dilated = Window { dilation: [14, 14], pad_before: [14, 14], pad_after: [14, 14], ..Window::dense([3, 3]) };
    let cases = [dilated, Window::dense([19, 19])].map(|window| Case::convolution([20, 20], 17, 5, window));
    check_offloaded(on(&cramped(16)), Program::new(0), &cases);
}

#[test]
fn a_pool_with_padding_over_many_tiles() {
    let pool = Window { stride: [2, 2], pad_before: [1, 1], pad_after: [1, 1], ..Window::dense([3, 3]) };
    let stages = vec![
        Stage::Scale(vec![0.002]),
        Stage::Clamp { min: Some(Int(0)), max: None },
        Stage::MaxPool { window: pool, pad_value: Int(-128) },
    ];
    // An odd width makes the last window touch the padding on the right.
    // Without the ReLU, the hardware's own padding would be wrong.
    let signed = vec![stages[0].clone(), stages[2].clone()];
    let cases = [([48, 50], &stages), ([47, 49], &stages), ([4, 600], &stages), ([47, 49], &signed), ([5, 6], &signed)];
    let cases = cases.map(|(image, stages)| Case {
        stages: stages.clone(),
        result: DType::I8,
        ..Case::convolution(image, 3, 20, Window::dense([3, 3]))
    });
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &cases);
}

/// Their biases share a slot with their padding, whose block stride is shorter than the array.
#[test]
fn biased_convolutions_of_few_pixels() {
    let strided = Window { stride: [2, 2], ..Window::dense([1, 1]) };
    let padded = Window { pad_before: [1, 1], ..Window::dense([2, 2]) };
    let in_planes = Window { stride: [2, 1], ..Window::dense([3, 1]) };
    let cases =
        [([4, 4], strided), ([5, 2], in_planes), ([2, 2], padded), ([3, 1], padded)].map(|(image, window)| Case {
            bias: true,
            known_weights: true,
            stages: vec![Stage::Scale(vec![0.002])],
            result: DType::I8,
            ..Case::convolution(image, 64, 128, window)
        });
    for dim in [8, 16, 32] {
        check_offloaded(on(&Hardware { dim, ..Hardware::chipyard_default() }), Program::new(0), &cases);
    }
}

#[test]
fn a_pooling_store_ends_before_the_hardware_calls_it_a_stall() {
    let stages = vec![Stage::Scale(vec![0.002]), Stage::MaxPool { window: Window::dense([3, 3]), pad_value: Int(0) }];
    let case = Case { stages, result: DType::I8, ..Case::convolution([121, 121], 4, 4, Window::dense([2, 2])) };
    let accumulator = Memory { banks: 2, bank_rows: 2048 };
    let hardware = Hardware { dim: 4, accumulator, ..Hardware::chipyard_default() };
    for loops in [Loops::Risc, Loops::Cisc] {
        check_offloaded(Gemmini { hardware: &hardware, loops }, Program::new(0), std::slice::from_ref(&case));
    }
}

#[test]
fn each_pool_of_many_is_computed_once() {
    let window = Window { pad_before: [1, 0], pad_after: [1, 1], ..Window::dense([3, 2]) };
    let step = [Stage::MaxPool { window, pad_value: Int(-7) }, Stage::Offset(-3)];
    let case = Case { stages: vec![step; 16].concat(), ..Case::convolution([4, 20], 3, 2, Window::dense([1, 1])) };
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &[case]);
}

#[test]
fn missing_features_leave_work_to_the_cpu() {
    let stages = vec![Stage::Scale(vec![0.002]), Stage::MaxPool { window: Window::dense([2, 2]), pad_value: Int(0) }];
    let sums = Case::convolution([6, 6], 3, 5, Window::dense([3, 3]));
    let scaled = Case { stages: stages[..1].into(), result: DType::I8, ..sums.clone() };
    let pooled = Case { stages, ..scaled.clone() };
    let lean = Features { full_width_reads: false, ..Features::DEFAULT };
    for (features, reasons) in [
        (Features { pooling: false, ..Features::DEFAULT }, [None; 3]),
        (Features { scaled_reads: false, load_scaling: false, ..Features::DEFAULT }, [None; 3]),
        (lean, [Some("int32 sums"), None, None]),
        (Features { pooling: false, ..lean }, [Some("int32 sums"), None, Some("no pooling")]),
    ] {
        let mut program = Program::new(0);
        [&sums, &scaled, &pooled].iter().for_each(|case| case.add_to(&mut program));
        for (placement, expected) in program.check(&on(&Hardware { features, ..cramped(16) })).iter().zip(reasons) {
            match (placement, expected) {
                (Placement::Accelerator, None) => {}
                (Placement::Host { reason }, Some(expected)) if reason.contains(expected) => {}
                _ => panic!("{placement:?} with {features:?}"),
            }
        }
    }
}

#[test]
fn float_contractions_run_on_the_cpu() {
    let mut program = Program::new(0);
    for dtype in [DType::F32, DType::F16, DType::Bf16, DType::F64] {
        for _ in 0..3 {
            Case::random(&mut program.random).in_floats(dtype).add_to(&mut program);
        }
    }
    for placement in program.check(&on(&Hardware::chipyard_default())) {
        assert!(matches!(placement, Placement::Host { reason } if reason.contains("8-bit integers")));
    }
}

#[test]
fn every_scalar_operation_on_the_cpu() {
    nests::operations().iter().for_each(|program| _ = program.check(&on(&Hardware::chipyard_default())));
}

#[test]
fn random_nests_on_the_cpu() {
    check_random_nests(0..3);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_random_nests_on_the_cpu() {
    check_random_nests(100..160);
}

fn check_random_nests(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut program = if seed % 4 == 0 { Program::new(seed).through_both_printers() } else { Program::new(seed) };
        (0..40).for_each(|_| merlin_testbed::cases::random_nests::add_nest(&mut program));
        program.check(&on(&Hardware::chipyard_default()));
    }
}

#[test]
fn loop_nests_on_the_cpu() {
    nests::loops().iter().for_each(|program| _ = program.check(&on(&Hardware::chipyard_default())));
}
