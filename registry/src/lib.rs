//! Finds target homes by name and connects to their plugins.
//!
//! Finding and listing run none of a home's code; only [`Home::connect`] does. This crate knows
//! nothing of what a plugin does inside.

mod cargo;
mod home;
#[allow(unsafe_code)]
mod library;
mod package;
mod sdk;
mod search;

pub use home::{Bundled, Home, Origin};
pub use package::{MANIFEST_FILE, Package, Products};
pub use search::Registry;

use std::path::{Path, PathBuf};

/// The environment variable that lists homes, and folders of homes.
pub const PATH_VARIABLE: &str = "MERLIN_TARGET_PATH";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no target named {name:?}; the targets are: {}. To add one, put its home on {PATH_VARIABLE}", known.join(", "))]
    UnknownTarget { name: String, known: Vec<String> },
    #[error("{} and {} are both homes of {name:?}; list only one on {PATH_VARIABLE}", first.display(), second.display())]
    Ambiguous { name: String, first: PathBuf, second: PathBuf },
    /// Something is wrong with one file or folder.
    #[error("{}: {problem}", path.display())]
    At { path: PathBuf, problem: String },
}

impl Error {
    fn at(path: &Path, problem: impl ToString) -> Self {
        Self::At { path: path.into(), problem: problem.to_string() }
    }
}
