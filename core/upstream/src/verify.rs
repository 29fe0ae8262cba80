//! Checks the order of a document's steps, and gives each of its names a type.
//!
//! The command buffer's own verifier sees the rest, once the document is lowered.

use crate::document::{Document, Instruction, Step};
use crate::infer;
use crate::op::{Combine, Im2colRecipe, RowFunction, UpstreamOp};
use merlin_buffer::verify::attributes::only;
use merlin_buffer::verify::{Check, has_no_value, ops};
use merlin_buffer::{TensorType, VerifyError, ensure};
use std::collections::{HashMap, HashSet};

pub fn types(document: &Document, recipes: &[Im2colRecipe]) -> Result<HashMap<String, TensorType>, VerifyError> {
    let targets = recipes.iter().map(|recipe| recipe.target.as_str());
    let written = document.steps.iter().flat_map(Step::defines).chain(targets).collect();
    let (types, (handles, views)) = (HashMap::new(), Default::default());
    let (mut checker, mut problems) = (Checker { document, written, types, handles, views }, VerifyError(Vec::new()));
    for (name, tensor) in &document.buffer.tensors {
        let is_leaf = !checker.written.contains(name.as_str());
        let checked = problems.note(None, || format!("tensor `{name}`"), tensor.check(is_leaf));
        checker.types.extend(is_leaf.then(|| (name.as_str(), checked.map(|()| tensor.ty.clone()))));
    }
    for recipe in recipes {
        let ty = problems.note(None, || format!("im2col recipe `{}`", recipe.target), checker.recipe(recipe));
        checker.types.entry(&recipe.target).or_insert(ty.flatten());
    }
    for (index, step) in document.steps.iter().enumerate() {
        let kind = match step {
            Step::Upstream(instruction) => instruction.op.opcode(),
            Step::Ours(command) => command.op.kind(),
        };
        problems.note(Some(index), || format!("command {index} ({kind} `{}`)", step.name()), checker.step(step));
        step.defines().into_iter().for_each(|name| _ = checker.types.entry(name).or_default());
    }
    let types = checker.types.into_iter().filter_map(|(name, ty)| Some((name.into(), ty?)));
    if problems.0.is_empty() { Ok(types.collect()) } else { Err(problems) }
}

struct Checker<'a> {
    document: &'a Document,
    written: HashSet<&'a str>,
    /// `None` after a problem, so that it is not reported again by every reader.
    types: HashMap<&'a str, Option<TensorType>>,
    /// The results of `RES_PACK`, and whether each has been evicted.
    handles: HashMap<&'a str, bool>,
    /// The present type of names that `ROW_MAJOR_VIEW` reshaped in place.
    views: HashMap<&'a str, TensorType>,
}

impl<'a> Checker<'a> {
    fn read(&self, name: &str) -> Check<Option<&TensorType>> {
        let ty = self.types.get(name).ok_or_else(|| has_no_value(name, self.written.contains(name)))?;
        ensure!(self.handles.get(name) != Some(&true), "`{name}` is used after its EVICT");
        Ok(self.views.get(name).or(ty.as_ref()))
    }

    fn declared(&self, name: &str) -> Option<&'a TensorType> {
        self.document.buffer.tensors.get(name).map(|tensor| &tensor.ty)
    }

    fn step(&mut self, step: &'a Step) -> Check {
        let (operands, defined) = (step.operands(), step.defines());
        if let Step::Upstream(Instruction { op: UpstreamOp::ResPack { .. }, dst, .. }) = step {
            self.handles.entry(dst).or_insert(false);
        }
        if let Some(name) = defined.iter().find(|name| self.types.contains_key(*name)) {
            return Err(format!("`{name}` is written a second time"));
        }
        let mut is_known = defined.iter().flat_map(|name| self.declared(name)).all(|ty| ops::check_type(ty).is_ok());
        for name in &operands {
            is_known &= self.read(name)?.is_some();
        }
        match step {
            _ if !is_known => {}
            Step::Upstream(it @ Instruction { op: UpstreamOp::Evict, dst, .. }) => {
                self.read(dst)?;
                *self
                    .handles
                    .get_mut(dst.as_str())
                    .ok_or_else(|| format!("`{dst}` is not a handle from RES_PACK"))? = true;
                attributes(it)?;
            }
            Step::Upstream(it) => {
                let types = |name: &str| self.read(name).ok().flatten().expect("every operand was just read");
                let ty = infer::infer(it, defined.first().and_then(|name| self.declared(name)), &types)?;
                attributes(it)?;
                match defined[..] {
                    [] => _ = self.views.insert(&it.dst, ty),
                    _ => _ = self.types.insert(&it.dst, Some(ty)),
                }
            }
            Step::Ours(_) => {
                if let Some(name) = operands.iter().find(|name| self.views.contains_key(*name)) {
                    return Err(format!("`{name}` was reshaped in place; give that ROW_MAJOR_VIEW a `dst` of its own"));
                }
                for name in defined {
                    let ty = self.declared(name).ok_or_else(|| format!("`{name}` is not declared"))?;
                    self.types.insert(name, Some(ty.clone()));
                }
            }
        }
        Ok(())
    }

    fn recipe(&self, recipe: &Im2colRecipe) -> Check<Option<TensorType>> {
        ensure!(!self.types.contains_key(recipe.target.as_str()), "it is written a second time");
        only(&recipe.extra, |key, _| key == "layout")?;
        let source = self.read(&recipe.source)?;
        source.map(|source| infer::patches(recipe, source, self.declared(&recipe.target))).transpose()
    }
}

/// Lists the attributes that nothing reads, and that are known to change no value.
fn attributes(command: &Instruction) -> Check {
    let op = &command.op;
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
