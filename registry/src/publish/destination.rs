//! Where a champion goes: the flag, else the environment, else `publish.yaml`.

use super::{Candidate, refusal};
use crate::remote::Url;
use crate::{Error, name};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::env;
use std::path::Path;

const DEFAULT_CONFIG: &str = "publish.yaml";
const BASELINES: [&str; 2] = ["hand_v0", "hand_v0_int8"];

pub struct Destination {
    pub(super) target: String,
    remote: Option<String>,
    config: Config,
}

/// Each is by target, and `branches` then by package.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    targets: BTreeMap<String, String>,
    branches: BTreeMap<String, BTreeMap<String, String>>,
    repo_names: BTreeMap<String, String>,
}

impl Destination {
    pub fn new(target: &str, remote: Option<&str>, config: Option<&Path>) -> Result<Self, Error> {
        let file = config.or(Some(Path::new(DEFAULT_CONFIG)).filter(|file| file.exists()));
        let config = file.map(read_yaml).transpose()?.unwrap_or_default();
        Ok(Self { target: target.into(), remote: remote.map(String::from), config })
    }

    pub fn remote(&self) -> Result<Url, Error> {
        let configured = || self.config.targets.get(&self.target).cloned();
        let remote = self.remote.clone().or_else(|| self.setting("REMOTE")).or_else(configured).ok_or_else(|| {
            let variable = self.variable("REMOTE");
            refusal(format!(
                "no remote is set; give --remote, set {variable}, or list it under `targets` in publish.yaml"
            ))
        })?;
        Url::new(remote).resolved().map_err(refusal)
    }

    pub fn branch(&self, candidate: &Candidate, flag: Option<&str>) -> Result<String, Error> {
        let id = candidate.package.id();
        let configured = || self.config.branches.get(&self.target)?.get(&id).cloned();
        if let Some(branch) = flag.map(String::from).or_else(|| self.setting("BRANCH")).or_else(configured) {
            return Ok(branch);
        }
        if !BASELINES.contains(&id.as_str()) && candidate.document["publication"]["role"] != "baseline" {
            return Ok(format!("stable/{id}"));
        }
        let file = Some(candidate.package.folder.join("knobs.yaml")).filter(|file| file.exists());
        let knobs: serde_yaml::Value = file.as_deref().map(read_yaml).transpose()?.unwrap_or_default();
        Ok(match knobs["dtype_strategy"].as_str() {
            None | Some("" | "fp32") => "baseline".into(),
            Some(dtype) => format!("baseline-{dtype}"),
        })
    }

    pub(super) fn repository_name(&self) -> String {
        let configured = || self.config.repo_names.get(&self.target).cloned();
        self.setting("REPO_NAME").or_else(configured).unwrap_or_else(|| format!("{}-mlir", self.target))
    }

    fn setting(&self, key: &str) -> Option<String> {
        env::var(self.variable(key)).ok().filter(|value| !value.is_empty())
    }

    fn variable(&self, key: &str) -> String {
        format!("MERLIN_PUBLISH_{key}_{}", name::in_variable(&self.target))
    }
}

fn read_yaml<T: serde::de::DeserializeOwned>(file: &Path) -> Result<T, Error> {
    let text = merlin_contracts::read_yaml(file).map_err(|error| Error::at(file, error))?;
    serde_yaml::from_str(&text).map_err(|error| Error::at(file, error))
}
