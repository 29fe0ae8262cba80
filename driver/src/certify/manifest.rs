//! What `capsule.yaml` demands of a run.

use super::keys;
use super::ladder;
use super::policy::{Compare, Policy};
use crate::error::{Context, Result};
use merlin_contracts::Contract;
use merlin_plugin::Metrics;
use merlin_registry::certification::Tier;
use serde::Deserialize;
use std::path::Path;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    required_oracle_tiers: Vec<Tier>,
    verilator: Need,
    vcs: Need,
    firesim: Need,
    pub expected: Classes,
    pub semantic: Semantic,
    numeric_policy: Option<NumericPolicy>,
    operation: Operation,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Need {
    Required,
    #[default]
    Optional,
    Unavailable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Classes {
    instruction_classes: Vec<String>,
    forbidden_classes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Semantic {
    pub must_accelerate: bool,
}

#[derive(Deserialize)]
struct NumericPolicy {
    compare: Compare,
    atol: Option<f64>,
    rtol: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Operation {
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
struct Attributes {
    bound_lsb: Option<u32>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let text = merlin_contracts::read_yaml(path)?;
            let document = merlin_contracts::document(&text)?;
            keys::check(&document)?;
            // Only the text tells where a wrong value is, and only the document has merged what `<<` names.
            Self::deserialize(document)
                .map_err(|error| serde_yaml::from_str::<Self>(&text).err().unwrap_or(error).into())
        };
        read().with_context(|| path.display().to_string())
    }

    /// Those that it lists, and those of the simulators that it requires by name.
    pub fn required_tiers(&self, contract: &Contract) -> Vec<Tier> {
        let named = [
            ("verilator", &self.verilator, Tier::L3),
            ("vcs", &self.vcs, Tier::L4),
            ("firesim", &self.firesim, Tier::L5),
        ];
        let named = named.into_iter().filter(|(_, need, _)| **need == Need::Required);
        let named = named.map(|(simulator, _, usual)| ladder::tier_of(contract, simulator).unwrap_or(usual));
        self.required_oracle_tiers.iter().copied().chain(named).collect()
    }

    /// A bound that the capsule leaves out is zero.
    pub fn policy(&self) -> Option<Policy> {
        let NumericPolicy { compare, atol, rtol } = self.numeric_policy.as_ref()?;
        Some(match compare {
            Compare::ExactInt => Policy::EXACT,
            Compare::BoundedInt => {
                Policy { absolute: self.operation.attributes.bound_lsb.unwrap_or(0).into(), relative: 0.0 }
            }
            Compare::ToleranceFloat => Policy { absolute: atol.unwrap_or(0.0), relative: rtol.unwrap_or(0.0) },
        })
    }
}

impl Classes {
    pub fn is_empty(&self) -> bool {
        self.instruction_classes.is_empty() && self.forbidden_classes.is_empty()
    }

    pub fn problems(&self, executed: &Metrics) -> Vec<String> {
        let count = |class: &String| -> u64 {
            executed.iter().filter(|(name, _)| name.eq_ignore_ascii_case(class)).map(|(_, count)| count).sum()
        };
        let absent = self.instruction_classes.iter().filter(|class| count(class) == 0);
        let absent = absent.map(|class| format!("the capsule expects {class} instructions, but none ran"));
        let present = self.forbidden_classes.iter().filter(|class| count(class) > 0);
        let present =
            present.map(|class| format!("the capsule forbids {class} instructions, but {} ran", count(class)));
        absent.chain(present).collect()
    }
}
