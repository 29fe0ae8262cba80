//! Scalar ops: in the body of a structured op, on their own, or applied to each element of a tensor.

use super::arith::{self, Call};
use super::constants::{self, Constant};
use super::interpreter::{Interpreter, Item};
use super::module::{attribute, integer, result_names};
use super::nest::Nest;
use super::{math, types};
use crate::builder::{Result, nonzero_divisor};
use merlin_buffer::checks::Rule;
use merlin_buffer::generic::{Comparison, NodeId};
use merlin_mlir::{Block, Operation, Type};
use std::collections::HashMap;

const INTEGER_DIVISIONS: [&str; 7] = ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui"];

/// What a `cf.assert` asks of its condition.
pub fn assertion(op: &Operation) -> Result<Rule> {
    Ok(Rule::IfZero(format!("the assertion {:?} fails", attribute(op, "msg")?.as_str().unwrap_or_default())))
}

pub fn is_scalar(name: &str) -> bool {
    let is_special = matches!(name, "linalg.index" | "tensor.extract" | "memref.load" | "tensor.dim" | "memref.dim");
    is_special || name == "scf.if" || arith::find(name).or(math::find(name)).is_some()
}

/// Emits scalar ops into a nest.
struct Scope<'s, 'a> {
    interpreter: &'s mut Interpreter<'a>,
    nest: &'s mut Nest,
    /// What `linalg.index` gives.
    loops: &'s [NodeId],
    locals: HashMap<String, NodeId>,
    /// The conditions of the branches around the current op.
    guards: Vec<NodeId>,
}

impl Interpreter<'_> {
    /// What a block yields for these arguments.
    pub fn inline(
        &mut self,
        nest: &mut Nest,
        block: &Block,
        arguments: &[NodeId],
        loops: &[NodeId],
    ) -> Result<Vec<NodeId>> {
        let names = block.arguments.iter().map(|argument| argument.name.clone());
        let locals = names.zip(arguments.iter().copied()).collect();
        Scope { interpreter: self, nest, loops, locals, guards: Vec::new() }.block(block)
    }

    /// A scalar op outside any body. On tensors it applies to each element.
    pub fn elementwise(&mut self, op: &Operation, operands: &[Item]) -> Result<Vec<Item>> {
        let is_shaped = matches!(op.result_types.first(), Some(Type::Shaped { .. }));
        if op.result_types.iter().any(types::is_memref) || (is_shaped && !op.regions.is_empty()) {
            return Err(format!("{} is supported only when its results are scalars", op.name));
        }
        let shapes = operands.iter().map(Item::shape).filter(|shape| is_shaped && !shape.is_empty());
        let shape = shapes.clone().next().unwrap_or_default();
        if let Some(other) = shapes.clone().find(|other| *other != shape) {
            return Err(format!(
                "the operands have the shapes {shape:?} and {other:?}; check the shapes of the inputs"
            ));
        }
        let (mut nest, at) = Nest::new(shape);
        let mut locals = HashMap::new();
        for (name, operand) in op.operands.iter().zip(operands).filter(|_| is_shaped) {
            locals.insert(name.clone(), self.element(&mut nest, operand, &at)?);
        }
        let results =
            Scope { interpreter: self, nest: &mut nest, loops: &[], locals, guards: Vec::new() }.operation(op)?;
        self.check_map(&mut nest, shape)?;
        let item = |result| match nest.known(result) {
            Some(known) if !is_shaped => Ok(Item::Known(nest.dtype(result), known)),
            _ => self.push_map(&nest, result, shape).map(Item::Tensor),
        };
        results.into_iter().map(item).collect()
    }
}

impl Scope<'_, '_> {
    fn block(&mut self, block: &Block) -> Result<Vec<NodeId>> {
        let Some((terminator, ops)) = block.operations.split_last() else { return Ok(Vec::new()) };
        for op in ops {
            let results = self.operation(op)?;
            self.locals.extend(result_names(op).zip(results));
        }
        self.scalars(&terminator.operands)
    }

    fn operation(&mut self, op: &Operation) -> Result<Vec<NodeId>> {
        let misplaced = || format!("{} is not supported inside the body of another op", op.name);
        Ok(vec![match op.name.as_str() {
            "cf.assert" => {
                let condition = self.scalars(&op.operands)?[0];
                self.require(condition, assertion(op)?);
                return Ok(Vec::new());
            }
            "scf.if" => return self.conditional(op),
            "linalg.index" => *self.loops.get(integer(op, "dim")? as usize).ok_or_else(misplaced)?,
            "arith.constant" => {
                match constants::read(attribute(op, "value")?, &self.interpreter.module.source.resources)? {
                    Constant::Scalar(dtype, value) => self.nest.constant(dtype, value),
                    _ => return Err(misplaced()),
                }
            }
            "tensor.extract" | "memref.load" => {
                let (source, at) = (self.interpreter.item(&op.operands[0])?.clone(), self.scalars(&op.operands[1..])?);
                for (&index, &extent) in at.iter().zip(source.shape()) {
                    self.require(index, Rule::IndexRange([0, extent as i64 - 1]));
                }
                self.interpreter.element(self.nest, &source, &at)?
            }
            "tensor.dim" | "memref.dim" => {
                let axis = self.scalars(&op.operands[1..])?[0];
                let shape = self.interpreter.item(&op.operands[0])?.shape();
                let extent = self.nest.known(axis).and_then(|axis| shape.get(axis.as_i64() as usize));
                self.nest.index(*extent.ok_or("the axis is not a constant below the rank")? as i64)
            }
            name => {
                let lower = arith::find(name).or(math::find(name)).ok_or_else(misplaced)?;
                let x = &self.scalars(&op.operands)?;
                if name.strip_prefix("arith.").is_some_and(|name| INTEGER_DIVISIONS.contains(&name)) {
                    self.require(x[1], nonzero_divisor());
                }
                let result = |(result, ty)| lower(self.nest, &Call { op, x, result, dtype: types::dtype(ty)? });
                return op.result_types.iter().enumerate().map(result).collect();
            }
        }])
    }

    fn require(&mut self, value: NodeId, rule: Rule) {
        let guard = self.nest.all(self.guards.clone());
        self.nest.require(guard, value, rule);
    }

    /// No scalar op has an effect, so both branches run. What one requires counts only where it is taken.
    fn conditional(&mut self, op: &Operation) -> Result<Vec<NodeId>> {
        let condition = self.scalars(&op.operands)?[0];
        let mut branches = Vec::new();
        for (region, guard) in op.regions.iter().zip([condition, self.nest.compare_with(Comparison::Eq, condition, 0)])
        {
            self.guards.push(guard);
            for block in &region.blocks {
                branches.push(self.block(block)?);
            }
            self.guards.pop();
        }
        let [then, otherwise] = &branches[..] else { return Ok(Vec::new()) };
        Ok(then.iter().zip(otherwise).map(|(&then, &otherwise)| self.nest.select(condition, then, otherwise)).collect())
    }

    fn scalars(&mut self, names: &[String]) -> Result<Vec<NodeId>> {
        let scalar = |name: &String| match self.locals.get(name) {
            Some(local) => Ok(*local),
            None => match self.interpreter.item(name)?.clone() {
                item if item.shape().is_empty() => self.interpreter.element(self.nest, &item, &[]),
                _ => Err("the body of an op may compute with scalars only".into()),
            },
        };
        names.iter().map(scalar).collect()
    }
}
