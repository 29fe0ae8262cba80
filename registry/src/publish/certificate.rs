//! What the records of `merlin gate` show about a package.

use super::{Candidate, refusal};
use crate::Error;
use crate::package::sha256;
use merlin_certification::{Case, Record, Status};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

const MAX_RECORD_BYTES: u64 = 16 << 20;

pub struct Certificate {
    /// That of the weakest case.
    pub status: Status,
    /// Named after the records' contents.
    pub run: String,
    cases: Vec<Case>,
}

impl Certificate {
    /// Reads one record, or one for each shard.
    pub fn read(candidate: &Candidate, files: &[PathBuf]) -> Result<Self, Error> {
        let package = &candidate.package;
        let (id, digest) = (package.id(), package.digest()?);
        let (mut cases, mut texts, mut shards) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for file in files {
            let text = read_record(file).map_err(|error| Error::at(file, error))?;
            let record = Record::from_json(&text).map_err(|error| Error::at(file, error))?;
            let again = format!("gate again with --backend {}", package.folder.display());
            if record.target != package.manifest.target || record.package.as_ref() != Some(&id) {
                return Err(Error::at(file, format!("this record is not of package {id}; {again}")));
            }
            if record.package_sha256.as_ref() != Some(&digest) {
                return Err(Error::at(file, format!("package {id} has changed since this record was made; {again}")));
            }
            shards.extend(record.shard);
            if texts.insert(text) {
                cases.extend(record.cases);
            }
        }
        check_shards(&shards)?;
        let run = format!("gate-{}", &sha256(texts.into_iter().collect::<String>())[..12]);
        Ok(Self { status: Status::weakest(&cases), run, cases })
    }

    /// Replaces whatever the manifest said of the package's certification.
    pub fn record(&self, candidate: &mut Candidate) -> Result<(), Error> {
        let on_rtl = self.status == Status::Certified;
        candidate.forget_certification();
        if on_rtl {
            candidate.document["status"] = "rtl_certified".into();
        }
        let highest = |case: &Case| case.tiers.iter().max_by_key(|run| run.tier).map(|run| run.oracle.clone());
        let rung = |case: &Case| json!({"rung": case.name, "status": case.status, "oracle": highest(case)});
        let oracles: BTreeSet<_> = self.cases.iter().filter_map(highest).collect();
        // Cycles from anything but RTL are an estimate, which must not decide a ranking.
        let cycles = self.cases.iter().map(|case| case.metrics.get("cycles"));
        candidate.record(json!({
            "certification": if self.status >= Status::Passed { "pass".into() } else { self.status.to_string() },
            "certified_by_run": self.run,
            "payload_sha256": candidate.package.digest()?,
            "cycles": cycles.sum::<Option<u64>>().filter(|_| on_rtl),
            "tier": {"derived_from_rtl": on_rtl, "cycle_accurate": on_rtl, "oracles": oracles},
            "rungs": self.cases.iter().map(rung).collect::<Vec<_>>(),
        }))
    }
}

/// A link to a pipe or a device would never end.
fn read_record(path: &Path) -> io::Result<String> {
    let data = path.metadata()?;
    if !data.is_file() || data.len() > MAX_RECORD_BYTES {
        return Err(io::Error::other(format!("expected a regular file of at most {} MiB", MAX_RECORD_BYTES >> 20)));
    }
    fs::read_to_string(path)
}

/// A shard that is left out could hide a failure.
fn check_shards(shards: &BTreeSet<String>) -> Result<(), Error> {
    for (_, count) in shards.iter().filter_map(|shard| shard.split_once('/')) {
        let given = shards.iter().filter(|shard| shard.ends_with(&format!("/{count}"))).count();
        if count.parse() != Ok(given) {
            return Err(refusal(format!("the records cover {given} of {count} shards; give a --record for each")));
        }
    }
    Ok(())
}
