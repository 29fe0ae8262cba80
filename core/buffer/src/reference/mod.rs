//! The reference interpreter: what a program means. It shares no arithmetic with any backend.

mod nest;
pub mod scalar;
mod sums;
mod upstream;

use crate::op::{Stage, Window};
use crate::{Command, Op, Params, Tensor, TensorType, Verified};
use std::collections::HashMap;

/// Finds the value of a name that a command reads.
pub type Operands<'a, 't> = &'a dyn Fn(&str) -> &'t Tensor;

/// The results of a program, in order, for inputs in the order of [`Verified::inputs`].
///
/// # Panics
/// If the inputs are not of the number and types that the program declares.
pub fn run(program: &Verified, inputs: &[Tensor]) -> Vec<Tensor> {
    run_observed(program, inputs, &mut |_, _| {})
}

/// As [`run`], showing each command and the value of its `dst` to `observe`.
pub fn run_observed(program: &Verified, inputs: &[Tensor], observe: &mut dyn FnMut(&Command, &Tensor)) -> Vec<Tensor> {
    let declared = program.inputs().iter().map(|name| program.type_of(name));
    assert!(declared.eq(inputs.iter().map(Tensor::ty)), "the inputs do not have the program's types");

    let (mut values, last_uses) = (leaves(program, inputs), last_uses(program));
    for (step, command) in program.commands().iter().enumerate() {
        let value = evaluate_in(program, command, &|name| &values[name]);
        observe(command, &value);
        values.insert(&command.dst, value);
        for name in names(command).filter(|name| last_uses[name] == step) {
            values.remove(name);
        }
    }
    program.results().iter().map(|name| reshaped(&values[name.as_str()], &program.type_of(name).shape)).collect()
}

/// What a program starts from: its constants, its inputs, and the patches of upstream's im2col recipes.
pub(crate) fn leaves<'p>(program: &'p Verified, inputs: &[Tensor]) -> HashMap<&'p str, Tensor> {
    let buffer = program.buffer();
    let constants = buffer.tensors.iter().filter_map(|(name, tensor)| Some((name, tensor.constant_value()?)));
    let given = constants.chain(program.inputs().iter().zip(inputs));
    let mut values: HashMap<&str, Tensor> = given.map(|(name, value)| (name.as_str(), value.clone())).collect();
    for recipe in &buffer.params.im2col_recipes {
        let patches = upstream::im2col(recipe, &values[recipe.source.as_str()], program.type_of(&recipe.target));
        values.insert(&recipe.target, patches);
    }
    values
}

/// The last command to name each tensor, after which its memory is freed.
pub(crate) fn last_uses(program: &Verified) -> HashMap<&str, usize> {
    let steps = program.commands().iter().enumerate();
    let uses = steps.flat_map(|(step, command)| names(command).map(move |name| (name, step)));
    uses.chain(program.results().iter().map(|name| (name.as_str(), usize::MAX))).collect()
}

/// The value of one of a program's commands.
pub fn evaluate_in(program: &Verified, command: &Command, operand: Operands) -> Tensor {
    evaluate_with(&program.buffer().params, command, program.type_of(&command.dst), operand)
}

/// The value of a lone command, which must be one that the verifier accepts. It sees no `params`.
pub fn evaluate(command: &Command, result: &TensorType, operand: Operands) -> Tensor {
    evaluate_with(&Params::default(), command, result, operand)
}

/// About how many loop iterations [`evaluate`] takes. For one of upstream's ops, only the elements of its result count.
pub fn steps<'t>(command: &Command, result: &TensorType, operand: &dyn Fn(&str) -> &'t TensorType) -> usize {
    let product = |factors: &[usize]| factors.iter().copied().fold(1, usize::saturating_mul);
    let over = |window: &Window| product(&[result.elements(), product(&window.size)]);
    match &command.op {
        Op::Contract(op) => product(&[result.elements(), operand(&op.lhs).as_matrix().1]),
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
        Op::Upstream(_) => result.elements(),
    }
}

fn evaluate_with(params: &Params, command: &Command, result: &TensorType, operand: Operands) -> Tensor {
    match &command.op {
        Op::Contract(op) => sums::contract(op, command.fused, result, operand),
        Op::Convolve(op) => sums::convolve(op, command.fused, result, operand),
        Op::Pool(op) => sums::pool(op, result, operand(&op.input)),
        Op::View { src } => reshaped(operand(src), &result.shape),
        Op::Generic(op) => nest::evaluate(op, result, operand),
        Op::Upstream(op) => upstream::evaluate(op, &command.dst, params, result, operand),
    }
}

fn names(command: &Command) -> impl Iterator<Item = &str> {
    command.op.operands().into_iter().chain([command.dst.as_str()])
}

fn reshaped(value: &Tensor, shape: &[usize]) -> Tensor {
    value.reshaped(shape).expect("the verifier compares element counts")
}
