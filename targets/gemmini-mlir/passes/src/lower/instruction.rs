//! An op that is one instruction, or one hardware loop, encoded from the backend's table.

use super::attributes::{flag, float, integer};
use super::buffer::Buffer;
use super::features;
use crate::build::{arithmetic, constant, pointer};
use merlin_codegen::ir::Function;
use merlin_codegen::mlir::{self, Operand};
use merlin_gemmini_compiler::isa::{Op, Parameter, Role};
use merlin_gemmini_hardware::Hardware;
use merlin_mlir::{Operation, Rewriter, Type, Value};

/// What one of an instruction's parameters is given.
enum Given {
    Constant(i64),
    Computed(Value),
}

pub fn lower(
    op: &Operation,
    rewriter: &mut Rewriter,
    encodings: &[Function],
    hardware: &Hardware,
) -> Result<(), String> {
    let known = Op::named(op.name.trim_start_matches("gemmini.")).and_then(|instruction| {
        Some((instruction, encodings.iter().find(|encoding| encoding.name == instruction.function())?))
    });
    let (instruction, encoding) = known.ok_or("is not an op of the dialect; check its spelling")?;
    let mut operands = operands(op, rewriter, hardware)?.into_iter();
    let given = instruction
        .parameters
        .iter()
        .map(|parameter| argument(op, parameter, &mut operands).ok_or_else(|| format!("lacks its {}", parameter.name)));
    let given = given.collect::<Result<Vec<_>, _>>()?;
    let as_constant = |given: &Given| if let Given::Constant(value) = given { Some(*value) } else { None };
    let mut constants: Vec<_> = given.iter().map(as_constant).collect();
    instruction.resolve(&mut constants, hardware)?;
    features::check(instruction, &constants, hardware)?;

    let mut arguments = Vec::new();
    for ((given, resolved), parameter) in given.into_iter().zip(constants).zip(instruction.parameters) {
        arguments.push(match given {
            Given::Constant(value) => Operand::Constant(resolved.unwrap_or(value)),
            // An address of -1 must not spill into the sizes beside it.
            Given::Computed(value) if features::is_local_address(parameter) => {
                let mask = constant(rewriter, u32::MAX as usize, "i64");
                Operand::Value(arithmetic(rewriter, "andi", &value, &mask).to_string())
            }
            Given::Computed(value) => Operand::Value(value.to_string()),
        });
    }
    let prefix = rewriter.fresh(Type::named("i64")).name + "_";
    mlir::inline(encoding, &arguments, &[], &prefix).lines().for_each(|line| rewriter.text(line));
    Ok(())
}

fn argument(op: &Operation, parameter: &Parameter, operands: &mut impl Iterator<Item = Given>) -> Option<Given> {
    let bits = || Given::Constant(float(op, parameter.name, 1.0).to_bits().into());
    match parameter.role {
        Role::Pointer { .. } | Role::Operand { .. } => operands.next(),
        Role::Scale => operands.next().or_else(|| Some(bits())),
        Role::Float => Some(bits()),
        Role::Flag => Some(Given::Constant(flag(op, parameter.name).into())),
        Role::Integer { default } => integer(op, parameter.name).or(default).map(Given::Constant),
    }
}

/// The op's operands. A memref stands for a pointer in its place, and for rows and columns at the end.
fn operands(op: &Operation, rewriter: &mut Rewriter, hardware: &Hardware) -> Result<Vec<Given>, String> {
    let given = |value: Value| rewriter.constant(&value).map_or(Given::Computed(value), Given::Constant);
    let mut operands: Vec<_> = op.operand_values().into_iter().map(given).collect();
    if matches!(op.operand_types.first(), Some(Type::Shaped { .. })) {
        let buffer = Buffer::of(rewriter, op.operand(0))?;
        features::check_transfer(op, &buffer, hardware)?;
        let address = buffer.address(rewriter);
        operands[0] = Given::Computed(pointer(rewriter, &address));
        operands.extend(buffer.layout.shape.iter().enumerate().map(|(axis, extent)| match extent {
            Some(extent) => Given::Constant(*extent as i64),
            None => Given::Computed(buffer.extent(rewriter, axis)),
        }));
    }
    Ok(operands)
}
