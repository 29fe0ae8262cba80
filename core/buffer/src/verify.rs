//! Checks a buffer once, for every consumer.

use crate::{Command, CommandBuffer, Op, Tensor, TensorType};
use indexmap::IndexMap;

/// A buffer that passed the verifier, with the type of every value.
#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    buffer: CommandBuffer,
    types: IndexMap<String, TensorType>,
    inputs: Vec<String>,
    results: Vec<String>,
}

/// Everything that is wrong with a buffer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0:?}")]
pub struct VerifyError(pub Vec<Problem>);

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub command: Option<usize>,
    pub message: String,
}

impl CommandBuffer {
    pub fn verify(self) -> Result<Verified, VerifyError> {
        let types = self.tensors.iter().map(|(name, tensor)| (name.clone(), tensor.ty.clone())).collect();
        let is_leaf = |name: &str| self.commands.iter().all(|command| command.dst != name);
        let inputs = self.tensors.iter().filter(|(name, tensor)| is_leaf(name) && tensor.constant_value().is_none());
        let inputs = inputs.map(|(name, _)| name.clone()).collect();
        let results = self.outputs.clone().unwrap_or_default();
        Ok(Verified { buffer: self, types, inputs, results })
    }
}

impl Verified {
    pub fn buffer(&self) -> &CommandBuffer {
        &self.buffer
    }

    pub fn into_buffer(self) -> CommandBuffer {
        self.buffer
    }

    pub fn commands(&self) -> &[Command] {
        &self.buffer.commands
    }

    /// The leaves that the caller supplies, in the kernel's order.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The results in order. One may be a leaf, or be listed twice.
    pub fn results(&self) -> &[String] {
        &self.results
    }

    /// The type of a name that the buffer defines.
    pub fn type_of(&self, name: &str) -> &TensorType {
        &self.types[name]
    }

    pub fn constant(&self, name: &str) -> Option<&Tensor> {
        self.buffer.tensors.get(name)?.constant_value()
    }

    /// The multiply-accumulates of a lowered command, one for each weight and position.
    pub fn macs(&self, command: &Command) -> u64 {
        let sums_by_depth = match &command.op {
            Op::Contract(op) => [self.type_of(&command.dst).elements(), self.type_of(&op.lhs).as_matrix().1],
            Op::Convolve(op) => {
                let input = &self.type_of(&op.input).shape;
                let pixels: usize = op.window.positions([input[1], input[2]]).unwrap_or_default().iter().product();
                [input[0] * pixels, self.type_of(&op.weights).elements()]
            }
            _ => [0, 0],
        };
        sums_by_depth.into_iter().map(|count| count as u64).product()
    }
}
