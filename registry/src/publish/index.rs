//! The page that lists a remote's champions.

use super::certificate::is_rtl_on_users_word;
use super::git::{self, Mirror};
use super::{Destination, Outcome};
use crate::Error;
use crate::package::{Source, sha256};
use crate::remote::Url;
use serde_json::Value;
use std::path::Path;

/// A file of its own, since the branch may hold the target's home and its README.
const FILE: &str = "CHAMPIONS.md";

pub struct Index {
    pub remote: Url,
    pub page: String,
    pub fingerprint: String,
    mirror: Mirror,
}

impl Index {
    /// Reads the remote's branches.
    pub fn new(destination: &Destination) -> Result<Self, Error> {
        let remote = destination.remote()?;
        let mirror = Mirror::of(&remote)?;
        let branches = mirror.repository.references_glob("refs/heads/*").map_err(git::fault(&remote))?;
        let mut rows: Vec<_> = branches.flatten().filter_map(|branch| row(&mirror, &branch)).collect();
        rows.sort();
        let page = format!(
            "# Champions of {}\n\n    merlin-target-fetch {} --champion BRANCH\n\n\
             | Branch | Package | Version | Certification | Ran on RTL |\n|---|---|---|---|---|\n{}",
            destination.repository_name(),
            destination.target,
            rows.concat()
        );
        Ok(Self { remote, fingerprint: sha256(&page), page, mirror })
    }

    /// Commits the page to `branch`, whose other files stay.
    pub fn publish(&self, branch: &str, confirmation: Option<&str>) -> Result<Outcome, Error> {
        git::check_confirmed(&self.remote, &self.fingerprint, confirmation)?;
        let branch = git::reference("heads", branch)?;
        let push = || {
            let base = self.mirror.find(&branch).map(|tip| tip.tree()).transpose()?;
            let current = base.as_ref().and_then(|tree| Some(tree.get_name(FILE)?.id()));
            if current == Some(self.mirror.repository.blob(self.page.as_bytes())?) {
                return Ok(Outcome::Unchanged);
            }
            let files = [Source::text(FILE, &self.page)];
            self.mirror.commit(&branch, base, &files, "List the champions", &self.fingerprint)?;
            self.mirror.push(&[&branch]).map(|()| Outcome::Pushed)
        };
        push().map_err(git::fault(&self.remote))
    }
}

/// `None` for a branch that holds no champion.
fn row(mirror: &Mirror, branch: &git2::Reference) -> Option<String> {
    let tree = branch.peel_to_tree().ok()?;
    let read = |name: &str| -> Option<Value> {
        let entry = tree.get_path(&Path::new(".merlin").join(name)).ok()?;
        let blob = mirror.repository.find_blob(entry.id()).ok()?;
        serde_yaml::from_value(merlin_contracts::document(str::from_utf8(blob.content()).ok()?).ok()?).ok()
    };
    let (provenance, certification) = (read("provenance.yaml")?, read("certification.yaml").unwrap_or_default());
    let name = String::from_utf8_lossy(branch.shorthand_bytes()).into();
    let (tier, on_word) = (&certification["tier"], "on the publisher's word".into());
    let on_rtl = if is_rtl_on_users_word(tier) { &on_word } else { &tier["derived_from_rtl"] };
    let cells = [&name, &provenance["package_id"], &provenance["version"], &certification["status"], on_rtl];
    Some(format!("| {} |\n", cells.map(cell).join(" | ")))
}

/// Anyone with a branch writes these values, so none may become markup.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => "unknown".into(),
        Value::Bool(value) => if *value { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    format!("`{}`", text.replace(|c: char| c.is_control() || "`|".contains(c), " "))
}
