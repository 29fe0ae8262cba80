//! The reference interpreter: what a program means. It shares no arithmetic with any backend, but for the
//! [definitions](crate::elementary) of three functions.

mod nest;
pub mod scalar;
mod scaled;
mod scan;
mod sums;
mod update;

pub use sums::finish;

pub(crate) use scan::steps as scan_steps;

use crate::op::{Contract, Scaled, Stage, Window};
use crate::{ByTensor, Command, Op, Tensor, TensorType, Verified};

/// Finds the value of a name that a command reads.
pub type Operands<'a, 't> = &'a dyn Fn(&str) -> &'t Tensor;

/// The results of a program, in order, for inputs in the order of [`Verified::inputs`].
///
/// # Panics
/// If the inputs are not of the number and types that the program declares.
pub fn run(program: &Verified, inputs: &[Tensor]) -> Vec<Tensor> {
    run_observed(program, inputs, &mut |_, _, _| {})
}

/// As [`run`], showing `observe` each command with the name and value of each of its results.
pub fn run_observed(
    program: &Verified,
    inputs: &[Tensor],
    observe: &mut dyn FnMut(&Command, &str, &Tensor),
) -> Vec<Tensor> {
    walk(program, inputs, |_| true, &mut |command, name, value| observe(command, name, value))
}

/// Runs the steps that are `wanted`, lets `visit` see or replace each value, and gives the results that it came to.
pub(crate) fn walk(
    program: &Verified,
    inputs: &[Tensor],
    wanted: impl Fn(usize) -> bool,
    visit: &mut dyn FnMut(&Command, &str, &mut Tensor),
) -> Vec<Tensor> {
    let declared = program.inputs().iter().map(|name| program.type_of(name));
    assert!(declared.eq(inputs.iter().map(Tensor::ty)), "the inputs do not have the program's types");
    let mut values: ByTensor<_> = program.by_tensor(|id| program.constant(program.name_of(id)).cloned());
    program.inputs().iter().zip(inputs).for_each(|(name, value)| values[program.id(name)] = Some(value.clone()));

    for (step, command) in program.commands().iter().enumerate() {
        if wanted(step) {
            let types: Vec<_> = program.writes(step).iter().map(|&id| program.ty(id)).collect();
            let operand = |name: &str| values[program.id(name)].as_ref().expect("it is written before it is read");
            for (&id, mut value) in program.writes(step).iter().zip(evaluate_all(command, &types, &operand)) {
                visit(command, program.name_of(id), &mut value);
                values[id] = Some(value);
            }
        }
        program.dying(step).for_each(|id| values[id] = None);
    }
    program.results().iter().filter_map(|name| values[program.id(name)].clone()).collect()
}

/// The value of the `dst` of a lone command, which must be one that the verifier accepts.
pub fn evaluate(command: &Command, result: &TensorType, operand: Operands) -> Tensor {
    evaluate_all(command, &[result], operand).swap_remove(0)
}

/// As [`evaluate`], for as many of its results as there are types.
pub fn evaluate_all(command: &Command, results: &[&TensorType], operand: Operands) -> Vec<Tensor> {
    let result = results[0];
    vec![match &command.op {
        Op::Contract(op) => sums::contract(op, command.accumulation, result, operand),
        Op::Convolve(op) => sums::convolve(op, command.accumulation, result, operand),
        Op::Pool(op) => sums::pool(op, result, operand(&op.input)),
        Op::View { src } => operand(src).reshaped(&result.shape[..]).expect("the verifier compares element counts"),
        Op::Generic(op) => return nest::evaluate(op, results, operand),
        Op::Update(op) => update::evaluate(op, operand),
        Op::Scaled(op) => scaled::evaluate(op, result, operand),
        Op::Scan(op) => scan::evaluate(op, result, operand),
    }]
}

/// About how many loop iterations [`evaluate`] takes.
pub fn steps<'t>(command: &Command, result: &TensorType, operand: &dyn Fn(&str) -> &'t TensorType) -> usize {
    let product = |factors: &[usize]| factors.iter().copied().fold(1, usize::saturating_mul);
    let over = |window: &Window| product(&[result.elements(), product(&window.size)]);
    match &command.op {
        Op::Contract(Contract { lhs, .. }) | Op::Scaled(Scaled { lhs, .. }) => {
            product(&[result.elements(), operand(lhs).as_matrix().1])
        }
        Op::Convolve(op) => {
            let input = &operand(&op.input).shape;
            let pixels = product(&op.window.positions([input[1], input[2]]).unwrap_or_default());
            let pools = op.epilogue.iter().filter_map(|stage| match stage {
                Stage::MaxPool { window, .. } => Some(over(window)),
                _ => None,
            });
            pools.fold(product(&[input[0], pixels, operand(&op.weights).elements()]), usize::saturating_add)
        }
        Op::Pool(op) => over(&op.window),
        Op::Generic(op) => product(&[result.elements(), product(&op.reduce)]),
        Op::View { .. } => 1,
        Op::Update(op) => result.elements() + operand(&op.slices).elements(),
        Op::Scan(op) => scan::steps(op, result.shape[0]),
    }
}
