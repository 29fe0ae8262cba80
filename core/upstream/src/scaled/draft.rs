//! A document that is being restated: its steps so far, its fresh names and its scales.

use super::{CAPSULE, SCALE_OF, check_block};
use crate::document::{Document, Instruction, Step};
use crate::stimulus;
use merlin_buffer::formula::{Formulas, Term, Value};
use merlin_buffer::generic::Generic;
use merlin_buffer::op::Scaled;
use merlin_buffer::verify::ops::{check_type, product_shape};
use merlin_buffer::verify::{Check, has_no_value};
use merlin_buffer::{Command, DType, Declaration, Op, Role, Tensor, TensorType, ensure};
use std::collections::{HashMap, HashSet};

pub(super) struct Draft<'a> {
    document: Document,
    /// What the original's steps define.
    written: HashSet<&'a str>,
    /// By the tensor that they scale.
    scales: HashMap<String, String>,
    /// The tensors whose scales a product has taken.
    multiplied: HashSet<String>,
    capsule: String,
    /// The name that is being computed, its layer and its opcode.
    current: [&'a str; 3],
}

impl<'a> Draft<'a> {
    pub fn new(original: &'a Document) -> Check<Self> {
        let (mut buffer, mut scales) = (original.buffer.clone(), HashMap::new());
        for (name, tensor) in &mut buffer.tensors {
            check_type(&tensor.ty).map_err(|cause| format!("tensor `{name}`: {cause}"))?;
            let Some(scaled) = tensor.extra.shift_remove(SCALE_OF) else { continue };
            check_block(name, tensor.extra.get("block"))?;
            let scaled = scaled.as_str().ok_or_else(|| format!("tensor `{name}`: `{SCALE_OF}` must name a tensor"))?;
            ensure!(
                scales.insert(scaled.to_owned(), name.clone()).is_none(),
                "tensor `{name}`: `{scaled}` has scales already"
            );
        }
        let capsule = buffer.params.extra.get(CAPSULE).and_then(|name| name.as_str()).unwrap_or_default().into();
        let (document, written) =
            (Document { buffer, steps: Vec::new() }, original.steps.iter().flat_map(Step::defines).collect());
        Ok(Self { document, written, scales, multiplied: HashSet::new(), capsule, current: [""; 3] })
    }

    /// The scales of a softmax's result are worked out, so only those of a leaf must have been taken.
    pub fn finish(self) -> Check<Document> {
        let unused = self
            .scales
            .iter()
            .filter(|(name, _)| !self.multiplied.contains(*name) && !self.written.contains(name.as_str()));
        match unused.min() {
            Some((name, scales)) => {
                Err(format!("tensor `{scales}`: it scales `{name}`, which no matrix product reads"))
            }
            None => Ok(self.document),
        }
    }

    pub fn has_scales(&self, name: &str) -> bool {
        self.scales.contains_key(name)
    }

    /// Any other opcode would ignore an operand's scales.
    pub fn keep(&mut self, step: &Step) -> Check {
        let is_handle =
            matches!(step, Step::Upstream(Instruction { op: crate::op::UpstreamOp::ResPack { scale: None, .. }, .. }));
        if let Some(name) =
            step.operands().into_iter().find(|name| !is_handle && self.has_scales(name) && !self.written.contains(name))
        {
            return Err(format!("`{name}` is block-scaled, and only a matrix product reads such a tensor"));
        }
        self.document.steps.push(step.clone());
        Ok(())
    }

    pub fn begin(&mut self, layer: &'a str, instruction: &'a Instruction) {
        self.current = [&instruction.dst, layer, instruction.op.opcode()];
    }

    pub fn value(&self, name: &str) -> Check<Value> {
        let tensor = self.document.buffer.tensors.get(name).ok_or_else(|| has_no_value(name, false))?;
        ensure!(tensor.ty.shape.len() >= 2, "`{name}` is {}, which is no matrix", tensor.ty);
        Ok(Value { name: name.into(), ty: tensor.ty.clone() })
    }

    pub fn matrix(&self, name: &str) -> Check<Value> {
        self.value(name).and_then(|value| value.extents::<2>().map(|_| value))
    }

    /// The scales of an operand whose rows (`side` 0) or columns are its own. They become an input if none is declared.
    /// Both get upstream's default values, in which the scales go by `label`.
    pub fn scales(&mut self, operand: &Value, side: usize, label: &str) -> Check<Value> {
        let Value { name, ty } = operand;
        ensure!(
            ty.dtype.is_minifloat(),
            "`{name}` is {ty}, but a block-scaled product takes minifloats, or the result of a SOFTMAX over the last axis with no mask"
        );
        let (batch, matrix) = ty.shape.split_at(operand.rank() - 2);
        let shape = [batch, &[matrix[1 - side].div_ceil(Scaled::BLOCK), matrix[side]]].concat();
        if !self.has_scales(name) {
            let scales =
                self.declare(format!("{name}_scale"), Declaration::new(TensorType::new(shape, DType::I8), Role::Scale));
            self.scales.insert(name.clone(), scales.name);
        }
        let (scales, capsule) = (self.value(&self.scales[name])?, self.capsule.clone());
        self.set_default(name, || stimulus::floats(&format!("{capsule}|{name}"), ty, Scaled::SAFE_MAGNITUDE));
        self.set_default(&scales.name, || stimulus::scales(&format!("{capsule}|{label}"), &scales.ty));
        self.multiplied.insert(name.clone());
        Ok(scales)
    }

    fn set_default(&mut self, name: &str, values: impl FnOnce() -> Tensor) {
        if !self.written.contains(name) {
            self.document.buffer.tensors[name].data.get_or_insert_with(values);
        }
    }

    pub fn product(&mut self, [lhs, rhs]: [&Value; 2], scales: [&Value; 2]) -> Check<Value> {
        let shape = product_shape([&lhs.name, &rhs.name], &|name| &self.document.buffer.tensors[name].ty)?;
        let op = Scaled { lhs: lhs.name.clone(), rhs: rhs.name.clone(), scales: scales.map(|it| it.name.clone()) };
        Ok(self.push(Op::Scaled(op), TensorType::new(shape, DType::Bf16)))
    }

    pub fn transposed(&mut self, matrix: &Value) -> Value {
        self.map(&[matrix.shape()[1], matrix.shape()[0]], |nest| nest.along(matrix, &[1, 0]))
    }

    pub fn view(&mut self, value: &Value, shape: &[usize]) -> Value {
        self.push(Op::View { src: value.name.clone() }, TensorType::new(shape, value.dtype()))
    }

    pub fn map(&mut self, shape: &[usize], element: impl FnOnce(&Formulas) -> Term<'_>) -> Value {
        self.nest(shape, Generic::tabulating(element))
    }

    pub fn nest(&mut self, shape: &[usize], nest: Generic) -> Value {
        let ty = TensorType::new(shape, nest.dtype());
        self.push(Op::Generic(nest), ty)
    }

    pub fn constant(&mut self, stem: &str, values: Tensor) -> Value {
        self.declare(format!("{}.{stem}", self.current[0]), Declaration::constant(values))
    }

    /// Gives a value the instruction's own name, in its declared type. That may stack the matrices of a batch.
    pub fn yield_as(&mut self, instruction: &Instruction, value: &Value) -> Check {
        let declared = self.document.buffer.tensors.get(&instruction.dst).map(|it| it.ty.clone());
        let dtype = instruction.op.output_dtype().or(declared.as_ref().map(|it| it.dtype)).unwrap_or(DType::Bf16);
        let ty = declared.unwrap_or_else(|| TensorType::new(value.shape(), dtype));
        let suits = dtype.is_float() && ty.dtype == dtype && ty.as_matrix() == value.ty.as_matrix();
        ensure!(suits, "the result is {}, but is declared {ty}", value.ty);
        let src = if dtype == value.dtype() {
            value.clone()
        } else {
            self.map(value.shape(), |nest| nest.broadcast(value, value.shape()).cast(dtype))
        };
        self.document.buffer.tensors.entry(instruction.dst.clone()).or_insert(Declaration::new(ty, Role::Intermediate));
        self.command(Op::View { src: src.name }, &instruction.dst);
        Ok(())
    }

    fn push(&mut self, op: Op, ty: TensorType) -> Value {
        let value = self.declare(
            format!("{}.{}", self.current[0], self.document.steps.len()),
            Declaration::new(ty, Role::Intermediate),
        );
        self.command(op, &value.name);
        value
    }

    fn command(&mut self, op: Op, dst: &str) {
        let [_, layer, operator] = self.current.map(|text| Some(text.to_owned()));
        self.document.steps.push(Step::Ours(Command { layer, operator, ..Command::new(op, dst) }));
    }

    fn declare(&mut self, mut name: String, declaration: Declaration) -> Value {
        while self.written.contains(name.as_str()) || self.document.buffer.tensors.contains_key(&name) {
            name.push('_');
        }
        let ty = declaration.ty.clone();
        self.document.buffer.tensors.insert(name.clone(), declaration);
        Value { name, ty }
    }
}
