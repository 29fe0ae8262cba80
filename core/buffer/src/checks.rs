//! What a program asks of its inputs: that indices are in range, and that assertions hold.
//!
//! A kernel cannot stop, so it clamps an index and goes on. The host evaluates the checks before it runs one.

use crate::{Scalar, Tensor, Verified, one_line, reference};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// A rule for every element of an integer tensor. On inputs that break one, the program has no result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// The node of the user's program that relies on it.
    pub layer: String,
    pub tensor: String,
    #[serde(flatten)]
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Each element is an index, from the first bound to the second.
    IndexRange([i64; 2]),
    /// No element is zero. The text says what one that is would mean.
    IfZero(String),
}

impl Rule {
    pub fn allows(&self, value: i64) -> bool {
        match self {
            Self::IndexRange([low, high]) => (*low..=*high).contains(&value),
            Self::IfZero(_) => value != 0,
        }
    }

    /// A value that the rule allows.
    pub fn example(&self) -> i64 {
        match self {
            Self::IndexRange([low, _]) => *low,
            Self::IfZero(_) => 1,
        }
    }

    /// What is wrong with a value that the rule does not allow.
    pub fn fault(&self, value: i64) -> String {
        match self {
            Self::IndexRange([low, high]) => format!("the index {value} is outside the range {low} to {high}"),
            Self::IfZero(meaning) => meaning.clone(),
        }
    }
}

/// The first layer whose checks fail, and how each of them does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", one_line(.layer), one_line(&.faults.join(", and ")))]
pub struct Violation {
    pub layer: String,
    pub faults: Vec<String>,
}

impl Verified {
    /// Evaluates the program's checks, and only as much of the program as they need.
    pub fn check_inputs(&self, inputs: &[Tensor]) -> Result<(), Violation> {
        let failures = self.failures(inputs);
        let Some((first, _)) = failures.first() else { return Ok(()) };
        let faults = failures.iter().filter(|(check, _)| check.layer == first.layer).map(|(_, fault)| fault.clone());
        Err(Violation { layer: first.layer.clone(), faults: faults.collect() })
    }

    /// Narrows the integers of the inputs that were made up, until the checks pass or narrowing is of no more use.
    pub fn fit_to_checks(&self, inputs: &mut [Tensor], is_made_up: impl Fn(&str) -> bool) {
        let mut failures = self.failures(inputs);
        while let Some((check, _)) = failures.first() {
            let sources = self.needed_by([self.id(&check.tensor)]);
            let narrowed = |range| {
                let each = self.inputs().iter().zip(inputs.iter()).map(|(name, values)| {
                    let is_free = sources[self.id(name)] && is_made_up(name) && !values.dtype().is_float();
                    if is_free { wrapped(values, range) } else { values.clone() }
                });
                each.collect::<Vec<_>>()
            };
            let attempts = narrowings(&check.rule).map(narrowed).filter(|attempt| attempt[..] != *inputs);
            let mut outcomes = attempts.map(|attempt| (self.failures(&attempt), attempt));
            let Some((fewer, better)) = outcomes.find(|(left, _)| left.len() < failures.len()) else { return };
            inputs.clone_from_slice(&better);
            failures = fewer;
        }
    }

    /// Each check that fails, in order, with its first fault.
    fn failures(&self, inputs: &[Tensor]) -> Vec<(&Check, String)> {
        let checks = &self.buffer().checks;
        if checks.is_empty() {
            return Vec::new();
        }
        let checked: HashSet<&str> = checks.iter().map(|check| check.tensor.as_str()).collect();
        let needed = self.needed_by(checked.iter().map(|name| self.id(name)));
        let mut values: HashMap<_, _> = self.inputs().iter().cloned().zip(inputs.iter().cloned()).collect();
        reference::walk(self, inputs, |step| self.writes(step).iter().any(|&id| needed[id]), &mut |_, name, value| {
            values.extend(checked.contains(name).then(|| (name.into(), value.clone())));
        });
        let failure = |check: &Check| {
            let tensor = values.get(&check.tensor).or(self.constant(&check.tensor))?;
            let flat = tensor.values().position(|value| !check.rule.allows(value.as_i64()))?;
            let fault = check.rule.fault(tensor.get(flat).as_i64());
            // Of the other tensors, most were made for the check, and mean nothing to the user.
            Some(match self.inputs().contains(&check.tensor) {
                true => format!("{fault}, at {}{:?}", check.tensor, tensor.ty().coordinates(flat)),
                false => fault,
            })
        };
        checks.iter().filter_map(|check| Some((check, failure(check)?))).collect()
    }
}

/// Ranges to try for made-up inputs, widest first. An index is often an input plus an offset.
fn narrowings(rule: &Rule) -> impl Iterator<Item = [i64; 2]> {
    let widest = match *rule {
        Rule::IndexRange(range) => range,
        Rule::IfZero(_) => [1, i8::MAX.into()],
    };
    let halves = std::iter::successors(Some(widest[1].max(1)), |&high| (high > 0).then_some(high / 2));
    [widest].into_iter().chain(halves.map(|high| [0, high])).chain([[1, 1]])
}

/// Leaves the values within the range, and wraps the others into it.
fn wrapped(values: &Tensor, [low, high]: [i64; 2]) -> Tensor {
    let span = i128::from(high) - i128::from(low) + 1;
    let wrap = |value: i64| (i128::from(value) - i128::from(low)).rem_euclid(span) + i128::from(low);
    Tensor::from_fn(values.ty().clone(), |index| Scalar::Int(wrap(values.get(index).as_i64()) as i64))
}
