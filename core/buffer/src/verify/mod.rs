//! Checks a buffer once, for every consumer. A [`Verified`] buffer guarantees that:
//!
//! - each name is declared, and is a leaf or is written once, before it is read;
//! - there is a result, every result has a value, and every check is of an integer tensor;
//! - each composite has a body of its own, which reads only its operands and constants;
//! - every attribute is either read or known to change no value;
//! - every extent is at least 1, and ranks, sizes and work are within [`limits`];
//! - `data` has its tensor's type, every constant has `data`, and no command writes a constant;
//! - operands have the ranks, extents and types that their op needs, and `dst` has the shape that it yields;
//! - integers and floats do not mix in a sum, its bias or its result, and only integers have zero points;
//! - every window has a position, every stage suits its sums, and every bound or padding fits its type;
//! - a node refers only to earlier nodes of the types it needs, and to loops and accumulators that exist;
//! - an affine read stays inside its tensor unless it has an `outside` value, and its arithmetic fits i64.

pub mod attributes;
mod nest;
pub mod ops;
mod program;

use crate::dataflow::Dataflow;
use crate::op::{Contract, Scaled};
use crate::{Command, CommandBuffer, Op, Tensor, TensorType, one_line};
use std::fmt;

/// The largest program that the verifier accepts.
pub mod limits {
    /// Axes of a tensor, and reduction loops of a nest.
    pub const RANK: usize = 12;
    /// Elements of a tensor. It also bounds each extent, stride, dilation, padding and coefficient.
    pub const ELEMENTS: usize = 1 << 28;
    /// Iterations of the loops of one command.
    pub const STEPS: usize = 1 << 38;
    /// Stages of one epilogue.
    pub const STAGES: usize = 256;
    /// Terms of one affine coordinate.
    pub const TERMS: usize = 256;
}

/// A buffer that passed the verifier, with its dataflow.
#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    buffer: CommandBuffer,
    pub(crate) flow: Dataflow,
    inputs: Vec<String>,
    results: Vec<String>,
}

/// Everything that is wrong with a buffer. It prints one problem to a line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct VerifyError(pub Vec<Problem>);

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub command: Option<usize>,
    /// Names the command or tensor, then the cause.
    pub message: String,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let mut lines: Vec<_> = self.0.iter().take(SHOWN).map(|problem| one_line(&problem.message)).collect();
        if self.0.len() > SHOWN {
            lines.push(format!("and {} more", self.0.len() - SHOWN));
        }
        f.write_str(&lines.join("\n"))
    }
}

/// An error is the cause alone; the caller names the command.
pub type Check<T = ()> = Result<T, String>;

/// The type of a name that is known to have a value.
pub type Types<'a> = &'a dyn Fn(&str) -> &'a TensorType;

/// Why a name cannot be read yet.
pub fn has_no_value(name: &str, is_written_later: bool) -> String {
    format!("`{name}` {}", if is_written_later { "is read before it is written" } else { "is not declared" })
}

/// Returns the cause of a failed [`Check`].
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $($cause:tt)+) => {
        if !$holds {
            return Err(format!($($cause)+));
        }
    };
}
use crate::ensure;

impl CommandBuffer {
    pub fn verify(self) -> Result<Verified, VerifyError> {
        let program::Interface { inputs, results, bodies } = program::check(&self)?;
        Ok(Verified { flow: Dataflow::new(&self, &results, bodies), buffer: self, inputs, results })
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
        &self.buffer.tensors[name].ty
    }

    pub fn constant(&self, name: &str) -> Option<&Tensor> {
        self.buffer.tensors.get(name)?.constant_value()
    }

    /// The multiply-accumulates of a command, one for each weight and position, less any that a pass has added.
    pub fn macs(&self, command: &Command) -> u64 {
        let restated = self.composite(command).filter(|(composite, _)| composite.name == crate::Composite::RESTATED);
        if let Some(macs) = restated.and_then(|(composite, _)| composite.attributes.get("macs")?.as_u64()) {
            return macs;
        }
        let sums_by_depth = match &command.op {
            Op::Contract(Contract { lhs, .. }) | Op::Scaled(Scaled { lhs, .. }) => {
                [self.type_of(&command.dst).elements(), self.type_of(lhs).as_matrix().1]
            }
            Op::Convolve(op) => {
                let input = &self.type_of(&op.input).shape;
                let pixels: usize = op.window.positions([input[1], input[2]]).unwrap_or_default().iter().product();
                [input[0] * pixels, self.type_of(&op.weights).elements()]
            }
            Op::Scan(op) => {
                let each = op.step.commands().iter().map(|it| op.step.macs(it)).fold(0, u64::saturating_add);
                return each.saturating_mul(self.type_of(&op.sequence).shape[0] as u64);
            }
            Op::Generic(op) if op.is_product(&self.type_of(&command.dst).shape) => {
                [self.type_of(&command.dst).elements(), op.reduce.iter().fold(1, |all, &it| it.saturating_mul(all))]
            }
            _ => [0, 0],
        };
        sums_by_depth.into_iter().map(|count| count as u64).fold(1, u64::saturating_mul)
    }
}
