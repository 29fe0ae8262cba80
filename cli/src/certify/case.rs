//! One thing to certify.

use std::path::PathBuf;

pub struct Case {
    /// Unique within a run, and usable as a relative path.
    pub name: String,
    /// A program file or a capsule folder.
    pub program: PathBuf,
    /// The `.npy` files that hold its default inputs, in order.
    pub inputs: Vec<PathBuf>,
    /// Its `capsule.yaml`.
    pub manifest: Option<PathBuf>,
    /// Whether to decline the case if any of its work is left on the CPU.
    pub must_offload: bool,
}

impl Case {
    pub fn of_program(name: String, program: PathBuf) -> Self {
        Self { name, program, inputs: Vec::new(), manifest: None, must_offload: false }
    }
}
