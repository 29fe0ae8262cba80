//! What holds between commands: declarations, the order of writes and reads, inputs and results.

use super::ops::{self, check_type};
use super::{Check, Problem, VerifyError, attributes, ensure, upstream};
use crate::checks::{self, Rule};
use crate::upstream::{Im2colRecipe, UpstreamOp};
use crate::{Command, CommandBuffer, DType, Declaration, Op, Role, TensorType};
use indexmap::{IndexMap, IndexSet};
use std::collections::{HashMap, HashSet};

pub(super) struct Interface {
    pub types: IndexMap<String, TensorType>,
    pub inputs: Vec<String>,
    pub results: Vec<String>,
}

pub(super) fn check(buffer: &CommandBuffer) -> Result<Interface, VerifyError> {
    if let Some(declined) = buffer.extra.get("declined").filter(|declined| !declined.is_null()) {
        let message = format!("the compiler that wrote this buffer declined the program: {}", declined["reason"]);
        return Err(VerifyError(vec![Problem { command: None, message }]));
    }
    let recipes = &buffer.params.im2col_recipes;
    let dsts = buffer.commands.iter().filter(|command| defines(command)).map(|command| command.dst.as_str());
    let written = dsts.chain(recipes.iter().map(|recipe| recipe.target.as_str())).collect();
    let mut checker = Checker { buffer, written, values: IndexMap::new(), views: HashMap::new(), problems: Vec::new() };

    let mut inputs = Vec::new();
    for (name, tensor) in &buffer.tensors {
        let is_leaf = !checker.written.contains(name.as_str());
        let checked = check_declaration(tensor, is_leaf);
        if is_leaf {
            checker.define(name, checked.is_ok().then(|| tensor.ty.clone()), Kind::Tensor);
            inputs.extend(tensor.constant_value().is_none().then(|| name.clone()));
        }
        checker.report(None, || format!("tensor `{name}`"), checked);
    }
    for recipe in recipes {
        let ty = checker.recipe(recipe);
        let ty = checker.report(None, || format!("im2col recipe `{}`", recipe.target), ty).flatten();
        checker.define(&recipe.target, ty, Kind::Tensor);
    }
    buffer.commands.iter().enumerate().for_each(|(index, command)| checker.step(index, command));

    for check in &buffer.checks {
        let checked = checker.check(check);
        checker.report(None, || format!("the check of `{}`", check.layer), checked);
    }

    let results = buffer.outputs.clone().unwrap_or_else(|| implied_results(buffer));
    let whole = checker.whole(&results);
    checker.report(None, || "the program".into(), whole);
    if !checker.problems.is_empty() {
        return Err(VerifyError(checker.problems));
    }
    let types = checker.values.into_iter().filter_map(|(name, value)| Some((name.into(), value.ty?))).collect();
    Ok(Interface { types, inputs, results })
}

/// False for the commands that only change what an existing name stands for.
fn defines(command: &Command) -> bool {
    match &command.op {
        Op::Upstream(UpstreamOp::Evict) => false,
        Op::Upstream(UpstreamOp::RowMajorView { src, .. }) => *src != command.dst,
        _ => true,
    }
}

fn implied_results(buffer: &CommandBuffer) -> Vec<String> {
    let yielding =
        buffer.commands.iter().filter(|command| matches!(&command.op, Op::Upstream(op) if op.yields_result()));
    let declared = buffer.tensors.iter().filter(|(_, tensor)| tensor.role == Some(Role::Output));
    let names: IndexSet<_> = yielding.map(|command| &command.dst).chain(declared.map(|(name, _)| name)).collect();
    names.into_iter().cloned().collect()
}

fn check_declaration(tensor: &Declaration, is_leaf: bool) -> Check {
    check_type(&tensor.ty)?;
    ensure!(!tensor.extra.contains_key("scale_of"), "{}", ops::BLOCK_SCALED);
    if let Some(data) = &tensor.data {
        ensure!(*data.ty() == tensor.ty, "it is declared {}, but its data is {}", tensor.ty, data.ty());
        ensure!(data.dtype() != DType::I1 || data.bytes().iter().all(|&byte| byte <= 1), "an i1 must be 0 or 1");
    }
    match tensor.role {
        Some(Role::Constant) => {
            ensure!(tensor.data.is_some(), "a constant needs data");
            ensure!(is_leaf, "a constant cannot be written");
        }
        Some(Role::Output) => ensure!(!is_leaf || tensor.data.is_some(), "no command writes this output"),
        _ => {}
    }
    attributes::of_tensor(tensor)
}

struct Value {
    /// `None` after a problem, so that it is not reported again by every reader.
    ty: Option<TensorType>,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    Tensor,
    Handle,
    Evicted,
}

struct Checker<'a> {
    buffer: &'a CommandBuffer,
    written: HashSet<&'a str>,
    values: IndexMap<&'a str, Value>,
    /// The present type of names that `ROW_MAJOR_VIEW` reshaped in place.
    views: HashMap<&'a str, TensorType>,
    problems: Vec<Problem>,
}

impl<'a> Checker<'a> {
    fn report<T>(&mut self, command: Option<usize>, place: impl Fn() -> String, checked: Check<T>) -> Option<T> {
        checked.map_err(|cause| self.problems.push(Problem { command, message: format!("{}: {cause}", place()) })).ok()
    }

    fn define(&mut self, name: &'a str, ty: Option<TensorType>, kind: Kind) {
        self.values.entry(name).or_insert(Value { ty, kind });
    }

    fn read(&self, name: &str) -> Check<Option<&TensorType>> {
        let Some(value) = self.values.get(name) else {
            let cause = if self.written.contains(name) { "is read before it is written" } else { "is not declared" };
            return Err(format!("`{name}` {cause}"));
        };
        ensure!(value.kind != Kind::Evicted, "`{name}` is used after its EVICT");
        Ok(self.views.get(name).or(value.ty.as_ref()))
    }

    fn declared(&self, name: &str) -> Option<&'a TensorType> {
        self.buffer.tensors.get(name).map(|tensor| &tensor.ty)
    }

    fn step(&mut self, index: usize, command: &'a Command) {
        let place = || format!("command {index} ({} `{}`)", command.op.kind(), command.name());
        let dst = command.dst.as_str();
        if command.op == Op::Upstream(UpstreamOp::Evict) {
            let evicted = self.evict(dst).and(attributes::of_command(command));
            self.report(Some(index), place, evicted);
            return;
        }
        let ty = self.command(command).and_then(|ty| attributes::of_command(command).map(|()| ty));
        let ty = self.report(Some(index), place, ty).flatten();
        if defines(command) {
            let is_handle = matches!(command.op, Op::Upstream(UpstreamOp::ResPack { .. }));
            self.define(dst, ty, if is_handle { Kind::Handle } else { Kind::Tensor });
        } else {
            self.views.extend(ty.map(|ty| (dst, ty)));
        }
    }

    fn evict(&mut self, name: &str) -> Check {
        self.read(name)?;
        ensure!(self.values[name].kind == Kind::Handle, "`{name}` is not a handle from RES_PACK");
        self.values[name].kind = Kind::Evicted;
        Ok(())
    }

    /// The type of `dst`; `None` if an earlier problem hides it.
    fn command(&self, command: &Command) -> Check<Option<TensorType>> {
        let dst = command.dst.as_str();
        ensure!(!defines(command) || !self.values.contains_key(dst), "`{dst}` is written a second time");
        let declared = self.declared(dst).filter(|_| defines(command));
        let mut is_known = declared.is_none_or(|ty| check_type(ty).is_ok());
        let operands = command.op.operands();
        for name in &operands {
            is_known &= self.read(name)?.is_some();
        }
        if !is_known {
            return Ok(None);
        }
        let types = |name: &str| self.read(name).ok().flatten().expect("every operand was just read");
        let is_product = matches!(command.op, Op::Contract(_) | Op::Convolve(_));
        let can_fuse = is_product && types(operands[0]).dtype.is_float();
        ensure!(can_fuse || !command.fused, "only a contraction or convolution of floats has fused multiply-adds");
        if let Op::Upstream(op) = &command.op {
            return upstream::infer(op, command, declared, &types).map(Some);
        }
        if let Some(name) = operands.iter().find(|name| self.views.contains_key(*name)) {
            return Err(format!("`{name}` was reshaped in place; give that ROW_MAJOR_VIEW a `dst` of its own"));
        }
        let declared = declared.ok_or_else(|| format!("`{dst}` is not declared"))?;
        ops::check(&command.op, declared, &types).map(|()| Some(declared.clone()))
    }

    fn recipe(&self, recipe: &Im2colRecipe) -> Check<Option<TensorType>> {
        ensure!(!self.values.contains_key(recipe.target.as_str()), "it is written a second time");
        attributes::of_recipe(recipe)?;
        let source = self.read(&recipe.source)?;
        source.map(|source| upstream::patches(recipe, source, self.declared(&recipe.target))).transpose()
    }

    fn check(&self, check: &checks::Check) -> Check {
        if let Some(ty) = self.read(&check.tensor)? {
            ensure!(!ty.dtype.is_float(), "`{}` is {ty}, but only integers can be checked", check.tensor);
        }
        if let Rule::IndexRange([low, high]) = check.rule {
            ensure!(low <= high, "`index_range` [{low}, {high}] is empty");
        }
        Ok(())
    }

    fn whole(&self, results: &[String]) -> Check {
        if let Some([low, high]) = self.buffer.params.stimulus_range {
            ensure!(low <= high, "`stimulus_range` [{low}, {high}] is empty");
        }
        ensure!(!results.is_empty(), "there is no result; list one in `outputs`");
        let missing = results.iter().find(|name| !self.values.contains_key(name.as_str()));
        missing.map_or(Ok(()), |name| Err(format!("the result `{name}` is neither declared nor written")))
    }
}
