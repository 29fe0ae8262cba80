//! What `capsule.yaml` demands of a run.

use super::policy::{Compare, Policy};
use anyhow::{Context, Result};
use merlin_certification::Tier;
use merlin_plugin::Metrics;
use serde::Deserialize;
use std::path::Path;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub required_oracle_tiers: Vec<Tier>,
    pub expected: Classes,
    pub semantic: Semantic,
    numeric_policy: Option<NumericPolicy>,
    operation: Operation,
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
        let place = || path.display().to_string();
        serde_yaml::from_str(&merlin_contracts::read_yaml(path).with_context(place)?).with_context(place)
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
        let count = |class: &String| executed.get(class).copied().unwrap_or(0);
        let absent = self.instruction_classes.iter().filter(|class| count(class) == 0);
        let absent = absent.map(|class| format!("the capsule expects {class} instructions, but none ran"));
        let present = self.forbidden_classes.iter().filter(|class| count(class) > 0);
        let present =
            present.map(|class| format!("the capsule forbids {class} instructions, but {} ran", count(class)));
        absent.chain(present).collect()
    }
}
