//! What holds between commands: declarations, the order of writes and reads, inputs and results.

use super::ops::{self, check_type};
use super::{Check, Problem, VerifyError, attributes, ensure, has_no_value};
use crate::checks::{self, Rule};
use crate::{Command, CommandBuffer, DType, Declaration, Role, TensorType, composite};
use std::collections::{HashMap, HashSet};

pub(super) struct Interface {
    pub inputs: Vec<String>,
    pub results: Vec<String>,
    pub bodies: Vec<Vec<usize>>,
}

pub(super) fn check(buffer: &CommandBuffer) -> Result<Interface, VerifyError> {
    let written = buffer.commands.iter().flat_map(Command::results).collect();
    let (mut checker, mut problems) = (Checker { buffer, written, sound: HashMap::new() }, VerifyError(Vec::new()));

    let mut inputs = Vec::new();
    for (name, tensor) in &buffer.tensors {
        let is_leaf = !checker.written.contains(name.as_str());
        let checked = problems.note(None, || format!("tensor `{name}`"), tensor.check(is_leaf));
        if is_leaf {
            checker.sound.insert(name, checked.is_some());
            inputs.extend(tensor.constant_value().is_none().then(|| name.clone()));
        }
    }
    for (index, command) in buffer.commands.iter().enumerate() {
        let place = || format!("command {index} ({} `{}`)", command.op.kind(), command.name());
        let is_sound = problems.note(Some(index), place, checker.command(command)) == Some(true);
        command.results().for_each(|name| _ = checker.sound.entry(name).or_insert(is_sound));
    }
    for check in &buffer.checks {
        problems.note(None, || format!("the check of `{}`", check.layer), checker.check(check));
    }
    let bodies = buffer.composites.iter().zip(composite::bodies(buffer));
    let bodies = bodies.flat_map(|(it, body)| problems.note(None, || format!("the composite `{}`", it.name), body));
    let bodies = bodies.collect();

    let by_role = buffer.tensors.iter().filter(|(_, tensor)| tensor.role == Some(Role::Output));
    let results = buffer.outputs.clone().unwrap_or_else(|| by_role.map(|(name, _)| name.clone()).collect());
    problems.note(None, || "the program".into(), checker.whole(&results));
    if problems.0.is_empty() { Ok(Interface { inputs, results, bodies }) } else { Err(problems) }
}

impl VerifyError {
    /// Adds the cause of a failure, with its place.
    pub fn note<T>(&mut self, command: Option<usize>, place: impl Fn() -> String, checked: Check<T>) -> Option<T> {
        checked.map_err(|cause| self.0.push(Problem { command, message: format!("{}: {cause}", place()) })).ok()
    }
}

impl Declaration {
    /// A leaf is a tensor that no command writes.
    pub fn check(&self, is_leaf: bool) -> Check {
        check_type(&self.ty)?;
        if let Some(data) = &self.data {
            ensure!(*data.ty() == self.ty, "it is declared {}, but its data is {}", self.ty, data.ty());
            ensure!(data.dtype() != DType::I1 || data.bytes().iter().all(|&byte| byte <= 1), "an i1 must be 0 or 1");
            let (dtype, bits) = (data.dtype(), data.dtype().bits());
            ensure!(bits >= 8 || data.bytes().iter().all(|byte| byte >> bits == 0), "an {dtype} has only {bits} bits");
        }
        match self.role {
            Some(Role::Constant) => {
                ensure!(self.data.is_some(), "a constant needs data");
                ensure!(is_leaf, "a constant cannot be written");
            }
            Some(Role::Output) => ensure!(!is_leaf || self.data.is_some(), "no command writes this output"),
            _ => {}
        }
        attributes::of_tensor(self)
    }
}

struct Checker<'a> {
    buffer: &'a CommandBuffer,
    written: HashSet<&'a str>,
    /// The names that have a value so far. It is false after a problem, which its readers then do not report again.
    sound: HashMap<&'a str, bool>,
}

impl Checker<'_> {
    fn read(&self, name: &str) -> Check<Option<&TensorType>> {
        let is_sound = self.sound.get(name).ok_or_else(|| has_no_value(name, self.written.contains(name)))?;
        Ok(is_sound.then(|| &self.buffer.tensors[name].ty))
    }

    /// False if an earlier problem hides whether it is right.
    fn command(&self, command: &Command) -> Check<bool> {
        let (mut is_known, mut results, mut seen) = (true, Vec::new(), HashSet::new());
        for name in command.op.operands() {
            is_known &= self.read(name)?.is_some();
        }
        for name in command.results() {
            let is_repeated = !command.further.is_empty() && !seen.insert(name);
            ensure!(!self.sound.contains_key(name) && !is_repeated, "`{name}` is written a second time");
            let ty = &self.buffer.tensors.get(name).ok_or_else(|| format!("`{name}` is not declared"))?.ty;
            is_known &= check_type(ty).is_ok();
            results.push(ty);
        }
        if is_known {
            ops::check(command, &results, &|name| &self.buffer.tensors[name].ty)?;
        }
        attributes::only(&command.extra, |_, _| false).map(|()| is_known)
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
        let params = &self.buffer.params;
        if let Some([low, high]) = params.stimulus_range {
            ensure!(low <= high, "`stimulus_range` [{low}, {high}] is empty");
        }
        // Their patches would pass for inputs.
        ensure!(!params.extra.contains_key("im2col_recipes"), "only `merlin_upstream` reads `im2col_recipes`");
        ensure!(!results.is_empty(), "there is no result; list one in `outputs`");
        let missing = results.iter().find(|name| !self.sound.contains_key(name.as_str()));
        missing.map_or(Ok(()), |name| Err(format!("the result `{name}` is neither declared nor written")))
    }
}
