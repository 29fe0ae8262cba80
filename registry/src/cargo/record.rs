//! Remembers what a library was built from, so that using it again needs neither Cargo nor a lock.

use crate::sdk;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    sdk: u64,
    /// `None` for a file that would matter if it appeared.
    inputs: BTreeMap<PathBuf, Option<(u64, SystemTime)>>,
}

impl Record {
    /// `None` if an input changed after the build `began`, since the library may predate the change.
    pub fn of(inputs: impl Iterator<Item = PathBuf>, began: SystemTime) -> Option<Self> {
        let inputs: BTreeMap<_, _> = inputs.map(|path| (path.clone(), size_and_time(&path))).collect();
        let is_settled = inputs.values().flatten().all(|&(_, modified)| modified < began);
        is_settled.then_some(Self { sdk: sdk::DIGEST, inputs })
    }

    pub fn write(&self, file: &Path) -> io::Result<()> {
        fs::write(file, serde_json::to_vec(self)?)
    }

    /// Whether `file` holds a whole record that is still true.
    pub fn holds(file: &Path) -> bool {
        let record = fs::read(file).ok().and_then(|text| serde_json::from_slice::<Self>(&text).ok());
        record.is_some_and(|record| {
            record.sdk == sdk::DIGEST && record.inputs.iter().all(|(path, state)| size_and_time(path) == *state)
        })
    }
}

fn size_and_time(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// The sources in Cargo's `.d` file: one Makefile rule, with a backslash before each space in a path.
pub(super) fn sources(rule: &str) -> Vec<PathBuf> {
    let rule = rule.trim_end().replace("\\ ", "\0");
    rule.split(' ').skip(1).map(|word| word.replace('\0', " ").into()).collect()
}
