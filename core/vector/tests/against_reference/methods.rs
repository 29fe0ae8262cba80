//! The methods that only some layers or cores get: matrix units, Winograd's, dot products, reading in place, and Zvfh.

use crate::contractions::{depthwise, fused, padded, quantised, random_case};
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Affine, Body, Generic};
use merlin_buffer::op::{Contract, Convolve, Window, ZeroPoints};
use merlin_buffer::{Op, Scalar, Tensor, TensorType, Verified};
use merlin_codegen::{Kernel, KernelBuilder, LayerError};
use merlin_testbed::cases::{Case, Check, Form, Program, Subject, nests};
use merlin_testbed::{Board, VectorCore};
use merlin_vector::{Core, MatrixUnit, Vectors};
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
struct Tuned(Vectors);

const X60: Tuned = Tuned(Vectors::new(256));
const SATURN: Tuned = Tuned(Vectors { core: Core::Saturn, ..X60.0 });
const IME: Tuned = Tuned(Vectors { matrix: Some(MatrixUnit::Ime), ..X60.0 });
const ZVFH: Tuned = Tuned(Vectors { zvfh: true, ..X60.0 });

fn opu(vlen: usize) -> Tuned {
    Tuned(Vectors { vlen, matrix: Some(MatrixUnit::Opu), ..SATURN.0 })
}

impl Subject for Tuned {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        KernelBuilder::new(program, Vec::new()).offloading_to(&self.0).with_cpu_feature(&self.0).compile("kernel")
    }

    fn board(&self) -> impl Board {
        let matrix = self.0.matrix.map(|unit| match unit {
            MatrixUnit::Ime => merlin_sim::MatrixUnit::Ime,
            MatrixUnit::Opu => merlin_sim::MatrixUnit::Opu,
        });
        VectorCore { is_saturn: self.0.core == Core::Saturn, matrix, ..VectorCore::with_vlen(self.0.vlen) }
    }
}

/// Checks the program, and returns how many of its layers have `mark` in their code.
fn marked(subject: Tuned, program: &Program, mark: &str) -> usize {
    program.check(&subject);
    let source = subject.compile(&program.verified()).unwrap().to_c();
    source.split("\n/* ").filter(|function| function.contains(mark)).count()
}

fn of(seed: u64, cases: &[Case]) -> Program {
    let mut program = Program::new(seed);
    cases.iter().for_each(|case| case.add_to(&mut program));
    program
}

/// Unsigned operands, with zero points that differ between filters.
fn uneven(case: Case) -> Case {
    let zero_points = ZeroPoints { lhs: 3, rhs: (0..case.filters as i32).map(|filter| filter * 37 % 256).collect() };
    Case { operands: [U8; 2], zero_points, ..case }
}

fn check_random_bytes(subject: Tuned, seeds: Range<u64>) {
    let (count, mut on_unit) = (12 * seeds.clone().count(), 0);
    for seed in seeds {
        let mut program = if seed % 2 == 0 { Program::new(seed) } else { Program::new(seed).through_both_printers() };
        for number in 0..12 {
            let mut case = Case::random(&mut program.random);
            if let Form::Convolution { groups: 1, .. } | Form::Product { .. } = case.form
                && number % 4 > 0
            {
                case.channels += 8;
            }
            case.add_to(&mut program);
        }
        on_unit += marked(subject, &program, ".insn");
    }
    assert!(4 * on_unit >= count, "the matrix unit took {on_unit} of {count}");
}

#[test]
fn random_contractions_on_matrix_units() {
    check_random_bytes(IME, 0..2);
    check_random_bytes(opu(128), 2..4);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_matrix_units_and_saturn() {
    for (number, subject) in (1..).zip([IME, IME, IME, opu(128), opu(256), opu(512), opu(1024)]) {
        check_random_bytes(subject, 100 * number..100 * number + 5);
    }
    for seed in 0..4 {
        let mut program = fused(seed);
        (0..10).for_each(|_| random_case(&mut program.random.fork()).add_to(&mut program));
        program.check(&Tuned(Vectors { zvfh: true, ..SATURN.0 }));
    }
}

#[test]
fn matrix_units_take_chunks_holes_strides_groups_and_every_zero_point() {
    let batched = |rows, case| Case { batch: 2, form: Form::Product { rows, batched_weights: true }, ..case };
    let grouped = Form::Convolution { image: [9, 10], window: Window { dilation: [2, 2], ..padded(3, 1) }, groups: 2 };
    let cases = [
        quantised(Case::convolution([7, 7], 200, 170, padded(3, 1))),
        quantised(Case::convolution([29, 31], 3, 20, padded(7, 2))),
        uneven(quantised(Case::convolution([13, 15], 100, 33, padded(3, 2)))),
        uneven(Case::convolution([10, 9], 21, 40, padded(3, 1))),
        uneven(batched(50, Case::product(1, 1500, 35))),
        Case { zero_points: ZeroPoints { lhs: -7, rhs: vec![] }, ..quantised(batched(17, Case::product(1, 45, 70))) },
        Case { form: grouped, ..Case::product(1, 24, 20) },
    ];
    for subject in [IME, opu(128)] {
        assert_eq!(marked(subject, &of(1, &cases), ".insn"), cases.len(), "{subject:?}");
    }
}

#[test]
fn winograd_is_exact_on_odd_images_and_at_the_limits_of_bytes() {
    let cases = [
        quantised(Case::convolution([15, 13], 40, 50, padded(3, 1))),
        uneven(quantised(Case { batch: 2, ..Case::convolution([12, 17], 64, 64, Window::dense([3, 3])) })),
    ];
    let mut program = of(2, &cases).through_both_printers();
    // The greatest sums that it takes.
    let full = |shape: &[usize]| Tensor::from_fn(TensorType::new(shape, U8), |_| Scalar::Int(255));
    let (input, weights) =
        (program.tensor(full(&[1, 10, 10, 917]), false), program.tensor(full(&[3, 3, 917, 64]), true));
    let op = Convolve {
        input,
        weights,
        window: padded(3, 1),
        groups: 1,
        zero_points: ZeroPoints::default(),
        epilogue: vec![],
    };
    program.result(Op::Convolve(op), &[1, 10, 10, 64], I32, "the greatest sums".into());
    assert_eq!(marked(X60, &program, "points"), 3);
}

#[test]
fn few_filters_are_summed_along_the_lanes() {
    let cases = [
        Case::product(37, 300, 1),
        uneven(quantised(Case::product(20, 500, 3))),
        uneven(Case { batch: 2, ..Case::convolution([9, 11], 40, 2, padded(3, 2)) }),
        quantised(Case::convolution([18, 18], 70, 1, padded(5, 1))),
    ];
    assert_eq!(marked(X60, &of(3, &cases).through_both_printers(), "vredsum"), cases.len());
}

#[test]
fn neighbours_share_the_pixels_of_a_depthwise_window() {
    let dilated = Window { dilation: [1, 2], ..padded(3, 1) };
    let windows = [padded(3, 1), padded(3, 2), padded(5, 1), padded(7, 2), dilated];
    let cases = windows.map(|window| quantised(depthwise([12, 23], 100, 1, window)));
    let mut program = fused(4);
    cases.into_iter().flat_map(|case| [case.clone(), case.in_floats(F32)]).for_each(|case| case.add_to(&mut program));
    assert_eq!(marked(X60, &program, "lb zero"), 10);
}

#[test]
fn a_tile_may_touch_more_lines_than_there_are_registers() {
    let window =
        Window { stride: [1, 2], dilation: [2, 1], pad_before: [1, 1], pad_after: [3, 1], ..Window::dense([5, 5]) };
    let case = Case { known_weights: true, ..depthwise([41, 7], 100, 1, window) };
    let mut program = fused(4);
    case.in_floats(F32).add_to(&mut program);
    assert_eq!(marked(Tuned(Vectors::new(1024)), &program, "lb zero, 0(%23)"), 1);
}

/// One row for each of six heads, by the keys of two heads that are repeated and transposed.
fn attention(dtype: DType) -> Program {
    let (mut program, mut body) = (Program::new(5), Body::default());
    let (lhs, keys) =
        (program.random_tensor(&[6, 1, 24], dtype, false), program.random_tensor(&[2, 70, 24], dtype, false));
    let key = body.read(dtype, keys, [0, 3, 2].map(Affine::of_loop).into());
    let src = program.intermediate(Op::Generic(Generic::map(body.yielding(key))), &[2, 3, 24, 70], dtype);
    let rhs = program.intermediate(Op::View { src }, &[6, 24, 70], dtype);
    let op = Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: vec![] };
    program.result(Op::Contract(op), &[6, 1, 70], dtype.of_sums(), "scores".into());
    program
}

#[test]
fn a_decoding_step_reads_its_keys_where_they_lie() {
    for dtype in [F32, I8] {
        assert_eq!(marked(X60, &attention(dtype), "__riscv_vse"), 1, "the keys were copied");
    }
}

#[test]
fn zvfh_gives_the_same_bits() {
    let with_halves =
        nests::operations().into_iter().filter(|it| format!("{:?}", it.verified().commands()).contains("F16"));
    assert!(with_halves.map(|program| marked(ZVFH, &program, "vfloat16")).sum::<usize>() > 10);
    let cases = [
        Case::product(1, 300, 300),
        Case::convolution([6, 7], 5, 9, padded(3, 1)),
        depthwise([6, 12], 20, 1, padded(3, 1)),
    ];
    let cases = cases.map(|case| Case { bias: true, ..case }.in_floats(F16));
    assert_eq!(marked(ZVFH, &of(6, &cases).through_both_printers(), "vfloat16"), 3);
}

#[test]
fn loop_nests_tuned_for_saturn() {
    nests::loops().iter().for_each(|program| _ = program.check(&SATURN));
}
