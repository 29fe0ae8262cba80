//! Results with a zero point or a scale for each channel, and products of two activations.

use crate::subject::{Gemmini, on};
use crate::{check_offloaded, cramped};
use merlin_buffer::Scalar::Int;
use merlin_buffer::op::{Stage, Window, ZeroPoints};
use merlin_buffer::{DType, Multiplier, Rescale};
use merlin_gemmini_compiler::Loops;
use merlin_gemmini_hardware::Hardware;
use merlin_testbed::cases::{Case, Form, Program, Subject};

/// An inverse this near an even number leaves a dither no room, so it takes a bracket.
const NO_DITHER: f32 = 1.0 / 700.001;
/// With a zero point of 19 its thresholds stray both ways, so the CPU finishes that channel.
const NO_BRACKET: f32 = 0.0025;

fn padded(size: usize, stride: usize) -> Window {
    Window { stride: [stride; 2], pad_before: [size / 2; 2], pad_after: [size / 2; 2], ..Window::dense([size; 2]) }
}

fn grouped(image: [usize; 2], window: Window, groups: usize, width: usize) -> Case {
    Case { form: Form::Convolution { image, window, groups }, ..Case::product(1, width, width) }
}

pub fn shapes() -> [Case; 7] {
    [
        Case::product(150, 24, 70),
        Case::convolution([19, 21], 3, 24, padded(3, 1)),
        Case { batch: 2, ..Case::convolution([14, 13], 20, 40, padded(3, 2)) },
        Case::convolution([7, 7], 33, 100, padded(3, 1)),
        grouped([15, 18], padded(3, 1), 72, 1),
        grouped([23, 9], padded(5, 2), 22, 2),
        grouped([9, 12], padded(3, 1), 3, 20),
    ]
}

/// `scale` takes the number of the filter.
fn requantised(case: &Case, scale: impl Fn(usize) -> f32, offset: i32, later: &[Stage]) -> Case {
    let filters = case.filters * if let Form::Convolution { groups, .. } = case.form { groups } else { 1 };
    let stages = [&[Stage::Scale((0..filters).map(scale).collect()), Stage::Offset(offset)], later].concat();
    let zero_points = ZeroPoints { lhs: -offset / 2, rhs: Vec::new() };
    Case { stages, zero_points, result: DType::I8, known_weights: true, bias: offset != 0, ..case.clone() }
}

fn varied(filter: usize) -> f32 {
    match filter {
        5 => NO_BRACKET,
        6 => 1e-9,
        7 => 0.2,
        _ => 0.0007 + 0.000_013_7 * filter as f32,
    }
}

pub fn every_method(case: &Case, later: &[Stage]) -> [Case; 5] {
    [
        requantised(case, |_| 0.00213, -128, later),
        requantised(case, |_| NO_DITHER, -77, later),
        requantised(case, varied, 0, later),
        requantised(case, varied, 19, later),
        // Large scales take a dither each, but for one.
        requantised(case, |filter| if filter == 3 { 0.2501 } else { 20.0 * varied(filter).min(0.01) }, -128, later),
    ]
}

#[test]
fn the_stores_finish_every_kind_of_layer() {
    let (hardware, mut program) = (Hardware::chipyard_default(), Program::new(0));
    let cases: Vec<_> = shapes().iter().flat_map(|case| every_method(case, &[])).collect();
    cases.iter().for_each(|case| case.add_to(&mut program));
    for (layer, case) in on(&hardware).compile(&program.verified()).unwrap().layers.iter().zip(&cases) {
        assert!(!layer.note.as_ref().is_some_and(|note| note.contains("CPU")), "{:?} {case:?}", layer.note);
    }
    check_offloaded(on(&hardware), Program::new(0), &cases);
}

#[test]
fn scales_in_fixed_point_take_the_same_methods() {
    let pool = [Stage::MaxPool { window: padded(3, 2), pad_value: Int(-128) }];
    for (rounds_twice, shape, later) in [(true, 1, &pool[..]), (true, 4, &[]), (false, 0, &[])] {
        let mut cases = every_method(&shapes()[shape], later);
        for case in &mut cases {
            let Stage::Scale(scales) = &case.stages[0] else { unreachable!("each starts with one") };
            let multipliers = scales.iter().map(|&scale| Multiplier::nearest(scale.into()).unwrap()).collect();
            case.stages[0] = Stage::Rescale(Rescale { multipliers, rounds_twice });
        }
        let program = if rounds_twice { Program::new(3) } else { Program::new(3).through_both_printers() };
        check_offloaded(on(&Hardware::chipyard_default()), program, &cases);
    }
}

#[test]
fn on_other_arrays_and_without_loops() {
    for (dim, loops, shape) in [(4, Loops::Auto, 2), (8, Loops::Risc, 4), (32, Loops::Cisc, 0), (32, Loops::Auto, 4)] {
        let program = if dim == 8 { Program::new(1).through_both_printers() } else { Program::new(1) };
        check_offloaded(Gemmini { hardware: &cramped(dim), loops }, program, &every_method(&shapes()[shape], &[]));
    }
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_every_kind_on_other_arrays() {
    for dim in [4, 8, 16, 32] {
        shapes().iter().for_each(|case| check_offloaded(on(&cramped(dim)), Program::new(2), &every_method(case, &[])));
    }
}

#[test]
fn with_a_relu_or_a_pool() {
    let (relu, pool) =
        (Stage::Clamp { min: Some(Int(0)), max: None }, Stage::MaxPool { window: padded(3, 2), pad_value: Int(-128) });
    let cases = [every_method(&shapes()[1], &[relu]), every_method(&shapes()[1], &[pool])].concat();
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &cases);
}

#[test]
fn a_layer_of_several_bands() {
    let case = requantised(&Case::product(3001, 8, 70), varied, -128, &[]);
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &[case]);
}

#[test]
fn two_activations_with_zero_points() {
    let cases = [[-128, 7], [5, -128], [0, 127], [-3, 0]].map(|[lhs, rhs]| Case {
        form: Form::Product { rows: 40, batched_weights: true },
        batch: 3,
        zero_points: ZeroPoints { lhs, rhs: vec![rhs] },
        known_weights: false,
        bias: false,
        ..requantised(&Case::product(1, 37, 50), |_| 0.00071, 11, &[])
    });
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &cases);
}
