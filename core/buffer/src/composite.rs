//! Composite ops: a name for what some commands compute together.

use crate::CommandBuffer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};

/// An op such as a softmax, whose meaning is its body: the commands between its operands and its results.
///
/// The body stays in the program, so whatever does not know the name runs the commands. A name never changes its
/// value, so passes may rewrite the body, and the composite holds for as long as its operands and results exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Composite {
    pub name: String,
    pub operands: Vec<String>,
    pub results: Vec<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attributes: Map<String, Value>,
}

impl Composite {
    /// A contraction that a pass has padded, or made of other work. Its attribute `macs` counts the program's own.
    pub(crate) const RESTATED: &str = "restated";

    /// Its operands and results.
    pub fn boundary(&self) -> impl Iterator<Item = &str> {
        self.operands.iter().chain(&self.results).map(String::as_str)
    }
}

/// For each composite, the positions of its commands in order, or why it has no body of its own.
pub(crate) fn bodies(buffer: &CommandBuffer) -> Vec<Result<Vec<usize>, String>> {
    if buffer.composites.is_empty() {
        return Vec::new();
    }
    let steps = buffer.commands.iter().enumerate();
    let producers: HashMap<_, _> = steps.flat_map(|(step, it)| it.results().map(move |name| (name, step))).collect();
    // No command is visited twice, so the time is linear.
    let mut owners = vec![None; buffer.commands.len()];
    let body = |(index, composite): (usize, &Composite)| {
        if let Some(name) = composite.boundary().find(|name| !buffer.tensors.contains_key(*name)) {
            return Err(format!("`{name}` is not declared"));
        }
        let operands: HashSet<_> = composite.operands.iter().map(String::as_str).collect();
        let mut pending: Vec<_> = composite.results.iter().map(String::as_str).collect();
        if pending.is_empty() || pending.iter().any(|name| operands.contains(name) || !producers.contains_key(name)) {
            return Err("it needs results that its commands compute".into());
        }
        let mut body = Vec::new();
        while let Some(name) = pending.pop() {
            match producers.get(name).map(|&step| (step, owners[step])) {
                None if buffer.tensors.get(name).is_some_and(|tensor| tensor.constant_value().is_some()) => {}
                None => return Err(format!("it depends on `{name}`, which is none of its operands")),
                Some((_, Some(owner))) if owner == index => {}
                Some((_, Some(_))) => return Err(format!("`{name}` is part of another")),
                Some((step, None)) => {
                    owners[step] = Some(index);
                    body.push(step);
                    let reads = buffer.commands[step].op.operands();
                    pending.extend(reads.into_iter().filter(|name| !operands.contains(name)));
                }
            }
        }
        body.sort_unstable();
        Ok(body)
    };
    buffer.composites.iter().enumerate().map(body).collect()
}
