//! What the records of `merlin gate` show about a package.

use super::{Candidate, refusal};
use crate::certification::{Case, REFERENCE, Record, Status, USERS_COMMAND, USERS_WORD};
use crate::package::sha256;
use crate::{Error, Programs};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

const MAX_RECORD_BYTES: u64 = 16 << 20;

pub struct Certificate {
    /// That of the weakest case.
    pub status: Status,
    /// Named after the records' contents.
    pub run: String,
    records: Vec<Record>,
    /// `None` if a record does not say.
    outside_programs: Option<Programs>,
}

impl Certificate {
    /// Reads one record, or one for each shard.
    pub fn read(candidate: &Candidate, files: &[PathBuf]) -> Result<Self, Error> {
        let package = &candidate.package;
        let (id, digest) = (package.id(), package.digest()?);
        let (mut records, mut texts, mut programs) = (Vec::new(), BTreeSet::new(), Programs::new());
        for file in files {
            let text = read_record(file).map_err(|error| Error::at(file, error))?;
            let record = Record::from_json(&text).map_err(|error| Error::at(file, error))?;
            let again = format!("gate again with «backend {}»", package.folder.display());
            if record.target != package.manifest.target || record.package.as_ref() != Some(&id) {
                return Err(Error::at(file, format!("this record is not of package {id}; {again}")));
            }
            if record.package_sha256.as_ref() != Some(&digest) {
                return Err(Error::at(file, format!("package {id} has changed since this record was made; {again}")));
            }
            if record.layer.is_some() {
                return Err(Error::at(file, format!("this record is of one layer alone; {again}, without --layer")));
            }
            if let Some(doubt) = doubt_about_programs(candidate, record.outside_programs.as_ref())? {
                return Err(Error::at(file, format!("package {id}: {doubt}; {again}")));
            }
            programs.extend(record.outside_programs.clone().unwrap_or_default());
            if texts.insert(text) {
                records.push(record);
            }
        }
        check_shards(&records)?;
        let cases: Vec<_> = records.iter().flat_map(|record| record.cases.clone()).collect();
        let outside_programs = records.iter().all(|record| record.outside_programs.is_some()).then_some(programs);
        let run = format!("gate-{}", &sha256(texts.into_iter().collect::<String>())[..12]);
        Ok(Self { status: Status::weakest(&cases), run, records, outside_programs })
    }

    /// What limits its worth, a line for each.
    pub fn caveats(&self) -> Vec<String> {
        let outside = self.outside_programs.iter().flatten();
        let outside =
            outside.map(|(name, digest)| format!("holds only with {} of SHA-256 {digest}", name.escape_debug()));
        let caveats = [
            (!self.cases().any(Case::ran_kernel), "no kernel ran"),
            (self.is_rtl_on_users_word(), USERS_WORD),
            (self.is_approximate(), "results were allowed to move («approximate»)"),
        ];
        caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, caveat)| caveat.into()).chain(outside).collect()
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
        let oracles: BTreeSet<_> = self.cases().filter_map(highest).collect();
        let on_word = on_rtl && self.is_rtl_on_users_word();
        // A value may be a path, whose folders are this machine's business.
        let option = |(key, value): (&String, &String)| format!("{key}={}", value.rsplit('/').next().unwrap_or(value));
        let options: BTreeSet<_> = self.records.iter().flat_map(|record| &record.options).map(option).collect();
        // Cycles from anything but RTL are an estimate, which must not decide a ranking.
        let cycles = self.cases().map(|case| case.metrics.get("cycles"));
        candidate.record(json!({
            "certification": if self.status >= Status::Passed { "pass".into() } else { self.status.to_string() },
            "certified_by_run": self.run,
            "payload_sha256": candidate.package.digest()?,
            "cycles": cycles.sum::<Option<u64>>().filter(|_| on_rtl),
            "tier": {
                "derived_from_rtl": on_rtl,
                "rtl_on_users_word": on_word,
                "cycle_accurate": on_rtl && !on_word,
                "oracles": oracles,
            },
            "options": options,
            "approximate": self.is_approximate(),
            "outside_programs": self.outside_programs,
            "rungs": self.cases().map(rung).collect::<Vec<_>>(),
        }))
    }

    fn cases(&self) -> impl Iterator<Item = &Case> {
        self.records.iter().flat_map(|record| &record.cases)
    }

    fn is_rtl_on_users_word(&self) -> bool {
        self.cases().any(Case::is_rtl_on_users_word)
    }

    fn is_approximate(&self) -> bool {
        self.records.iter().any(|record| record.approximate)
    }
}

/// The keys of a manifest's `publication` that [`Certificate::record`] writes.
pub(super) const KEYS: [&str; 9] = [
    "certification",
    "certified_by_run",
    "payload_sha256",
    "cycles",
    "tier",
    "options",
    "approximate",
    "outside_programs",
    "rungs",
];

impl Candidate {
    /// Why the package may not be published, if it may not. Its manifest must hold a certificate, not just a claim.
    pub fn objection(&self) -> Result<Option<String>, Error> {
        let publication = &self.document["publication"];
        let rungs = publication["rungs"].as_array().map_or(&[][..], Vec::as_slice);
        let ran_kernel = |rung: &Value| rung["oracle"].as_str().is_some_and(|oracle| oracle != REFERENCE);
        let (Some(certified), Some(recorded)) =
            (publication["payload_sha256"].as_str(), publication["certification"].as_str())
        else {
            return Ok(Some("it has no record of a gate".into()));
        };
        Ok(if certified != self.package.digest()? {
            Some("it has changed since its certification was recorded".into())
        } else if recorded != "pass" {
            Some(format!("its certification is {recorded}"))
        } else if rungs.is_empty() || !rungs.iter().all(ran_kernel) {
            Some("its gate did not run its kernels".into())
        } else if self.status() == "rtl_certified" && publication["tier"]["derived_from_rtl"] != true {
            Some("its status says rtl_certified, but its gate did not run on RTL".into())
        } else {
            doubt_about_programs(self, Programs::deserialize(&publication["outside_programs"]).ok().as_ref())?
        })
    }
}

/// Of a certificate's `tier`. The first certificates have only the oracle's name to tell by.
pub(super) fn is_rtl_on_users_word(tier: &Value) -> bool {
    let by_oracle = || tier["oracles"].as_array().is_some_and(|oracles| oracles.contains(&USERS_COMMAND.into()));
    tier["derived_from_rtl"] == true && tier["rtl_on_users_word"].as_bool().unwrap_or_else(by_oracle)
}

/// Why the programs that a gate ran outside the package may not be those that it runs now.
fn doubt_about_programs(candidate: &Candidate, gated: Option<&Programs>) -> Result<Option<String>, Error> {
    let changed = |name: &str| format!("it was gated with {}, which is now missing or another", name.escape_debug());
    let unknown = || "it seems to run programs from outside, and its gate did not record which".into();
    Ok(match gated {
        Some(programs) => candidate.package.changed_program(programs).map(changed),
        None => candidate.package.may_run_outside_programs()?.then(unknown),
    })
}

/// A link to a pipe or a device would never end.
fn read_record(path: &Path) -> io::Result<String> {
    let data = path.metadata()?;
    if !data.is_file() || data.len() > MAX_RECORD_BYTES {
        return Err(io::Error::other(format!("expected a regular file of at most {} MiB", MAX_RECORD_BYTES >> 20)));
    }
    fs::read_to_string(path)
}

/// A shard that is left out could hide a failure, and so could one of another gate in its place.
fn check_shards(records: &[Record]) -> Result<(), Error> {
    let mut gates = BTreeMap::<_, BTreeSet<_>>::new();
    for record in records {
        if let Some((index, count)) = record.shard.as_deref().and_then(|shard| shard.split_once('/')) {
            gates.entry((count, record.cases_in_all_shards, &record.options)).or_default().insert(index);
        }
    }
    for ((count, ..), given) in gates.iter().map(|(gate, indices)| (gate, indices.len())) {
        if count.parse() != Ok(given) {
            let remedy = "give a «record» for each, all from the same cases and options";
            return Err(refusal(format!("the records cover {given} of {count} shards; {remedy}")));
        }
    }
    Ok(())
}
