//! Copies, widening and bias adds, which need no pass through the array, and loads at the limits of the hardware.

use crate::subject::{Gemmini, on};
use crate::{check_offloaded, cramped};
use merlin_buffer::DType::{I8, I32};
use merlin_buffer::Op;
use merlin_buffer::generic::{Affine, Binary, Body, Generic};
use merlin_buffer::op::Window;
use merlin_codegen::Placement;
use merlin_gemmini_compiler::Loops;
use merlin_gemmini_hardware::{Hardware, Memory};
use merlin_testbed::cases::{Case, Check, Program};

#[test]
fn loads_and_stores_move_widen_and_add_a_bias() {
    assert_eq!(transfers().check(&on(&cramped(16))), vec![Placement::Accelerator; 12]);
}

#[test]
fn without_full_width_reads_they_only_move() {
    let mut hardware = cramped(16);
    hardware.features.full_width_reads = false;
    let offloaded = transfers().check(&on(&hardware)).into_iter().map(|placement| placement == Placement::Accelerator);
    assert_eq!(offloaded.collect::<Vec<_>>(), [true, true, false, false].repeat(3));
}

#[test]
fn copies_stay_within_the_smallest_scratchpads() {
    let of_tiles = |banks| Hardware { scratchpad: Memory { banks, bank_rows: 16 }, ..cramped(16) };
    assert_eq!(transfers().check(&on(&of_tiles(1))), vec![Placement::Accelerator; 12]);
    // An image of one channel is copied into padded rows.
    let window = Window { pad_before: [1, 1], pad_after: [1, 1], ..Window::dense([3, 3]) };
    check_offloaded(on(&of_tiles(4)), Program::new(0), &[Case::convolution([20, 20], 1, 4, window)]);
}

#[test]
fn the_blocks_of_a_load_are_no_further_apart_than_its_field_can_say() {
    let mut hardware = Hardware { scratchpad: Memory { banks: 4, bank_rows: 1 << 18 }, ..cramped(4) };
    // The field's neighbour is the scale, so this Gemmini notices an overflow.
    hardware.features.load_scaling = false;
    let case = Case::convolution([261, 261], 8, 4, Window { dilation: [130, 130], ..Window::dense([3, 3]) });
    check_offloaded(Gemmini { hardware: &hardware, loops: Loops::Risc }, Program::new(0), &[case]);
}

#[test]
fn loads_take_the_greatest_stride() {
    let case = Case::convolution([5, 5], 3, 4, Window { stride: [1 << 28; 2], ..Window::dense([3, 3]) });
    check_offloaded(on(&Hardware::chipyard_default()), Program::new(0), &[case]);
}

fn transfers() -> Program {
    let mut program = Program::new(0);
    for shape in [[1, 1], [15, 15], [70, 133]] {
        let [bytes, words] = [I8, I32].map(|dtype| program.random_tensor(&shape, dtype, false));
        let bias = program.random_tensor(&shape[1..], I32, false);
        program.result(Op::View { src: bytes.clone() }, &shape, I8, "a copy of bytes".into());
        program.result(Op::View { src: words.clone() }, &shape, I32, "a copy of words".into());

        let mut body = Body::default();
        let byte = body.read(I8, bytes, Affine::identity(2));
        let word = body.cast(I32, byte);
        program.result(Op::Generic(Generic::map(body.yielding(word))), &shape, I32, "widening".into());

        let mut body = Body::default();
        let (word, bias) = (body.read(I32, words, Affine::identity(2)), body.read(I32, bias, vec![Affine::of_loop(1)]));
        let sum = body.binary(Binary::Add, word, bias);
        program.result(Op::Generic(Generic::map(body.yielding(sum))), &shape, I32, "a bias".into());
    }
    program
}
