//! Slices and transposes that the loads read where they lie.

use crate::subject::Gemmini;
use merlin_buffer::generic::{Affine, Body, Generic};
use merlin_buffer::op::{Contract, Convolve, Window, ZeroPoints};
use merlin_buffer::{DType, Op};
use merlin_codegen::Placement;
use merlin_gemmini_compiler::Loops;
use merlin_gemmini_hardware::Hardware;
use merlin_testbed::cases::{Check, Program};

/// Each coordinate of `source` is a loop plus an offset.
fn moved(program: &mut Program, source: &str, at: &[(usize, i64)], shape: &[usize]) -> String {
    let mut body = Body::default();
    let at = at.iter().map(|&(axis, offset)| Affine { offset, ..Affine::of_loop(axis) }).collect();
    let value = body.read(DType::I8, source, at);
    program.intermediate(Op::Generic(Generic::map(body.yielding(value))), shape, DType::I8)
}

fn check(program: &Program, layers: usize) {
    for loops in [Loops::Risc, Loops::Cisc] {
        let placements = program.check(&Gemmini { hardware: &Hardware::chipyard_default(), loops });
        assert_eq!(placements.len(), layers, "{placements:?}");
        assert_eq!(placements.last(), Some(&Placement::Accelerator));
    }
}

#[test]
fn the_heads_of_an_attention_are_not_copied() {
    let (mut program, [tokens, heads, width]) = (Program::new(0), [21, 3, 20]);
    let both = program.random_tensor(&[tokens, heads * 2 * width], DType::I8, false);
    let both = program.intermediate(Op::View { src: both }, &[tokens, heads, 2 * width], DType::I8);
    let lhs = moved(&mut program, &both, &[(1, 0), (0, 0), (2, 0)], &[heads, tokens, width]);
    let rhs = moved(&mut program, &both, &[(2, 0), (0, 0), (1, width as i64)], &[heads, width, tokens]);
    let op = Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: Vec::new() };
    program.result(Op::Contract(op), &[heads, tokens, tokens], DType::I32, "scores".into());
    check(&program, 1);
}

#[test]
fn a_slice_is_copied_only_for_a_reader_that_needs_it() {
    for (is_result_too, layers) in [(false, 1), (true, 2)] {
        let mut program = Program::new(0);
        let image = program.random_tensor(&[2, 9, 12, 40], DType::I8, false);
        let input = moved(&mut program, &image, &[(0, 0), (1, 1), (2, 3), (3, 17)], &[2, 7, 8, 20]);
        if is_result_too {
            program.result(Op::View { src: input.clone() }, &[2, 7, 8, 20], DType::I8, "slice".into());
        }
        let weights = program.random_tensor(&[3, 3, 20, 18], DType::I8, true);
        let window = Window { pad_before: [1, 1], pad_after: [1, 1], ..Window::dense([3, 3]) };
        let (zero_points, epilogue) = Default::default();
        let op = Convolve { input, weights, window, groups: 1, zero_points, epilogue };
        program.result(Op::Convolve(op), &[2, 7, 8, 18], DType::I32, "conv".into());
        check(&program, layers);
    }
}
