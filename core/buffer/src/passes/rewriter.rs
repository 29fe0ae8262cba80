//! The walk that every pass makes: take each command in order, and emit what replaces it.
//!
//! A name never changes its value. A pass that computes something else gives it a fresh name, which is what
//! lets the check compare the two programs by name. The exceptions, a step or a rounding, are recorded.

use super::selections::Selection;
use crate::{Command, CommandBuffer, Composite, Declaration, Op, Role, Tensor, TensorType, Verified};
use std::collections::{HashMap, HashSet};

/// The imported tensor that a lowered one stands for. An i8 stands for the u8 that is 128 more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StandIn {
    pub imported: String,
    /// Axis `i` of the imported tensor is axis `order[i]` of the lowered one.
    pub order: Vec<usize>,
}

/// What outlives one pass.
pub(super) struct History {
    /// Every name that any version of the program has used.
    pub names: HashSet<String>,
    pub stand_ins: HashMap<String, StandIn>,
    /// The tensors that a pass has moved by a step or a rounding.
    pub moved: HashSet<String>,
}

impl History {
    /// Each of the tensors that are `compared` stands for itself.
    pub fn new<'a>(program: &Verified, compared: impl Iterator<Item = &'a str>) -> Self {
        let itself =
            |name: &str| StandIn { imported: name.into(), order: (0..program.type_of(name).shape.len()).collect() };
        Self {
            stand_ins: compared.map(|name| (name.into(), itself(name))).collect(),
            moved: HashSet::new(),
            names: program.buffer().tensors.keys().cloned().collect(),
        }
    }

    pub fn may_move(&self, name: &str) -> bool {
        self.stand_ins.contains_key(name) && !self.moved.contains(name)
    }
}

/// A program in the middle of a pass.
pub struct Rewriter<'h> {
    /// Its commands are those emitted so far.
    buffer: CommandBuffer,
    pending: std::vec::IntoIter<Command>,
    producers: HashMap<String, usize>,
    readers: HashMap<String, usize>,
    results: HashSet<String>,
    /// The operands and results of composites, and for each whether it is a result.
    boundaries: HashMap<String, bool>,
    aliases: HashMap<String, String>,
    macs: u64,
    history: &'h mut History,
}

impl<'h> Rewriter<'h> {
    pub(super) fn new(program: Verified, history: &'h mut History) -> Self {
        let results = program.results().to_vec();
        let macs = program.commands().iter().map(|command| program.macs(command)).fold(0, u64::saturating_add);
        let mut readers = program.by_tensor(|_| 0);
        (0..program.commands().len()).flat_map(|step| program.reads(step)).for_each(|&id| readers[id] += 1);
        let read = program.ids().filter(|&id| readers[id] > 0);
        let readers = read.map(|id| (program.name_of(id).to_owned(), readers[id])).collect();
        let mut buffer = CommandBuffer { outputs: Some(results.clone()), ..program.into_buffer() };
        let pending = std::mem::take(&mut buffer.commands).into_iter();
        let composites = std::mem::take(&mut buffer.composites);
        let (results, (producers, boundaries, aliases)) = (results.into_iter().collect(), Default::default());
        let mut rewriter = Self { buffer, pending, producers, readers, results, boundaries, aliases, macs, history };
        composites.into_iter().for_each(|composite| rewriter.name(composite));
        rewriter
    }

    pub(super) fn finish(mut self) -> CommandBuffer {
        while let Some(command) = self.next_command() {
            self.emit(command);
        }
        self.buffer
    }

    /// Commands with several results go by as they are.
    pub fn next_command(&mut self) -> Option<Command> {
        loop {
            let mut command = self.pending.next()?;
            for name in command.op.operands_mut() {
                if let Some(source) = self.aliases.get(name) {
                    name.clone_from(source);
                }
            }
            if command.further.is_empty() {
                return Some(command);
            }
            self.buffer.commands.push(command);
        }
    }

    /// Gives a name to commands. No later pass merges them with their neighbours.
    pub fn name(&mut self, composite: Composite) {
        composite.operands.iter().for_each(|name| _ = self.boundaries.entry(name.clone()).or_insert(false));
        self.boundaries.extend(composite.results.iter().map(|name| (name.clone(), true)));
        self.buffer.composites.push(composite);
    }

    /// Records that of the multiply-accumulates with which `op` computes `dst`, only `macs` are the program's.
    pub fn note_macs(&mut self, dst: &str, op: &Op, macs: u64) {
        let operands = op.operands().into_iter().filter(|name| self.constant(name).is_none()).map(Into::into).collect();
        let attributes = [("macs".to_owned(), macs.into())].into_iter().collect();
        self.name(Composite { name: Composite::RESTATED.into(), operands, results: vec![dst.into()], attributes });
    }

    /// Whether `name` is an operand or a result of a composite, which must therefore stay as it is.
    pub fn is_boundary(&self, name: &str) -> bool {
        self.boundaries.contains_key(name)
    }

    /// Whether `name` is a result of a composite.
    pub fn is_named(&self, name: &str) -> bool {
        self.boundaries.get(name) == Some(&true)
    }

    /// If the command is a view that changes nothing, later commands read its source instead.
    pub fn emit(&mut self, command: Command) {
        if let Op::View { src } = &command.op
            && self.ty(src) == self.ty(&command.dst)
            && !self.is_boundary(&command.dst)
        {
            let order: Vec<usize> = (0..self.ty(src).shape.len()).collect();
            self.note_transpose(&command.dst, src, &order);
            let inherited = self.readers.get(&command.dst).copied().unwrap_or(0);
            let released = usize::from(!self.is_result(&command.dst));
            let readers = self.readers.entry(src.clone()).or_insert(1);
            *readers = *readers + inherited - released;
            self.aliases.insert(command.dst.clone(), src.clone());
        }
        self.producers.insert(command.dst.clone(), self.buffer.commands.len());
        self.buffer.commands.push(command);
    }

    /// Emits `op` into a fresh tensor on behalf of `command`, and returns the tensor's name.
    pub fn emit_beside(&mut self, command: &Command, suffix: &str, op: Op, ty: TensorType) -> String {
        let dst = self.declare(&command.dst, suffix, Declaration::new(ty, Role::Intermediate));
        self.emit(command.beside(op, &dst));
        dst
    }

    /// Declares a tensor under a fresh name that recalls `stem`.
    pub fn declare(&mut self, stem: &str, suffix: &str, declaration: Declaration) -> String {
        let mut name = format!("{stem}.{suffix}");
        while !self.history.names.insert(name.clone()) {
            name = format!("{name}{}", self.history.names.len());
        }
        self.buffer.tensors.insert(name.clone(), declaration);
        name
    }

    /// Turns a computed tensor into a constant.
    pub fn fix(&mut self, name: &str, value: Tensor) {
        self.buffer.tensors[name] = Declaration::constant(value);
    }

    /// Records that `name` is `src` transposed by `order`, so that `src` can stand for it.
    pub fn note_transpose(&mut self, name: &str, src: &str, order: &[usize]) {
        if let Some(StandIn { imported, order: outer }) = self.history.stand_ins.get(name) {
            let stand_in =
                StandIn { imported: imported.clone(), order: outer.iter().map(|&axis| order[axis]).collect() };
            self.history.stand_ins.entry(src.to_owned()).or_insert(stand_in);
        }
    }

    /// Whether `name` is still exact, and the check compares it, so that a step in it goes no further unseen.
    pub fn may_be_inexact(&self, name: &str) -> bool {
        self.history.may_move(name)
    }

    /// Records that this pass may have moved the values of `name`, as far as its [`Accuracy`](super::Accuracy) allows.
    pub fn note_inexact(&mut self, name: &str) {
        self.history.moved.insert(name.to_owned());
    }

    /// The commands that the pass has yet to take.
    pub fn pending(&self) -> &[Command] {
        self.pending.as_slice()
    }

    pub fn params(&self) -> &crate::Params {
        &self.buffer.params
    }

    /// Those of the whole program, before this pass.
    pub fn macs(&self) -> u64 {
        self.macs
    }

    pub fn ty(&self, name: &str) -> &TensorType {
        &self.buffer.tensors[name].ty
    }

    /// How many elements these tensors have together.
    pub(super) fn elements(&self, names: &[String]) -> usize {
        names.iter().map(|name| self.ty(name).elements()).fold(0, usize::saturating_add)
    }

    pub(super) fn selection(&self, command: &Command) -> Option<Selection> {
        Selection::of(&command.op, self.ty(&command.dst).dtype, |name| self.ty(name))
    }

    pub fn constant(&self, name: &str) -> Option<&Tensor> {
        self.buffer.tensors[name].constant_value()
    }

    pub fn is_result(&self, name: &str) -> bool {
        self.results.contains(name)
    }

    /// The command, as this pass emitted it, that writes `name`; `None` across the boundary of a composite.
    pub fn producer(&self, name: &str) -> Option<&Command> {
        self.producers.get(name).filter(|_| !self.is_boundary(name)).map(|&index| &self.buffer.commands[index])
    }

    /// Records that only the next command will read a fresh tensor.
    pub(super) fn note_one_reader(&mut self, name: &str) {
        self.readers.insert(name.to_owned(), 1);
    }

    /// Whether one command, and not the caller, needs `name`.
    pub fn has_one_reader(&self, name: &str) -> bool {
        self.readers.get(name) == Some(&1) && !self.is_result(name) && !self.is_boundary(name)
    }
}
