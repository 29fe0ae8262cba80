//! Takes a program through passes, its own or a plugin's, and holds each to what it promised.

use super::check::{Inexact, Lowered};
use super::multiply_adds::decisive;
use super::rewriter::{History, Rewriter};
use super::{Accuracy, Pass, forms, remove_dead};
use crate::verify::Check;
use crate::{Accumulation, Command, CommandBuffer, TensorType, Verified, VerifyError, ensure, one_line};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PassError {
    #[error("the pass {} is faulty: {cause}", one_line(.pass))]
    Faulty { pass: String, cause: String },
    #[error("{}: the target has no {form}, and without one this would {cause}", one_line(.layer))]
    TooLarge { layer: String, form: &'static str, cause: String },
    #[error("{}: its sums are declared in some hardware's own way; compile the program that it was lowered from", one_line(.layer))]
    UnmatchedSums { layer: String },
}

/// A program on its way to a target.
pub struct Lowering<'o> {
    program: Verified,
    history: History,
    inexact: HashMap<String, Inexact>,
    ideal: Option<Box<Lowered>>,
    observe: &'o mut dyn FnMut(&str, &Verified),
}

/// What a pass from outside made of a program.
#[derive(Clone, Debug)]
pub struct Rewritten {
    /// `None` if it is as it was. [`Lowering::accept`] verifies it.
    pub program: Option<CommandBuffer>,
    /// The tensors whose values it may have moved.
    pub inexact: Vec<String>,
}

/// Runs a pass apart from its [`Lowering`], as a plugin does. It may move the tensors that are `movable`.
pub fn rewrite(program: Verified, movable: &[String], pass: impl FnOnce(&mut Rewriter)) -> Check<Rewritten> {
    let before = program.buffer().clone();
    ensure!(movable.iter().all(|name| before.tensors.contains_key(name)), "a movable tensor is not declared");
    let mut history = History::new(&program, movable.iter().map(String::as_str));
    let after = apply(program, &mut history, pass);
    let mut inexact = Vec::from_iter(history.moved);
    inexact.sort();
    Ok(Rewritten { program: (after != before).then_some(after), inexact })
}

fn apply(program: Verified, history: &mut History, pass: impl FnOnce(&mut Rewriter)) -> CommandBuffer {
    let mut rewriter = Rewriter::new(program, history);
    pass(&mut rewriter);
    rewriter.finish()
}

fn tidy(mut buffer: CommandBuffer) -> Result<Verified, VerifyError> {
    remove_dead(&mut buffer);
    buffer.verify()
}

/// Those of the tensors that the program still has.
fn remaining<T>(mut entries: HashMap<String, T>, program: &Verified) -> HashMap<String, T> {
    entries.retain(|name, _| program.buffer().tensors.contains_key(name));
    entries
}

fn faulty(pass: &str, cause: impl ToString) -> PassError {
    PassError::Faulty { pass: pass.into(), cause: cause.to_string() }
}

impl<'o> Lowering<'o> {
    /// Drops the checks and dead code. Of composites and [forms](forms), only those that the target `keeps` stay.
    pub fn new(
        imported: &Verified,
        keeps: &[String],
        observe: &'o mut dyn FnMut(&str, &Verified),
    ) -> Result<Self, PassError> {
        const STEP: &str = "prepare";
        let mut history = History::new(imported, imported.commands().iter().flat_map(Command::results));
        let outputs = Some(imported.results().to_vec());
        let mut buffer = CommandBuffer { outputs, checks: Vec::new(), ..imported.buffer().clone() };
        buffer.composites.retain(|composite| keeps.contains(&composite.name));
        remove_dead(&mut buffer);
        forms::expand(&mut buffer, keeps)?;
        let program = tidy(buffer).map_err(|error| faulty(STEP, error))?;
        history.names.extend(program.buffer().tensors.keys().cloned());
        observe(STEP, &program);
        Ok(Self { program, history, inexact: HashMap::new(), ideal: None, observe })
    }

    pub fn run(self, pass: Pass) -> Result<Self, PassError> {
        self.run_as(&pass.to_string(), pass.accuracy(), pass.rewrite())
    }

    pub(super) fn run_as(mut self, name: &str, accuracy: Accuracy, pass: fn(&mut Rewriter)) -> Result<Self, PassError> {
        self.program = tidy(apply(self.program, &mut self.history, pass)).map_err(|error| faulty(name, error))?;
        Ok(self.after(name, accuracy))
    }

    pub fn program(&self) -> &Verified {
        &self.program
    }

    /// The tensors that a pass of this accuracy may move: the check sees each, so a step in it goes no further unseen.
    pub fn movable(&self, accuracy: Accuracy) -> Vec<String> {
        let computed = self.program.commands().iter().flat_map(Command::results);
        match accuracy {
            Accuracy::Exact => Vec::new(),
            Accuracy::Rounding => {
                let decisive = decisive(self.program.commands(), &|name| self.program.type_of(name));
                computed.filter(|name| !decisive.contains(*name)).map(String::from).collect()
            }
            Accuracy::Precision => {
                computed.filter(|name| self.program.type_of(name).dtype.is_float()).map(String::from).collect()
            }
            Accuracy::OneStep => computed.filter(|name| self.history.may_move(name)).map(String::from).collect(),
        }
    }

    /// Goes on from what a pass from outside made of [`Self::program`]. [`Lowered::check`] will try its values.
    pub fn accept(mut self, name: &str, accuracy: Accuracy, rewritten: Rewritten) -> Result<Self, PassError> {
        let Rewritten { program, inexact } = rewritten;
        let outputs = |buffer: &mut CommandBuffer| buffer.outputs.take().or(Some(self.program.results().to_vec()));
        let changed = program.map(|mut buffer| tidy(CommandBuffer { outputs: outputs(&mut buffer), ..buffer }));
        let changed = changed.transpose().map_err(|error| faulty(name, error))?;
        let after = changed.as_ref().unwrap_or(&self.program);
        self.audit(accuracy, after, &inexact).map_err(|cause| faulty(name, one_line(&cause)))?;
        if accuracy == Accuracy::Precision && !inexact.is_empty() && self.ideal.is_none() {
            self.ideal = Some(self.so_far().into());
        }
        // The pass could not know the names that are gone, and may have taken one.
        let known = &self.program.buffer().tensors;
        self.history.stand_ins.retain(|name, _| known.contains_key(name));
        self.history.moved.extend(inexact);
        if let Some(program) = changed {
            self.history.names.extend(program.buffer().tensors.keys().cloned());
            self.program = program;
        }
        Ok(self.after(name, accuracy))
    }

    fn audit(&self, accuracy: Accuracy, after: &Verified, inexact: &[String]) -> Check {
        let before = &self.program;
        ensure!(
            (after.inputs(), after.results()) == (before.inputs(), before.results()),
            "it changed the inputs or results"
        );
        let retyped =
            |(name, ty): &(&String, &TensorType)| before.buffer().tensors.get(*name).is_some_and(|it| it.ty != **ty);
        if let Some((name, ty)) = after.buffer().tensors.iter().map(|(name, it)| (name, &it.ty)).find(retyped) {
            return Err(format!("it made `{name}` {ty}; give another value another name"));
        }
        let is_its_own = |name: &str| accuracy == Accuracy::Precision && !before.buffer().tensors.contains_key(name);
        let movable: HashSet<_> = self.movable(accuracy).into_iter().collect();
        if let Some(name) = inexact.iter().find(|name| !movable.contains(*name) && !is_its_own(name)) {
            return Err(format!("it moved `{name}`, which its accuracy does not allow"));
        }
        let inexact: HashSet<_> = inexact.iter().collect();
        let sums: HashMap<_, _> = before.commands().iter().map(|it| (&it.dst, it.accumulation)).collect();
        // A product may go on under a new name, as it was, and leave its old one to what follows it.
        let of_layers: HashSet<_> = before.commands().iter().map(|it| (it.name(), it.accumulation)).collect();
        let is_renamed =
            |it: &&Command| !sums.contains_key(&it.dst) && of_layers.contains(&(it.name(), it.accumulation));
        let renamed: HashSet<_> =
            after.commands().iter().filter(is_renamed).map(|it| (it.name(), it.accumulation)).collect();
        let is_unsaid = |it: &&Command| {
            let old = sums.get(&it.dst).copied().unwrap_or_default();
            let follows = it.accumulation == Accumulation::default() && renamed.contains(&(it.name(), old));
            let is_said = matches!(accuracy, Accuracy::Rounding | Accuracy::Precision) && inexact.contains(&it.dst);
            !(it.accumulation == old || is_renamed(it) || follows || is_said)
        };
        let unsaid = after.commands().iter().find(is_unsaid);
        unsaid.map_or(Ok(()), |it| Err(format!("it changed how `{}` is accumulated, and did not say so", it.dst)))
    }

    fn after(mut self, pass: &str, accuracy: Accuracy) -> Self {
        for name in &self.history.moved {
            self.inexact.entry(name.clone()).or_insert_with(|| Inexact { pass: pass.into(), accuracy });
        }
        (self.observe)(pass, &self.program);
        self
    }

    pub fn finish(self) -> Lowered {
        let Self { program, history, inexact, ideal, .. } = self;
        Lowered { stand_ins: remaining(history.stand_ins, &program), program, inexact, ideal }
    }

    fn so_far(&self) -> Lowered {
        let stand_ins = remaining(self.history.stand_ins.clone(), &self.program);
        Lowered { program: self.program.clone(), stand_ins, inexact: self.inexact.clone(), ideal: None }
    }
}
