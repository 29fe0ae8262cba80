//! Fetches target homes, finds them by name and connects to their plugins; drives and publishes their packages.
//!
//! Fetching, finding and listing run none of a home's code; [`Home::connect`] and a [`Package`]'s commands do.
//! This crate knows nothing of what a plugin does inside.

mod binding;
mod cargo;
pub mod certification;
mod fetch;
mod home;
#[allow(unsafe_code)]
mod library;
mod lock;
mod name;
mod package;
mod places;
pub mod publish;
mod remote;
mod sdk;
mod search;
mod site;
mod trust;

pub use binding::Binding;
pub use cargo::supply_crates;
pub use fetch::{Fetch, Fetched, Progress};
pub use home::{Bundled, Home, Origin};
pub use package::{FreshCopy, MANIFEST_FILE, Omission, Package, Products, Programs};
pub use places::Places;
pub use remote::Url;
pub use search::{Broken, Registry};
pub use site::Site;
pub use trust::Trust;

use std::path::{Path, PathBuf};

/// The environment variable that lists homes, and folders of homes.
pub const PATH_VARIABLE: &str = "MERLIN_TARGET_PATH";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no target named {name:?}; the targets are: {}. To add one, run merlin-target-fetch, or put its home on {PATH_VARIABLE}", known.join(", "))]
    UnknownTarget { name: String, known: Vec<String> },
    #[error("{} and {} are both homes of {name:?}; list only one on {PATH_VARIABLE}", first.display(), second.display())]
    Ambiguous { name: String, first: PathBuf, second: PathBuf },
    #[error("{problem}; repair that fetched home, or remove it")]
    Broken { problem: String },
    #[error("{} holds code that you did not fetch; read it, then allow it with `merlin target trust {name}`", folder.display())]
    Untrusted { name: String, folder: PathBuf },
    #[error("{0:?} is not a target's name: begin with a letter or digit, and use only those, `_`, `-` and `.`")]
    BadName(String),
    #[error("cannot fetch {url}: {problem}")]
    Fetch { url: Url, problem: String },
    #[error("{0}")]
    Publish(String),
    #[error(transparent)]
    File(#[from] merlin_contracts::FileError),
    /// Something is wrong with one file or folder.
    #[error("{}: {problem}", path.display())]
    At { path: PathBuf, problem: String },
}

impl Error {
    fn at(path: &Path, problem: impl ToString) -> Self {
        Self::At { path: path.into(), problem: problem.to_string() }
    }
}
