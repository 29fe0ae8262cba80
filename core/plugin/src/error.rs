//! Errors as both sides of the boundary see them.

use std::fmt::Display;

/// What a stage returns.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a stage failed, in words for the user.
///
/// ```
/// use merlin_plugin::{Error, ErrorKind};
///
/// let error = Error::refused("fc1: the array takes i8, not f32; quantise the model");
/// assert_eq!(error.kind, ErrorKind::Refused);
///
/// let unread = std::fs::read("").map_err(Error::failed);
/// assert_eq!(unread.unwrap_err().kind, ErrorKind::Failed);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Whose fault it is. A gate counts a refusal as `declined`, and the others as `failed`.
    pub kind: ErrorKind,
    /// The place, the cause and the next step.
    pub message: String,
}

/// Whose fault an [`Error`] is. The numbers are part of the ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum ErrorKind {
    /// A tool is missing, the program faulted, or the like.
    Failed = 1,
    /// The target cannot do this correctly.
    Refused = 2,
    /// The host asked the stage to stop.
    Cancelled = 3,
    /// The plugin panicked or broke the protocol.
    Defect = 4,
}

impl ErrorKind {
    pub(crate) fn from_code(code: u32) -> Self {
        let known = [Self::Refused, Self::Cancelled, Self::Defect];
        known.into_iter().find(|&kind| kind as u32 == code).unwrap_or(Self::Failed)
    }
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// Something went wrong that the user may be able to mend, such as a missing tool.
    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// The target cannot compile or run this correctly.
    pub fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn defect(message: impl Display) -> Self {
        Self::new(ErrorKind::Defect, message)
    }

    pub(crate) fn no_stage(context: &crate::Context, stage: &str) -> Self {
        Self::refused(format!("the {} plugin has no `{stage}` stage", context.target.name))
    }
}
