//! Matrix products and convolutions.

use crate::Machine;
use fastrand::Rng;
use merlin_buffer::DType::{self, *};
use merlin_buffer::Scalar::{self, Float, Int};
use merlin_buffer::op::{Contract, Convolve, Stage, Window, ZeroPoints};
use merlin_buffer::passes::Pass;
use merlin_buffer::{Op, Tensor, TensorType};
use merlin_codegen::Placement;
use merlin_testbed::cases::{Case, Check, Form, Program};
use std::ops::Range;

#[track_caller]
fn check(subject: Machine, mut program: Program, cases: &[Case]) {
    cases.iter().for_each(|case| case.add_to(&mut program));
    let placements = program.check(&subject);
    assert!(placements.iter().all(|placement| *placement == Placement::Accelerator), "{placements:?}");
}

/// A program whose float sums are fused multiply-adds, as the plugin has them.
pub fn fused(seed: u64) -> Program {
    Program::new(seed).lowered_by(&[Pass::FuseMultiplyAdd])
}

pub fn padded(size: usize, stride: usize) -> Window {
    Window { stride: [stride; 2], pad_before: [size / 2; 2], pad_after: [size / 2; 2], ..Window::dense([size; 2]) }
}

pub fn depthwise(image: [usize; 2], groups: usize, multiplier: usize, window: Window) -> Case {
    Case { form: Form::Convolution { image, window, groups }, ..Case::product(1, 1, multiplier) }
}

/// As a quantised model has it.
pub fn quantised(case: Case) -> Case {
    let stages = vec![Stage::Scale(vec![0.0007]), Stage::Offset(-9)];
    Case { known_weights: true, bias: true, stages, result: I8, ..case }
}

pub fn random_case(random: &mut Rng) -> Case {
    let mut case = Case::random(random);
    let mut filters = case.filters;
    if let Form::Convolution { groups, .. } = &mut case.form {
        filters *= *groups;
        if random.u8(..4) == 0 {
            let multiplier = if filters.is_multiple_of(2) && random.bool() { 2 } else { 1 };
            (*groups, case.channels, case.filters) = (filters / multiplier, 1, multiplier);
        }
    }
    match random.u8(..12) {
        0..3 => return case.in_floats(F32),
        3 => return case.in_floats(if random.bool() { F16 } else { Bf16 }),
        4 => case.operands = [(); 2].map(|()| [I8, I16, U16, I32][random.usize(..4)]),
        5 | 6 => case.result = [U8, I16, U16, I32][random.usize(..4)],
        7 => case.stages.extend([Stage::Offset(random.i32(-99..99)), Stage::Scale(vec![-0.5; filters])]),
        _ => {}
    }
    case
}

fn check_random(subject: Machine, seeds: Range<u64>) {
    for seed in seeds {
        let mut program = if seed % 3 == 0 { Program::new(seed) } else { fused(seed) };
        if seed % 4 == 0 {
            program = program.through_both_printers();
        }
        let cases: Vec<_> = (0..10).map(|_| random_case(&mut program.random)).collect();
        check(subject, program, &cases);
    }
}

#[test]
fn random_contractions() {
    check_random(Machine::at(256), 0..2);
    check_random(Machine { tuned: 128, actual: 512 }, 2..3);
    check_random(Machine::at(1024), 5..6);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_random_contractions() {
    for (number, (tuned, actual)) in (1..).zip([(128, 128), (256, 256), (256, 1024), (512, 512), (1024, 1024)]) {
        check_random(Machine { tuned, actual }, number * 100..number * 100 + 6);
    }
}

#[test]
fn weights_in_several_blocks_and_images_with_a_grid() {
    let per_filter = ZeroPoints { lhs: 5, rhs: (0..150).collect() };
    let cases = [
        quantised(Case::product(40, 700, 150)),
        Case { zero_points: per_filter, ..quantised(Case::product(9, 700, 150)) },
        Case { batch: 2, form: Form::Product { rows: 30, batched_weights: true }, ..Case::product(1, 700, 100) },
        quantised(Case::convolution([67, 66], 3, 6, padded(3, 1))),
        quantised(depthwise([67, 66], 20, 1, padded(3, 1))),
    ];
    check(Machine::at(256), Program::new(1), &cases);
}

#[test]
fn windows_that_miss_the_image_and_images_of_one_column() {
    let wide_padding = Window { pad_before: [4, 3], pad_after: [3, 5], dilation: [1, 3], ..Window::dense([2, 2]) };
    let beside = Window { pad_before: [0, 1], stride: [1, 2], ..Window::dense([2, 1]) };
    let column = Window { pad_before: [2, 0], ..Window::dense([3, 1]) };
    let cases = [([2, 2], wide_padding), ([5, 1], beside), ([40, 1], column)];
    check(
        Machine::at(128),
        Program::new(2),
        &cases.map(|(image, window)| quantised(Case::convolution(image, 3, 5, window))),
    );
}

fn tensor(shape: &[usize], dtype: DType, values: &[Scalar]) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, dtype), |index| values[index % values.len()])
}

/// Multiplies the values by one, so that they are the sums, and takes them through the stages.
fn add_stages(program: &mut Program, values: &Tensor, epilogue: &[Stage], result: DType) {
    let lhs = program.tensor(tensor(&[1, 1], values.dtype(), &[Int(1).cast(values.dtype())]), false);
    let (rhs, description) = (program.tensor(values.clone(), false), format!("{epilogue:?} to {result}"));
    let op = Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: epilogue.into() };
    program.result(Op::Contract(op), values.shape(), result, description);
}

#[test]
fn integer_stages_saturate_as_the_reference_does() {
    let edges = (0..32).flat_map(|bits| [-1, 0, 1].map(|near| (1i64 << bits) + near)).flat_map(|x| [x, -x]);
    let edges: Vec<_> = edges.map(Int).collect();
    let values = tensor(&[1, edges.len()], I32, &edges);
    let clamp = |min, max| Stage::Clamp { min: Some(Int(min)), max: Some(Int(max)) };
    let rescale = |rounds_twice| {
        let each = |channel: usize| merlin_buffer::Multiplier::nearest(3e4 * 0.5f64.powi(channel as i32 % 47)).unwrap();
        Stage::Rescale(merlin_buffer::Rescale { multipliers: (0..edges.len()).map(each).collect(), rounds_twice })
    };
    let mut program = Program::new(0);
    for stages in [
        &[Stage::Scale(vec![0.5]), Stage::Offset(100), clamp(-3, 110)][..],
        &[Stage::Scale(vec![4.0]), Stage::Offset(-40000)],
        &[Stage::Shift(1), clamp(300, 400), Stage::Offset(-290)],
        &[Stage::Offset(i32::MAX), Stage::Offset(-i32::MAX)],
        &[clamp(500, -500)],
        &[rescale(true), Stage::Offset(7)],
        &[rescale(false), Stage::Offset(-32700)],
        &[Stage::Shift(31)],
        &[Stage::Shift(32), Stage::Offset(1)],
    ] {
        [I8, U8, U16, I32].into_iter().for_each(|result| add_stages(&mut program, &values, stages, result));
    }
    check(Machine::at(256), program, &[]);
}

#[test]
fn every_half_widens_and_their_midpoints_round() {
    let mut program = Program::new(0);
    for dtype in [F16, Bf16] {
        let bits: Vec<_> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
        let all = Tensor::from_bytes(TensorType::new([1, 1 << 16], dtype), bits).unwrap();
        add_stages(&mut program, &all, &[], F32);
        add_stages(&mut program, &all, &[Stage::Scale(vec![1.5])], dtype);
    }
    check(Machine::at(256), program, &[]);
}

#[test]
fn floats_keep_nans_and_signed_zeros_and_skip_padding() {
    let awkward = [f64::NAN, -0.0, 0.0, f64::INFINITY, -1e-30, 7.0, f64::NEG_INFINITY].map(Float);
    let relu = Stage::Clamp { min: Some(Float(0.0)), max: Some(Float(6.0)) };
    let pool = Stage::MaxPool { window: padded(3, 1), pad_value: Float(-0.0) };
    let mut program = fused(0);
    for epilogue in [vec![], vec![relu], vec![pool]] {
        // Each filter has one awkward weight, at the first tap. Padding that was multiplied would make it a NaN or +0.
        let weights =
            Tensor::from_fn(TensorType::new([3, 3, 1, 7], F32), |at| *awkward.get(at).unwrap_or(&Float(-1e-30)));
        let input = tensor(&[1, 4, 9, 1], F32, &[Float(1e-30), Float(1e-30), Float(0.0), Float(-1e-30), Float(0.0)]);
        let (input, weights) = (program.tensor(input, false), program.tensor(weights, true));
        let (description, zero_points) = (format!("{epilogue:?}"), ZeroPoints::default());
        let op = Convolve { input, weights, window: padded(3, 1), groups: 1, zero_points, epilogue };
        program.result(Op::Convolve(op), &[1, 4, 9, 7], F32, description);
    }
    check(Machine::at(256), program, &[]);
}

#[test]
fn what_has_no_vector_kernel_says_why() {
    let mut program = Program::new(0);
    Case::product(2, 3, 4).in_floats(F64).add_to(&mut program);
    Case { stages: vec![Stage::Scale(vec![f32::INFINITY])], ..Case::product(2, 3, 4) }.add_to(&mut program);
    let reasons = ["`t0` is f64, for which there is no vector contraction", "one of its scales is not finite"];
    assert_eq!(program.check(&Machine::at(256)), reasons.map(|reason| Placement::Host { reason: reason.into() }));
}

#[test]
fn a_large_product_nears_the_limit_of_its_multiply_adds() {
    for known_weights in [true, false] {
        let square = Case { known_weights, ..Case::product(256, 256, 256) };
        // The X60 multiplies floats by new scalars at half its peak.
        for (case, macs_per_cycle) in [(square.clone(), 8), (square.in_floats(F32), 4)] {
            let (mut program, limit) = (fused(0), 256 * 256 * 256 / macs_per_cycle);
            case.add_to(&mut program);
            let cycles = program.cycles(&Machine::at(256))[0];
            assert!((limit..limit * 100 / 80).contains(&cycles), "{cycles} cycles for {case:?}");
        }
    }
}
