//! Adds, rescales and strided copies of bytes.

use crate::cramped;
use crate::subject::on;
use merlin_buffer::DType::{self, F32, I8, I32, I64};
use merlin_buffer::Scalar::{Float, Int};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId, Unary};
use merlin_buffer::{Op, Tensor, TensorType};
use merlin_codegen::Placement;
use merlin_gemmini_hardware::Hardware;
use merlin_testbed::cases::{Check, Program};

/// A scale and a zero point.
type Quantisation = (f64, i64);

const X: Quantisation = (0.0539225, -123);
const Y: Quantisation = (0.0612194, 17);
const Z: Quantisation = (0.0828980, -21);

fn real(body: &mut Body, byte: NodeId, (scale, zero): Quantisation) -> NodeId {
    let value = body.cast(F32, byte);
    let centred = body.with(Binary::Sub, value, Int(zero));
    body.with(Binary::Mul, centred, Float(scale))
}

fn byte(body: &mut Body, real: NodeId, (scale, zero): Quantisation) -> NodeId {
    let scaled = body.with(Binary::Div, real, Float(scale));
    let rounded = body.unary(Unary::RoundEven, scaled);
    let shifted = body.with(Binary::Add, rounded, Int(zero));
    body.cast(I8, shifted)
}

fn map(program: &mut Program, shape: &[usize], element: impl FnOnce(&mut Program, &mut Body) -> NodeId) {
    let mut body = Body::default();
    let value = element(program, &mut body);
    let dtype = body.dtype(value);
    program.result(Op::Generic(Generic::map(body.yielding(value))), shape, dtype, format!("a map of {shape:?}"));
}

/// Reads a new input. Each of its axes is its extent, the loop that it follows, and an offset.
fn read(program: &mut Program, body: &mut Body, dtype: DType, axes: &[(usize, usize, i64)]) -> NodeId {
    let tensor = program.random_tensor(&Vec::from_iter(axes.iter().map(|axis| axis.0)), dtype, false);
    let at = axes.iter().map(|&(_, axis, offset)| Affine { offset, ..Affine::of_loop(axis) }).collect();
    body.push(dtype, Expr::Read { tensor, at, outside: Some(Int(-7).cast(dtype)) })
}

fn sum(body: &mut Body, pair: [NodeId; 2], [x, y, z]: [Quantisation; 3]) -> NodeId {
    let (a, b) = (real(body, pair[0], x), real(body, pair[1], y));
    let sum = body.binary(Binary::Add, a, b);
    byte(body, sum, z)
}

fn offloaded(program: &Program, hardware: &Hardware) -> Vec<bool> {
    program.check(&on(hardware)).into_iter().map(|placement| placement == Placement::Accelerator).collect()
}

#[track_caller]
fn check_on_any_array(program: &Program) {
    for hardware in [Hardware::chipyard_default(), cramped(4), cramped(8), cramped(32)] {
        let offloaded = offloaded(program, &hardware);
        assert!(!offloaded.contains(&false), "{offloaded:?} with a side of {}", hardware.dim);
    }
}

#[test]
fn adds_are_exact_on_all_pairs() {
    let mut program = Program::new(0);
    let symmetric = [X, Y, Z].map(|it| (it.0, 0));
    // The last has a pair that no plane gives.
    let odd = [(0.0731, 9), (0.0412377, -60), (0.0590013, 4)];
    for (quantisations, floor) in [([X, Y, Z], -128), (symmetric, 0), ([X, Y, Z], -21), ([X; 3], -128), (odd, -128)] {
        map(&mut program, &[1 << 16], |program, body| {
            let pair = [0, 8].map(|shift| {
                let values = Tensor::from_fn(TensorType::new([1 << 16], I8), |case| Int((case >> shift) as i64));
                body.read(I8, program.tensor(values, false), Affine::identity(1))
            });
            let sum = sum(body, pair, quantisations);
            body.with(Binary::Max, sum, Int(floor))
        });
    }
    assert_eq!(offloaded(&program, &Hardware::chipyard_default()), [true; 5]);
}

#[test]
fn adds_take_any_length_and_slices_and_broadcasts() {
    let mut program = Program::new(0);
    for length in [1024, 2049, 7000] {
        map(&mut program, &[length], |program, body| {
            let pair = [(); 2].map(|()| read(program, body, I8, &[(length, 0, 0)]));
            sum(body, pair, [X, Y, Z])
        });
    }
    map(&mut program, &[37, 83], |program, body| {
        let pair = [&[(40, 0, 2), (100, 1, 9)][..], &[(83, 1, 0)]].map(|axes| read(program, body, I8, axes));
        sum(body, pair, [X, Y, Z])
    });
    check_on_any_array(&program);
}

#[test]
fn a_constant_is_added_for_each_column_row_or_position() {
    let (mut program, shape) = (Program::new(0), [35, 70]);
    for axes in [&[1][..], &[0], &[0, 1]] {
        map(&mut program, &shape, |program, body| {
            let constants = program.random_tensor(&Vec::from_iter(axes.iter().map(|&axis| shape[axis])), I8, true);
            let constant = body.read(I8, constants, axes.iter().copied().map(Affine::of_loop).collect());
            let operand = read(program, body, I8, &[(35, 0, 0), (70, 1, 0)]);
            sum(body, [operand, constant], [X, Y, Z])
        });
    }
    check_on_any_array(&program);
}

#[test]
fn concatenations_and_pads_are_copied_in_parts() {
    let mut program = Program::new(0);
    for (dtype, rescales) in [(I8, false), (I8, true), (F32, false)] {
        map(&mut program, &[90, 57], |program, body| {
            let left = read(program, body, dtype, &[(90, 0, 0), (20, 1, 0)]);
            let mut right = read(program, body, dtype, &[(90, 0, 0), (37, 1, -20)]);
            if rescales {
                let value = real(body, right, X);
                right = byte(body, value, Z);
            }
            let (column, edge) = (body.push(I64, Expr::Index(1)), body.constant(I64, Int(20)));
            let is_right = body.compare(Comparison::Ge, column, edge);
            body.select(is_right, right, left)
        });
    }
    for dtype in [I8, I32] {
        map(&mut program, &[23, 24, 19], |program, body| {
            read(program, body, dtype, &[(20, 0, -1), (21, 1, -2), (19, 2, 0)])
        });
    }
    check_on_any_array(&program);
}

#[test]
fn transposes_and_repeats_are_copies_with_strides() {
    let mut program = Program::new(0);
    map(&mut program, &[3, 41, 70], |program, body| read(program, body, I8, &[(41, 1, 0), (3, 0, 0), (70, 2, 0)]));
    map(&mut program, &[2, 41, 70], |program, body| read(program, body, I8, &[(2, 0, 0), (70, 2, 0), (41, 1, 0)]));
    map(&mut program, &[77, 19], |program, body| {
        let value = read(program, body, I8, &[(19, 1, 0), (77, 0, 0)]);
        let value = real(body, value, X);
        byte(body, value, Z)
    });
    map(&mut program, &[14, 15, 40], |program, body| upsampled(program, body, [7, 5], [14, 15]));
    check_on_any_array(&program);
}

fn upsampled(program: &mut Program, body: &mut Body, from: [usize; 2], to: [usize; 2]) -> NodeId {
    let [y, x] = [0, 1].map(|axis| {
        let nearest = Tensor::from_fn(TensorType::new([to[axis]], I32), |at| Int((at * from[axis] / to[axis]) as i64));
        body.read(I32, program.tensor(nearest, true), vec![Affine::of_loop(axis)])
    });
    let at = vec![y, x, body.push(I64, Expr::Index(2))];
    body.push(I8, Expr::Lookup { tensor: program.random_tensor(&[from[0], from[1], 40], I8, false), at })
}

#[test]
fn other_maps_stay_on_the_cpu() {
    let (mut program, mut hardware) = (Program::new(0), Hardware::chipyard_default());
    for (length, op) in [(2000, Binary::Add), (15, Binary::Add), (2000, Binary::Mul)] {
        map(&mut program, &[length], |program, body| {
            let [a, b] =
                [X, Y].map(|it| (read(program, body, I8, &[(length, 0, 0)]), it)).map(|it| real(body, it.0, it.1));
            let value = body.binary(op, a, b);
            byte(body, value, Z)
        });
    }
    map(&mut program, &[14, 15, 40], |program, body| upsampled(program, body, [7, 6], [14, 15]));
    map(&mut program, &[900], |program, body| {
        let backwards = Affine { terms: vec![(0, -1)], offset: 899 };
        body.read(I8, program.random_tensor(&[900], I8, false), vec![backwards])
    });
    assert_eq!(offloaded(&program, &hardware), [true, false, false, false, false]);
    hardware.features.scaled_reads = false;
    assert_eq!(offloaded(&program, &hardware), [false; 5]);
}
