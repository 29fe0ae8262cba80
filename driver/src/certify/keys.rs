//! Refuses a `capsule.yaml` in which a slip would drop a demand.
//!
//! Upstream's capsules keep gaining keys that only describe them, so a key is not wrong for being unknown.

use crate::error::{Result, bail, ensure};
use crate::spelling::{is_near, is_short_for};
use serde_yaml::Value;

/// The keys that decide a verdict, each after the mapping that holds it.
const DECIDING: [(&str, &str); 18] = [
    ("", "required_oracle_tiers"),
    ("", "stimulus_range"),
    ("", "interface_mlir"),
    ("", "verilator"),
    ("", "vcs"),
    ("", "firesim"),
    ("", "numeric_policy"),
    ("numeric_policy", "compare"),
    ("numeric_policy", "atol"),
    ("numeric_policy", "rtol"),
    ("", "expected"),
    ("expected", "instruction_classes"),
    ("expected", "forbidden_classes"),
    ("", "semantic"),
    ("semantic", "must_accelerate"),
    ("", "operation"),
    ("operation", "attributes"),
    (ATTRIBUTES, "bound_lsb"),
];

const ATTRIBUTES: &str = "operation.attributes";

/// Upstream's accounts of how a capsule was made, which quote the keys above.
const DESCRIPTIONS: [&str; 2] = ["numeric_falsifiability", "performance"];

pub fn check(document: &Value) -> Result<()> {
    ensure!(!document.is_null(), "it is empty; state the capsule's demands, such as required_oracle_tiers");
    check_within("", document)
}

fn check_within(parent: &str, value: &Value) -> Result<()> {
    if let Value::Sequence(items) = value {
        return items.iter().try_for_each(|item| check_within(parent, item));
    }
    for (key, value) in value.as_mapping().into_iter().flatten() {
        let Some(key) = key.as_str().filter(|key| !DESCRIPTIONS.contains(key)) else { continue };
        let path = join(parent, key);
        if DECIDING.contains(&(parent, key)) {
            ensure!(!value.is_null(), "`{path}` has no value; give it one, or remove it");
        } else if let Some((home, meant)) = DECIDING.into_iter().find(|&known| stands_for((parent, key), known)) {
            bail!("`{}` is not read; did you mean `{}`?", path.escape_debug(), join(home, meant));
        }
        check_within(&path, value)?;
    }
    Ok(())
}

fn stands_for((parent, key): (&str, &str), (home, known): (&str, &str)) -> bool {
    let first_word = |key: &str| key.split(['_', '-']).next().map(str::to_lowercase);
    if parent == home {
        // An operation's attributes are its own, so a short one may well be meant.
        let is_reworded = is_short_for(key, known) || (home == "expected" && first_word(key) == first_word(known));
        return is_near(key, known) || (is_reworded && home != ATTRIBUTES);
    }
    // Out of its place, a single word may mean anything.
    let is_distinct = known.contains('_') || (parent.is_empty() && home == "numeric_policy");
    (is_distinct && is_near(key, known)) || key == join(home, known) && !home.is_empty()
}

fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.into() } else { format!("{parent}.{key}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(text: &str) -> Result<()> {
        check(&serde_yaml::from_str(text).unwrap())
    }

    #[test]
    fn a_slip_is_named() {
        for (text, message) in [
            ("# nothing", "it is empty"),
            ("required_oracle_tiers:", "has no value"),
            ("required_oracle_tier: [L3]", "`required_oracle_tiers`?"),
            ("RequiredOracleTiers: [L3]", "`required_oracle_tiers`?"),
            ("required_tiers: [L3]", "`required_oracle_tiers`?"),
            ("expected: {required_oracle_tiers: [L3]}", "`required_oracle_tiers`?"),
            ("expected: {forbidden_instructions: [MVIN]}", "`expected.forbidden_classes`?"),
            ("expectations: {instruction_class: [MVIN]}", "`expected.instruction_classes`?"),
            ("semantics: {}", "`semantic`?"),
            ("semantic: {must_acelerate: true}", "`semantic.must_accelerate`?"),
            ("semantic.must_accelerate: true", "`semantic.must_accelerate`?"),
            ("inputs: [{must_accelerate: true}]", "`inputs.must_accelerate` is not read"),
            ("numeric_policy: {compare: exact_int, atoll: 1}", "`numeric_policy.atol`?"),
            ("compare: exact_int", "`numeric_policy.compare`?"),
            ("operation: {attributes: {bound_lbs: 1}}", "`operation.attributes.bound_lsb`?"),
            ("stimulus_rnage: [-8, 8]", "`stimulus_range`?"),
        ] {
            let error = verdict(text).expect_err(text).to_string();
            assert!(error.contains(message), "{text}: {error}");
        }
    }

    #[test]
    fn keys_that_describe_a_capsule_are_left_alone() {
        let text = "{max_oracle_tier: L2, inapplicable_oracle_tiers: {L2: why}, extends: other, linalg_mlir: a.mlir,
            numeric_falsifiability: {rtol: 1}, operation: {op: matmul, attributes: {semantic: mm, bound: 1}},
            semantic: {semantic_family: contraction}, expected: {modes: {relu: true}}, added_later: 1}";
        verdict(text).unwrap();
    }
}
