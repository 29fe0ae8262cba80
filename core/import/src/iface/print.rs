//! Prints a program as `merlin_iface`, one op to a line, which is all that upstream's parser reads.

use super::{OPS, PREFIX, raise};
use merlin_buffer::json::Entry;
use merlin_buffer::{Role, TensorType};
use merlin_mlir::Attribute;
use merlin_upstream::op::{DEFAULT_REQUANT_SHIFT, StageName, UpstreamOp};
use merlin_upstream::{Instruction, Program, Step};
use serde_json::{Map, Value};
use std::collections::HashMap;

/// A part of a program that the dialect has no words for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: merlin_iface cannot express {what}", place.escape_debug())]
pub struct Inexpressible {
    pub place: String,
    pub what: String,
}

/// The text keeps the program's names. A constant becomes a leaf, whose values the caller must supply.
pub fn print(program: &Program, target: &str) -> Result<String, Inexpressible> {
    let (document, lowered) = (program.document(), program.lowered());
    if let Some(recipe) = document.recipes().unwrap_or_default().first() {
        return Err(Inexpressible { place: recipe.target.clone(), what: "an im2col recipe".into() });
    }
    let shift = document.shift().unwrap_or(DEFAULT_REQUANT_SHIFT);
    let mut printer = Printer { program, shift, values: HashMap::new(), body: String::new() };
    for (name, tensor) in &document.buffer.tensors {
        if lowered.inputs().contains(name) || tensor.constant_value().is_some() {
            printer.leaf(name, tensor.role, &tensor.ty);
        }
    }
    for step in &document.steps {
        let refusal = |what| Inexpressible { place: step.name().into(), what };
        // Lowering takes a block-scaled attention as a whole, so the values inside it have no type.
        if matches!(step, Step::Upstream(it) if it.op != UpstreamOp::Evict && program.type_of(&it.dst).is_none()) {
            return Err(refusal("a block-scaled attention".into()));
        }
        for command in raise::to_upstream(program, step).map_err(refusal)? {
            printer.command(command).map_err(refusal)?;
        }
    }
    if let Some(name) = lowered.results().iter().find(|name| lowered.producer(lowered.id(name)).is_none()) {
        return Err(Inexpressible { place: name.clone(), what: "a result that no op computes".into() });
    }
    let (target, body) = (Attribute::String(target.into()), printer.body);
    let header = format!(r#"{PREFIX}version = "0.1", {PREFIX}target = {target}, {PREFIX}abi_version = "0.1""#);
    Ok(format!("module attributes {{{header}}} {{\n{body}}}\n"))
}

struct Printer<'a> {
    program: &'a Program,
    /// That of the `requant` stages that name none.
    shift: i64,
    /// The SSA name and the type of each value.
    values: HashMap<String, (String, String)>,
    body: String,
}

impl Printer<'_> {
    fn leaf(&mut self, name: &str, role: Option<Role>, ty: &TensorType) {
        let role = match role {
            Some(Role::Weight | Role::Constant) => "weight",
            Some(Role::Bias) => "bias",
            Some(Role::Scale) => "scale",
            _ => "input",
        };
        let ty = tensor_type(ty);
        let (value, name) = (self.define(name, &ty), Attribute::String(name.into()));
        self.body += &format!("  {value} = {PREFIX}tensor {{name = {name}, role = \"{role}\"}} : {ty}\n");
    }

    fn command(&mut self, mut command: Instruction) -> Result<(), String> {
        let (op, program) = (command.op.clone(), self.program);
        let type_of = |name: &str| program.type_of(name).expect("the program was verified");
        let opcode = if matches!(op, UpstreamOp::Matmul { .. }) { "MATMUL_RESIDENT" } else { op.opcode() };
        let (mnemonic, _, keys) = OPS.iter().find(|entry| entry.1 == opcode).ok_or(opcode)?;
        let mut operands: Vec<_> = op.keyed_operands().into_iter().map(|(_, name)| name).collect();
        operands.extend((op == UpstreamOp::Evict).then_some(command.dst.as_str()));
        if operands.len() != keys.len() {
            return Err(format!("{opcode} with a scale"));
        }
        let (names, types): (Vec<_>, Vec<_>) = operands.iter().map(|&name| self.values[name].clone()).unzip();

        command.layer = None;
        let mut attributes = Map::new();
        let ty = match op {
            UpstreamOp::Evict => "()".into(),
            UpstreamOp::ResPack { .. } => {
                attributes.insert("layout".into(), "packed_rhs".into());
                format!("!{PREFIX}resident")
            }
            UpstreamOp::Matmul { ref lhs, .. } => {
                format!("!{PREFIX}acc<{}>", if type_of(lhs).dtype.is_float() { "f32" } else { "i32" })
            }
            _ => {
                attributes.insert("name".into(), command.dst.as_str().into());
                tensor_type(type_of(&command.dst))
            }
        };
        attributes.extend(Entry::from(&Step::Upstream(command.clone())).attributes.0);
        // The dialect has no `params`, so a default that comes from there is spelled out.
        if let Some(epilogue) = op.epilogue().filter(|epilogue| epilogue.stages().contains(&StageName::Requant)) {
            attributes.insert("requant_shift".into(), epilogue.shift(self.shift).into());
        }
        let attributes = attributes.iter().map(|(key, value)| Ok((key.clone(), attribute(key, value)?)));
        let attributes = attributes.collect::<Result<merlin_mlir::Attributes, String>>()?;
        let attributes =
            if attributes.is_empty() { "".into() } else { format!(" {}", Attribute::Dictionary(attributes)) };
        let result = if op == UpstreamOp::Evict { "".into() } else { self.define(&command.dst, &ty) + " = " };
        let (names, types) = (names.join(", "), types.join(", "));
        self.body += &format!("  {result}{PREFIX}{mnemonic} {names}{attributes} : ({types}) -> {ty}\n");
        Ok(())
    }

    /// Upstream's parser takes an operand's SSA name for its tensor's, so a name is kept wherever it can be.
    fn define(&mut self, name: &str, ty: &str) -> String {
        let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
        let value = if is_word { format!("%{name}") } else { format!("%{}", self.values.len()) };
        self.values.insert(name.into(), (value.clone(), ty.into()));
        value
    }
}

fn tensor_type(ty: &TensorType) -> String {
    format!("tensor<{}{}>", ty.shape.iter().map(|extent| format!("{extent}x")).collect::<String>(), ty.dtype)
}

fn attribute(key: &str, value: &Value) -> Result<Attribute, String> {
    let typed = |number, ty: &str| Attribute::Typed(Box::new(number), merlin_mlir::Type::Named(ty.into()));
    Ok(match value {
        Value::Bool(value) => Attribute::Bool(*value),
        Value::String(text) => Attribute::String(text.clone()),
        Value::Array(items) => {
            let item = |item: &Value| match item.as_i64() {
                Some(integer) => Ok(Attribute::Number(integer.to_string())),
                None => attribute(key, item),
            };
            Attribute::Array(items.iter().map(item).collect::<Result<_, _>>()?)
        }
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            // MLIR takes a number for a float only if it has a point.
            Some(float) if float.fract() == 0.0 => typed(Attribute::Number(format!("{float:.1}")), "f32"),
            Some(float) => typed(Attribute::Number(float.to_string()), "f32"),
            None => typed(Attribute::Number(number.to_string()), "i64"),
        },
        Value::Null | Value::Object(_) => return Err(format!("the attribute {key:?}")),
    })
}
