//! One thing to certify.

use merlin_upstream::Document;
use std::path::PathBuf;

/// A program, and what lies beside it.
pub struct Case {
    /// Unique within a run, and usable as a relative path.
    pub name: String,
    pub program: Program,
    /// The folder whose `.npy` files hold its default inputs and their outputs.
    pub arrays: Option<PathBuf>,
    /// Its `capsule.yaml`.
    pub manifest: Option<PathBuf>,
    /// Whether to decline the case if any of its work is left on the CPU.
    pub must_offload: bool,
    /// What makes it fail before it starts.
    pub flaw: Option<String>,
}

pub enum Program {
    /// A program file or a capsule folder.
    File(PathBuf),
    Buffer(Box<Document>),
}

impl Case {
    pub fn new(name: String, program: Program) -> Self {
        Self { name, program, arrays: None, manifest: None, must_offload: false, flaw: None }
    }
}
