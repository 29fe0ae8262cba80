//! Values that depend only on constants, computed through the reference interpreter.
//!
//! Small ones are computed as they are made, so shape arithmetic leaves no commands. Large ones wait until an
//! operator needs their value: most, such as dequantised weights, are never read at all.

use super::{Builder, Value};
use merlin_buffer::op::Scaled;
use merlin_buffer::{Declaration, Op, Tensor, TensorType, reference};

/// A shape or a list of pads has fewer elements than this.
const SMALL_ELEMENTS: usize = 64;
/// The loop iterations that all of a model's folding may take, which bounds its memory too.
const MOST_STEPS: usize = 1 << 24;
/// Shorter commands are not counted, so shapes and scales still fold when the rest is spent.
const FREE_STEPS: usize = 1 << 14;

impl Builder {
    /// The value, if it depends on constants alone and is quick to compute. It is a constant from then on.
    pub fn fold(&mut self, value: &Value) -> Option<Tensor> {
        let mut wanted = vec![value.name.clone()];
        while let Some(name) = wanted.pop() {
            let Some(&index) = self.foldable.get(&name) else { continue };
            let command = &self.buffer.commands[index];
            let operands = command.op.operands();
            if let Some(operand) = operands.iter().find(|operand| self.foldable.contains_key(**operand)) {
                wanted.extend([name, operand.to_string()]);
                continue;
            }
            let constant = |name: &str| self.buffer.tensors[name].constant_value().expect("its operands are folded");
            let ty = &self.buffer.tensors[&name].ty;
            let steps = reference::steps(command, ty, &|name| constant(name).ty());
            if steps > FREE_STEPS {
                self.folded_steps = self.folded_steps.checked_add(steps).filter(|&total| total <= MOST_STEPS)?;
            }
            let result = reference::evaluate(command, ty, &constant);
            self.foldable.remove(&name);
            self.buffer.tensors[&name] = Declaration::constant(result);
        }
        self.constant_value(value).cloned()
    }

    /// Folds weights that the file holds as block-scaled minifloats, since a target that multiplies such looks for them
    /// among the constants. Their size follows from the file's, so they do not count towards the limit.
    pub fn fold_block_scaled(&mut self, weights: &Value) -> bool {
        let spent = std::mem::take(&mut self.folded_steps);
        let is_folded = self.fold(weights).is_some();
        self.folded_steps = spent;
        self.buffer.params.extra.extend(is_folded.then(|| (Scaled::HAS_WEIGHTS.into(), true.into())));
        is_folded
    }

    /// Leaves a value to run time, with all that follows from it.
    pub fn keep_unfolded(&mut self, value: &Value) {
        self.foldable.remove(&value.name);
    }

    /// Why [`Self::fold`] gave nothing.
    pub fn why_unfolded(&self, value: &Value) -> String {
        match self.foldable.contains_key(&value.name) {
            true => format!("takes over {MOST_STEPS} steps to compute"),
            false => "depends on the inputs' values".into(),
        }
    }

    /// Notes whether the newest command, which computes `value`, can be folded, and folds it if that is cheap.
    pub(super) fn track(&mut self, value: &Value) {
        let index = self.buffer.commands.len() - 1;
        let op = &self.buffer.commands[index].op;
        let constant = |name: &str| self.buffer.tensors.get(name)?.constant_value();
        if !op.operands().iter().all(|&name| constant(name).is_some() || self.foldable.contains_key(name)) {
            return;
        }
        let is_small = |ty: &TensorType| ty.elements() <= SMALL_ELEMENTS;
        let is_cheap = is_small(&value.ty)
            && matches!(op, Op::Generic(_))
            && op.operands().iter().all(|name| constant(name).is_some_and(|operand| is_small(operand.ty())));
        self.foldable.insert(value.name.clone(), index);
        if is_cheap && self.folds_early {
            self.fold(value);
        }
    }

    /// Makes the builder compute small values as they are made. Its commands must be ones that the verifier accepts.
    pub fn folding_early(self) -> Self {
        Self { folds_early: true, ..self }
    }

    /// Drops the commands whose results have become constants.
    pub(super) fn drop_folded(&mut self) {
        let tensors = &self.buffer.tensors;
        self.buffer.commands.retain(|command| tensors.get(&command.dst).is_none_or(|dst| dst.data.is_none()));
    }
}
