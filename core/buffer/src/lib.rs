//! The command buffer: the one form in which programs pass from front ends to targets.
//!
//! This crate knows no target, starts no process and reads no environment variable.

mod buffer;
pub mod checks;
mod composite;
mod dataflow;
mod dtype;
pub mod elementary;
pub mod formula;
pub mod generic;
pub mod json;
mod minifloat;
pub mod op;
pub mod passes;
pub mod reference;
mod rescale;
pub mod stimulus;
mod tensor;
pub mod verify;

pub use buffer::{Accumulation, Command, CommandBuffer, Declaration, Params, Role, Tree};
pub use composite::Composite;
pub use dataflow::{ByTensor, TensorId};
pub use dtype::{DType, Scalar};
pub use json::JsonError;
pub use op::Op;
pub use rescale::{Multiplier, Rescale};
pub use tensor::{Tensor, TensorType};
pub use verify::{Problem, Verified, VerifyError, limits};

/// Escapes control characters, so that a name quoted in an error cannot start a line of its own.
pub fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// As [`one_line`], and also escapes backslashes and what is invisible, so that different names look different.
pub fn distinct(name: &str) -> String {
    name.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'")
}
