//! What a pass says about an op.

use merlin_mlir::{Location, Operation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub location: Option<Location>,
    /// The cause and the next step.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The pass failed, and its document must not be used.
    Error,
    Remark,
}

impl Diagnostic {
    pub fn error(op: &Operation, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, location: op.source(), message: message.into() }
    }

    pub fn remark(op: &Operation, message: impl Into<String>) -> Self {
        Self { severity: Severity::Remark, ..Self::error(op, message) }
    }
}
