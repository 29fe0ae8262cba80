//! A target's packages: their ranking, and the changes that the publisher makes to their manifests.

use super::{GENERATOR, certificate, check_name, refusal, timestamp};
use crate::{Error, MANIFEST_FILE, Package};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// From the strongest.
const STATUSES: [&str; 3] = ["rtl_certified", "k1_verified", "spike_verified"];

/// The folder `<artifacts>/targets/<target>`.
pub struct Shelf {
    target: String,
    folder: PathBuf,
}

#[derive(Clone)]
pub struct Candidate {
    pub package: Package,
    /// The whole manifest, for the keys that only publishing reads.
    pub(super) document: Value,
}

impl Shelf {
    pub fn new(artifacts: &Path, target: &str) -> Result<Self, Error> {
        check_name("target", target)?;
        Ok(Self { target: target.into(), folder: artifacts.join("targets").join(target) })
    }

    /// Every package, the champion first.
    pub fn ranked(&self) -> Result<Vec<Candidate>, Error> {
        let empty = || Error::at(&self.folder, "there is no package here; `materialize --source DIR` installs one");
        let folders = fs::read_dir(&self.folder).map_err(|_| empty())?.flatten();
        let folders = folders.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let folders = folders.map(|entry| entry.path()).filter(|folder| folder.join(MANIFEST_FILE).is_file());
        let mut candidates = folders.map(|folder| self.open(&folder)).collect::<Result<Vec<_>, _>>()?;
        rank(&mut candidates);
        if candidates.is_empty() { Err(empty()) } else { Ok(candidates) }
    }

    /// The package of that name, or else the best.
    pub fn champion(&self, name: Option<&str>) -> Result<Candidate, Error> {
        let candidates = self.ranked()?;
        let known: Vec<_> = candidates.iter().map(|candidate| candidate.package.id()).collect();
        let is_wanted = |candidate: &Candidate| {
            name.is_none_or(|name| candidate.package.id() == name || candidate.package.folder.ends_with(name))
        };
        candidates.into_iter().find(is_wanted).ok_or_else(|| {
            let (name, known) = (name.unwrap_or_default(), known.join(", "));
            Error::at(&self.folder, format!("there is no package {name:?}; the packages are: {known}"))
        })
    }

    /// Flags `champion`, and no other.
    pub fn promote(&self, champion: &mut Candidate) -> Result<(), Error> {
        for mut other in self.ranked()? {
            if other.flag() == Some(true) && other.package.folder != champion.package.folder {
                other.record(json!({"champion": false}))?;
            }
        }
        champion.record(json!({"champion": true, "promoted_at": timestamp(), "promoted_by": GENERATOR}))
    }

    /// Copies a package here, with no certification and not as the champion. Returns its folder.
    pub fn materialize(&self, source: &Path, id: Option<&str>, execute: bool) -> Result<PathBuf, Error> {
        let mut candidate = self.open(source)?;
        let id = id.map_or_else(|| candidate.package.id(), String::from);
        check_name("package", &id)?;
        let destination = self.folder.join(&id);
        if destination.exists() {
            return Err(Error::at(&destination, "it exists; remove it, or choose another id with «champion»"));
        }
        if execute {
            let fault = |error| Error::at(&destination, error);
            fs::create_dir_all(&self.folder).map_err(fault)?;
            let staging = tempfile::tempdir_in(&self.folder).map_err(fault)?;
            let copy = staging.path().join("package");
            candidate.package.copy_to(&copy)?;
            candidate.package.folder.clone_from(&copy);
            candidate.document["package_id"] = id.into();
            candidate.forget_certification();
            candidate.record(json!({"champion": false}))?;
            fs::rename(copy, &destination).map_err(fault)?;
        }
        Ok(destination)
    }

    fn open(&self, folder: &Path) -> Result<Candidate, Error> {
        let package = Package::open(folder)?;
        if package.manifest.target != self.target {
            return Err(package.fault(format!("it is for {:?}, not {}", package.manifest.target, self.target)));
        }
        let document = serde_json::to_value(&package.manifest).map_err(|error| package.fault(error))?;
        if !matches!(document["publication"], Value::Null | Value::Object(_)) {
            return Err(package.fault("its `publication` must be a mapping"));
        }
        Ok(Candidate { package, document })
    }
}

fn rank(candidates: &mut [Candidate]) {
    let has_one_flag = candidates.iter().filter(|candidate| candidate.flag() == Some(true)).count() == 1;
    candidates.sort_by_cached_key(|candidate| {
        let version: Vec<u64> = candidate.version().split('.').map(|part| part.parse().unwrap_or(0)).collect();
        (
            !(has_one_flag && candidate.flag() == Some(true)),
            candidate.flag() == Some(false),
            STATUSES.iter().position(|status| *status == candidate.status()).unwrap_or(STATUSES.len()),
            candidate.cycles().unwrap_or(u64::MAX),
            Reverse((version, candidate.lineage_depth(), candidate.document["timestamp"].as_str().map(String::from))),
            candidate.package.id(),
        )
    });
}

impl Candidate {
    pub fn status(&self) -> &str {
        self.package.manifest.status.as_deref().unwrap_or_default()
    }

    pub fn version(&self) -> String {
        self.package.manifest.version.as_ref().map_or("0".into(), ToString::to_string)
    }

    pub fn flag(&self) -> Option<bool> {
        self.document["publication"]["champion"].as_bool()
    }

    pub fn cycles(&self) -> Option<u64> {
        let holders = ["certification", "oracle", "publication"].map(|key| &self.document[key]);
        holders.into_iter().chain([&self.document]).find_map(|holder| holder["cycles"].as_u64())
    }

    pub(super) fn lineage_depth(&self) -> u64 {
        self.document["lineage"]["depth"].as_u64().unwrap_or(0)
    }

    pub(super) fn certification_run(&self) -> String {
        let status = if self.status().is_empty() { "unknown" } else { self.status() };
        self.document["publication"]["certified_by_run"].as_str().map_or(format!("recorded-{status}"), String::from)
    }

    pub(super) fn forget_certification(&mut self) {
        self.package.manifest.status = None;
        if let Some(manifest) = self.document.as_object_mut() {
            manifest.shift_remove("status");
        }
        if let Some(publication) = self.document.get_mut("publication").and_then(Value::as_object_mut) {
            publication.retain(|key, _| !certificate::KEYS.contains(&key.as_str()));
        }
    }

    /// Sets keys of `publication`, and replaces the manifest in one step.
    pub(super) fn record(&mut self, entries: Value) -> Result<(), Error> {
        for (key, value) in entries.as_object().into_iter().flatten() {
            self.document["publication"][key] = value.clone();
        }
        let (path, text) = (self.package.folder.join(MANIFEST_FILE), self.package.manifest_text(&self.document)?);
        let replace = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.package.folder)?;
            file.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
            file.write_all(text.as_bytes())?;
            file.persist(&path).map_err(|failure| failure.error)
        };
        replace().map(drop).map_err(|error| refusal(format!("cannot write {}: {error}", path.display())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each manifest outranks the next, though its name sorts later.
    #[track_caller]
    fn check_order(manifests: &[&str]) {
        let artifacts = tempfile::tempdir().unwrap();
        let shelf = Shelf::new(artifacts.path(), "npu").unwrap();
        let names: Vec<_> = (0..manifests.len()).rev().map(|number| format!("p{number}")).collect();
        for (name, manifest) in names.iter().zip(manifests) {
            fs::create_dir_all(shelf.folder.join(name)).unwrap();
            fs::write(shelf.folder.join(name).join(MANIFEST_FILE), format!("{{target: npu, {manifest}}}")).unwrap();
        }
        assert_eq!(shelf.ranked().unwrap().iter().map(|best| best.package.id()).collect::<Vec<_>>(), names);
    }

    #[test]
    fn each_criterion_outweighs_those_after_it() {
        check_order(&[
            "publication: {champion: true}",
            "status: rtl_certified",
            "status: k1_verified, cycles: 1",
            "status: spike_verified, oracle: {cycles: 9}",
            "status: spike_verified, cycles: 10, version: 11",
            "version: 10",
            "version: 9, lineage: {depth: 2}",
            "version: 9, timestamp: '20260102'",
            "version: 9, timestamp: '20260101'",
            "status: rtl_certified, publication: {champion: false}",
        ]);
    }

    #[test]
    fn two_flags_decide_nothing() {
        check_order(&["version: 3", "version: 2, publication: {champion: true}", "publication: {champion: true}"]);
    }
}
