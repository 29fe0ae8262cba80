//! The certification record: what `merlin gate` and `merlin target test` ran, and what they found.
//!
//! Users store records, so a change that an older reader would misread raises [`FORMAT_VERSION`].

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;

pub const FORMAT_VERSION: u32 = 1;

/// The oracle of L0, which runs no kernel.
pub const REFERENCE: &str = "reference";

/// The caveat on a tier whose simulator is a command of the user's.
pub const USERS_WORD: &str = "that the simulator is RTL is only the user's word («set rtl=true»)";
/// The oracle of a simulator that is the user's own command.
pub const USERS_COMMAND: &str = "cmd";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format_version: u32,
    pub merlin_version: String,
    pub target: String,
    /// The id of the champion package that compiled the cases; absent if the target's plugin did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The digest of that package, which ties the record to the very files that were gated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package_sha256: Option<String>,
    /// The SHA-256 of each program outside that package which it runs or names. Absent if nobody looked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside_programs: Option<BTreeMap<String, String>>,
    /// The target's options.
    pub options: BTreeMap<String, String>,
    /// Whether `--approximate` let results move from the exact ones.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub approximate: bool,
    /// The value of `--layer`, if only that layer of each case was built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    /// The weakest status of any case.
    pub status: Status,
    /// The tiers that were asked for. Each case lists those that ran.
    pub tiers: Vec<Tier>,
    pub seed: u64,
    /// `i/n`, if the record covers only a share of the cases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<String>,
    /// How many cases the shards have between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases_in_all_shards: Option<usize>,
    pub cases: Vec<Case>,
    /// Conformance cases that the contract rules out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub never: Vec<Exclusion>,
    /// Conformance cases that the hardware allows, but that nothing shows to work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_yet: Vec<Exclusion>,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Failed,
    /// The target refused to compile the case.
    Declined,
    /// Right on every tier that ran, but the kernel, or a tier that the case requires, did not run.
    Incomplete,
    /// Right on every tier that the case requires, none of which ran on RTL.
    Passed,
    /// Right on every tier that the case requires, and on RTL.
    Certified,
}

/// A rung of the ladder of oracles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tier {
    /// The lowered program against the imported one, both in the reference interpreter.
    L0,
    /// The compiled program on the plugin's own model, and its instruction classes.
    L1,
    /// A functional simulator of the instruction set.
    L2,
    /// Elaborated RTL. The tiers above are other engines for it.
    L3,
    L4,
    L5,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub status: Status,
    /// Why the case failed or was declined.
    #[serde(default)]
    pub problems: Vec<String>,
    /// How many sets of inputs each tier saw.
    pub samples: usize,
    /// The tiers that ran to a verdict.
    pub tiers: Vec<TierRun>,
    /// The tiers that the case requires and that did not run.
    pub missing_tiers: Vec<Tier>,
    /// Of the first sample, on the highest tier that ran. `cycles` appears only where something models time.
    pub metrics: BTreeMap<String, u64>,
    /// The accelerator's instructions over the first sample, if a simulator counted them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instruction_classes: Option<BTreeMap<String, u64>>,
    /// The results that `--approximate` moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approximation: Vec<Moved>,
    /// Present if the target computes in an arithmetic of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
}

/// How far that arithmetic is from the program's own, over all samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    pub results: Vec<Deviation>,
    /// The layer that moves most on the same operands, and its relative error.
    pub worst_layer: String,
    pub worst_layer_error: f64,
}

/// One result beside its ideal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deviation {
    pub name: String,
    /// The length of the error over that of the ideal.
    pub relative_error: f64,
    pub largest_error: f64,
}

/// One result beside its exact form, over all samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub name: String,
    pub values: usize,
    pub changed: usize,
    /// Absent if it is not finite.
    pub largest_difference: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TierRun {
    pub tier: Tier,
    /// What ran the case, in its own words.
    pub oracle: String,
    pub derived_from_rtl: bool,
    /// Whether that rests on the option `rtl=true` alone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rtl_on_users_word: bool,
    pub passed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exclusion {
    pub name: String,
    pub reason: String,
}

/// Why a text is not a record. The caller knows which file it was.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a certification record: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the record has format version {0}, but this merlin reads version {FORMAT_VERSION}; gate the cases again")]
    Version(u32),
}

impl Record {
    pub fn from_json(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            format_version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Header>(text)?.format_version {
            FORMAT_VERSION => Ok(serde_json::from_str(text)?),
            other => Err(Error::Version(other)),
        }
    }
}

impl Case {
    pub fn ran_kernel(&self) -> bool {
        self.tiers.iter().any(|run| run.tier > Tier::L0)
    }

    /// Whether it ran on RTL, but only by the user's account of their own command.
    pub fn is_rtl_on_users_word(&self) -> bool {
        // The first records have only the oracle's name to tell by.
        let on_word = |run: &TierRun| run.rtl_on_users_word || run.oracle == USERS_COMMAND;
        let mut on_rtl = self.tiers.iter().filter(|run| run.derived_from_rtl).peekable();
        on_rtl.peek().is_some() && on_rtl.all(on_word)
    }

    /// The strongest status that its runs bear out. The first records call a case passed on L0 alone.
    pub fn status_shown(&self) -> Status {
        if !self.problems.is_empty() || self.tiers.iter().any(|run| !run.passed) {
            if self.status == Status::Declined { Status::Declined } else { Status::Failed }
        } else if !self.missing_tiers.is_empty() || !self.ran_kernel() {
            Status::Incomplete
        } else if self.tiers.iter().any(|run| run.derived_from_rtl) {
            Status::Certified
        } else {
            Status::Passed
        }
    }
}

impl Status {
    /// With no case, nothing has been shown.
    pub fn weakest(cases: &[Case]) -> Self {
        cases.iter().map(|case| case.status.min(case.status_shown())).min().unwrap_or(Self::Incomplete)
    }

    /// Whether every tier that was asked for passed.
    pub fn is_success(self) -> bool {
        self >= Self::Incomplete
    }
}

impl Tier {
    pub const ALL: [Self; 6] = [Self::L0, Self::L1, Self::L2, Self::L3, Self::L4, Self::L5];

    pub fn needs_rtl(self) -> bool {
        self >= Self::L3
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 wrote it. Every later merlin must read this text or refuse it by its version.
    const STORED: &str = r#"{"format_version": 1, "merlin_version": "0.1.0", "target": "npu", "options": {},
        "status": "incomplete", "tiers": ["L0"], "seed": 0, "added_later": true,
        "cases": [{"name": "a", "status": "incomplete", "samples": 4, "missing_tiers": ["L3"], "metrics": {},
                   "tiers": [{"tier": "L0", "oracle": "reference", "derived_from_rtl": false, "passed": true}]}]}"#;

    #[test]
    fn a_stored_record_is_read() {
        let record = Record::from_json(&format!("\u{feff}{STORED}")).unwrap();
        assert_eq!((Status::weakest(&record.cases), record.cases[0].missing_tiers[0]), (Status::Incomplete, Tier::L3));
    }

    #[test]
    fn a_stored_pass_counts_only_if_the_kernel_ran() {
        let passed = STORED.replace("incomplete", "passed").replace(r#"["L3"]"#, "[]");
        let status = |text: &str| Status::weakest(&Record::from_json(text).unwrap().cases);
        assert_eq!((status(&passed), status(&passed.replace("L0", "L1"))), (Status::Incomplete, Status::Passed));
    }

    #[test]
    fn a_contract_may_name_each_tier() {
        assert_eq!(Tier::ALL.map(|tier| tier.to_string()), merlin_contracts::TIERS);
    }

    #[test]
    fn another_version_is_refused_before_its_shape_is_judged() {
        assert!(matches!(Record::from_json(r#"{"format_version": 2}"#), Err(Error::Version(2))));
    }
}
