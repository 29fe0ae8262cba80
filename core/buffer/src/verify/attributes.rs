//! The attributes that nothing reads, and that are known to change no value. Any other might, and so is refused.

use super::Check;
use crate::upstream::{Combine, Im2colRecipe, RowFunction, UpstreamOp};
use crate::{Command, Declaration, Op};
use serde_json::{Map, Value};

/// Words for people, which anything may carry.
const REMARKS: [&str; 6] = ["comment", "description", "label", "name", "note", "semantic"];
/// The user's own keys, and the provenance that upstream's front end records.
const REMARK_PREFIXES: [&str; 2] = ["x_", "prov."];

/// Where and how upstream's runners store a tensor. Its engines compute without them.
const STORAGE: [&str; 5] = ["base", "block", "physical", "preload_b64", "storage_encoding"];

pub(super) fn of_command(command: &Command) -> Check {
    let Op::Upstream(op) = &command.op else { return only(&command.extra, |_, _| false) };
    only(&command.extra, |key, value| match (op, key) {
        (_, "epilogue") => value.as_array().is_some_and(Vec::is_empty),
        (UpstreamOp::ResPack { .. } | UpstreamOp::Conv2d { .. }, "layout") => true,
        (UpstreamOp::BatchedMatmul { .. }, "batch") => true,
        (UpstreamOp::Vreduce { .. }, "op") => true,
        // Some packages repeat `combine` under this key, and name a container for values that nothing narrows.
        (UpstreamOp::VectorMap { combine, .. }, "op") => {
            serde_json::from_value::<Combine>(value.clone()).is_ok_and(|op| op == combine.unwrap_or_default())
        }
        (UpstreamOp::VectorMap { .. } | UpstreamOp::Vreduce { .. } | UpstreamOp::Matmul { .. }, "output_dtype") => true,
        (UpstreamOp::RowWise { .. }, "axis") => true,
        (UpstreamOp::RowWise { function: RowFunction::Softmax { .. }, .. }, "causal") => *value == false,
        _ => false,
    })
}

pub(super) fn of_tensor(tensor: &Declaration) -> Check {
    only(&tensor.extra, |key, _| STORAGE.contains(&key))
}

pub(super) fn of_recipe(recipe: &Im2colRecipe) -> Check {
    only(&recipe.extra, |key, _| key == "layout")
}

fn only(attributes: &Map<String, Value>, is_harmless: impl Fn(&str, &Value) -> bool) -> Check {
    let is_remark = |key: &str| REMARKS.contains(&key) || REMARK_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    match attributes.iter().find(|(key, value)| !(value.is_null() || is_remark(key) || is_harmless(key, value))) {
        Some((key, _)) => Err(format!(
            "Merlin does not know what `{key}` does here, and it may change the result; \
             correct it or, if it is only a remark, name it `x_{key}`"
        )),
        None => Ok(()),
    }
}
