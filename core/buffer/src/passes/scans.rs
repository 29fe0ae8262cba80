//! Prepares scans: lowers each one's step for a target that keeps them, and writes its steps out for any other.

use super::forms::SCAN;
use super::{Lowering, Pass, PassError};
use crate::generic::{Affine, Body, Comparison, Expr, Generic};
use crate::op::Scan;
use crate::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, TensorType};
use std::collections::HashMap;

const MOST_UNROLLED: usize = 1 << 16;

pub(super) fn lower_steps(buffer: &mut CommandBuffer, keeps: &[String]) -> Result<(), PassError> {
    for command in &mut buffer.commands {
        if let Op::Scan(op) = &mut command.op {
            let mut quiet = |_: &str, _: &_| {};
            let lowering = Lowering::new(&op.step, keeps, &mut quiet)?;
            op.step = Pass::standard().into_iter().try_fold(lowering, Lowering::run)?.finish().program.into();
        }
    }
    Ok(())
}

pub(super) fn unroll(buffer: &mut CommandBuffer) -> Result<(), PassError> {
    for command in std::mem::take(&mut buffer.commands) {
        let Op::Scan(op) = &command.op else {
            buffer.commands.push(command);
            continue;
        };
        let steps = buffer.tensors[&op.sequence].ty.shape[0];
        if steps.saturating_mul(op.step.commands().len() + 3) > MOST_UNROLLED {
            let cause = format!("take over {MOST_UNROLLED} commands for its {steps} steps; use a shorter sequence");
            return Err(PassError::TooLarge { layer: command.name().into(), form: SCAN, cause });
        }
        Unroller { buffer, command: &command }.unroll(op, steps);
    }
    Ok(())
}

struct Unroller<'a> {
    buffer: &'a mut CommandBuffer,
    command: &'a Command,
}

impl Unroller<'_> {
    fn unroll(&mut self, op: &Scan, steps: usize) {
        let (step, mut names) = (&op.step, HashMap::new());
        for (name, tensor) in step.buffer().tensors.iter().filter(|(_, it)| it.constant_value().is_some()) {
            names.insert(name.as_str(), self.declare(tensor.clone()));
        }
        let [state_type, item_type] = [0, 1].map(|input| step.type_of(&step.inputs()[input]));
        let (mut state, mut states) = (op.initial.clone(), Vec::new());
        for number in 0..steps {
            let mut body = Body::default();
            let at = [vec![Affine::constant(number as i64)], Affine::identity(item_type.shape.len())].concat();
            let element = body.read(item_type.dtype, &op.sequence, at);
            let item = self.emit(Op::Generic(Generic::map(body.yielding(element))), item_type.clone());
            names.extend(
                step.inputs().iter().map(String::as_str).zip([state, item].into_iter().chain(op.shared.clone())),
            );
            for inner in step.commands() {
                let mut op = inner.op.clone();
                op.operands_mut().into_iter().for_each(|name| *name = names[name.as_str()].clone());
                names.insert(&inner.dst, self.emit(op, step.type_of(&inner.dst).clone()));
                self.buffer.commands.last_mut().expect("it was just emitted").accumulation = inner.accumulation;
            }
            state = names[step.results()[0].as_str()].clone();
            states.push(
                self.emit(Op::View { src: state.clone() }, TensorType::new([state_type.elements()], state_type.dtype)),
            );
        }
        let src = self.joined(&states);
        self.buffer.commands.push(self.command.beside(Op::View { src }, &self.command.dst));
    }

    /// Joins lists, in a tree.
    fn joined(&mut self, lists: &[String]) -> String {
        if let [only] = lists {
            return only.clone();
        }
        let (first, second) = lists.split_at(lists.len() / 2);
        let halves = [self.joined(first), self.joined(second)];
        let [first, second] = halves.each_ref().map(|name| self.buffer.tensors[name].ty.clone());
        let (dtype, border, mut body) = (first.dtype, first.elements() as i64, Body::default());
        let [before, after] = [(0, 0), (1, -border)].map(|(half, offset)| {
            let (at, outside) = (vec![Affine { offset, ..Affine::of_loop(0) }], Some(Scalar::Int(0).cast(dtype)));
            body.push(dtype, Expr::Read { tensor: halves[half].clone(), at, outside })
        });
        let [position, border] = [Expr::Index(0), Expr::Const(Scalar::Int(border))].map(|it| body.push(DType::I64, it));
        let is_after = body.compare(Comparison::Ge, position, border);
        let element = body.select(is_after, after, before);
        let ty = TensorType::new([first.elements() + second.elements()], dtype);
        self.emit(Op::Generic(Generic::map(body.yielding(element))), ty)
    }

    fn emit(&mut self, op: Op, ty: TensorType) -> String {
        let name = self.declare(Declaration::new(ty, Role::Intermediate));
        self.buffer.commands.push(self.command.beside(op, &name));
        name
    }

    fn declare(&mut self, tensor: Declaration) -> String {
        let mut name = format!("{}.{}", self.command.dst, self.buffer.tensors.len());
        while self.buffer.tensors.contains_key(&name) {
            name.push('_');
        }
        self.buffer.tensors.insert(name.clone(), tensor);
        name
    }
}
