//! Picks the front end for a path.

use merlin_buffer::CommandBuffer;
use std::fmt;
use std::path::{Path, PathBuf};

/// What the user can tell an importer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Shapes that fix dynamic sizes. Those without a name bind to the inputs in order.
    pub input_shapes: Vec<(Option<String>, Vec<usize>)>,
}

/// Why a program cannot be read. Prints as `file: place: cause; next step`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ImportError {
    pub file: PathBuf,
    /// A line or a node.
    pub place: Option<String>,
    pub cause: String,
    pub next_step: Option<String>,
}

impl ImportError {
    pub fn new(file: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self { file: file.into(), place: None, cause: cause.to_string(), next_step: None }
    }

    pub fn at(self, place: impl Into<String>) -> Self {
        Self { place: Some(place.into()), ..self }
    }

    pub fn next_step(self, next_step: impl Into<String>) -> Self {
        Self { next_step: Some(next_step.into()), ..self }
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.file.display())?;
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.cause)?;
        self.next_step.iter().try_for_each(|step| write!(f, "; {step}"))
    }
}

/// Reads an ONNX model, an MLIR file, a command buffer or a capsule folder.
pub fn load(path: &Path, _options: &Options) -> Result<CommandBuffer, ImportError> {
    Err(ImportError::new(path, "no front end reads this file"))
}
