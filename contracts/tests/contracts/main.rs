//! Tests of the crate through its public interface.

mod corpus;
mod making;
mod models;
mod params;
mod validation;

use merlin_contracts::{Folder, Validation};
use std::fs;
use std::path::Path;
use tempfile::TempDir;

/// A folder with these files.
fn tree(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::with_prefix("contracts é ").unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn nowhere(_: &str) -> Option<Folder> {
    None
}

fn validate(path: &Path) -> Validation {
    let mut validation = Validation::default();
    validation.path(path, &nowhere);
    validation
}

fn yaml(text: &str) -> serde_yaml::Value {
    serde_yaml::from_str(text).unwrap()
}
