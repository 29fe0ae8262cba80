//! Chooses a target's champion among its packages, and publishes it as a branch and a tag.

mod certificate;
mod destination;
mod git;
mod index;
mod release;
mod shelf;

pub use certificate::Certificate;
pub use destination::Destination;
pub use index::Index;
pub use release::{Outcome, Release};
pub use shelf::{Candidate, Shelf};

use crate::Error;

const GENERATOR: &str = "merlin-target-publish";

fn refusal(problem: impl ToString) -> Error {
    Error::Publish(problem.to_string())
}

fn check_name(what: &str, name: &str) -> Result<(), Error> {
    let unfit = || refusal(format!("{name:?} cannot name a {what}; use letters, digits, `_`, `-` and `.`"));
    crate::name::is_plain(name).then_some(()).ok_or_else(unfit)
}

/// In UTC, as `20260902T221454Z`.
fn timestamp() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string().replace(['-', ':'], "")
}

fn yaml(value: &impl serde::Serialize) -> Result<String, Error> {
    serde_yaml::to_string(value).map_err(refusal)
}
