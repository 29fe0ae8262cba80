//! One thing to certify.

use std::path::PathBuf;

pub struct Case {
    /// Unique within a run, and usable as a relative path.
    pub name: String,
    /// A program file or a capsule folder.
    pub program: PathBuf,
    /// The folder whose `.npy` files hold its default inputs and their outputs.
    pub arrays: Option<PathBuf>,
    /// Its `capsule.yaml`.
    pub manifest: Option<PathBuf>,
    /// Whether to decline the case if any of its work is left on the CPU.
    pub must_offload: bool,
    /// What makes it fail before it starts.
    pub flaw: Option<String>,
}

impl Case {
    pub fn of_program(name: String, program: PathBuf) -> Self {
        Self { name, program, arrays: None, manifest: None, must_offload: false, flaw: None }
    }
}
