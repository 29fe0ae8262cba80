//! The walk that every pass makes: take each command in order, and emit what replaces it.
//!
//! A name never changes its value. A pass that computes something else gives it a fresh name, which is what
//! lets the check compare the two programs by name. The exceptions, a step or a rounding, are recorded.

use super::{Pass, StandIn};
use crate::{Command, CommandBuffer, Declaration, Op, Role, Tensor, TensorType, Verified};
use crate::{generic::Expr, op::Stage};
use std::collections::{HashMap, HashSet};

/// What outlives one pass.
pub struct History {
    /// Every name that any version of the program has used.
    names: HashSet<String>,
    pub stand_ins: HashMap<String, StandIn>,
    pub inexact: HashMap<String, Pass>,
}

impl History {
    /// `program` is `imported` with upstream's ops lowered.
    pub fn new(imported: &Verified, program: &Verified) -> Self {
        let computed: HashSet<&String> = imported.commands().iter().map(|command| &command.dst).collect();
        let names = program.commands().iter().map(|command| &command.dst);
        let shared = names.filter(|name| computed.contains(name) && imported.type_of(name) == program.type_of(name));
        let itself =
            |name: &String| StandIn { imported: name.clone(), order: (0..program.type_of(name).shape.len()).collect() };
        let declared = imported.buffer().tensors.keys().chain(program.buffer().tensors.keys());
        Self {
            stand_ins: shared.map(|name| (name.clone(), itself(name))).collect(),
            inexact: HashMap::new(),
            names: declared.chain(computed).cloned().collect(),
        }
    }
}

pub struct Rewriter<'h> {
    /// Its commands are those emitted so far.
    buffer: CommandBuffer,
    pending: std::vec::IntoIter<Command>,
    producers: HashMap<String, usize>,
    readers: HashMap<String, usize>,
    results: HashSet<String>,
    aliases: HashMap<String, String>,
    macs: u64,
    history: &'h mut History,
}

impl<'h> Rewriter<'h> {
    pub fn new(program: Verified, history: &'h mut History) -> Self {
        let results = program.results().to_vec();
        let macs = program.commands().iter().map(|command| program.macs(command)).fold(0, u64::saturating_add);
        let mut buffer = CommandBuffer { outputs: Some(results.clone()), ..program.into_buffer() };
        let mut readers = HashMap::new();
        for command in &buffer.commands {
            for name in command.op.operands().into_iter().collect::<HashSet<_>>() {
                *readers.entry(name.to_owned()).or_default() += 1;
            }
        }
        let pending = std::mem::take(&mut buffer.commands).into_iter();
        let results = results.into_iter().collect();
        Self { buffer, pending, producers: HashMap::new(), readers, results, aliases: HashMap::new(), macs, history }
    }

    pub fn finish(self) -> CommandBuffer {
        self.buffer
    }

    pub fn next_command(&mut self) -> Option<Command> {
        let mut command = self.pending.next()?;
        rename_operands(&mut command.op, |name| self.aliases.get(name));
        Some(command)
    }

    /// If the command is a view that changes nothing, later commands read its source instead.
    pub fn emit(&mut self, command: Command) {
        if let Op::View { src } = &command.op
            && self.ty(src) == self.ty(&command.dst)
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
        self.emit(Command { layer: Some(command.name().to_owned()), ..Command::new(op, &dst) });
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
        self.history.stand_ins.contains_key(name) && !self.history.inexact.contains_key(name)
    }

    /// Records that `pass` may have moved the values of `name` by one step, or by rounding.
    pub fn note_inexact(&mut self, name: &str, pass: Pass) {
        self.history.inexact.insert(name.to_owned(), pass);
    }

    /// The commands that the pass has yet to take.
    pub fn pending(&self) -> &[Command] {
        self.pending.as_slice()
    }

    /// Those of the whole program, before this pass.
    pub fn macs(&self) -> u64 {
        self.macs
    }

    pub fn ty(&self, name: &str) -> &TensorType {
        &self.buffer.tensors[name].ty
    }

    pub fn constant(&self, name: &str) -> Option<&Tensor> {
        self.buffer.tensors[name].constant_value()
    }

    pub fn is_result(&self, name: &str) -> bool {
        self.results.contains(name)
    }

    /// The command, as this pass emitted it, that writes `name`.
    pub fn producer(&self, name: &str) -> Option<&Command> {
        self.producers.get(name).map(|&index| &self.buffer.commands[index])
    }

    /// Whether one command, and not the caller, needs `name`.
    pub fn has_one_reader(&self, name: &str) -> bool {
        self.readers.get(name) == Some(&1) && !self.is_result(name)
    }
}

fn rename_operands<'n>(op: &mut Op, new_name: impl Fn(&str) -> Option<&'n String>) {
    fn biases(epilogue: &mut [Stage]) -> impl Iterator<Item = &mut String> {
        epilogue.iter_mut().filter_map(|stage| if let Stage::Bias(name) = stage { Some(name) } else { None })
    }
    let names: Vec<&mut String> = match op {
        Op::Contract(op) => [&mut op.lhs, &mut op.rhs].into_iter().chain(biases(&mut op.epilogue)).collect(),
        Op::Convolve(op) => [&mut op.input, &mut op.weights].into_iter().chain(biases(&mut op.epilogue)).collect(),
        Op::Pool(op) => vec![&mut op.input],
        Op::View { src } => vec![src],
        Op::Generic(op) => (op.init.nodes.iter_mut().chain(&mut op.body.nodes))
            .filter_map(|node| match &mut node.expr {
                Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => Some(tensor),
                _ => None,
            })
            .collect(),
        // These are lowered before any pass runs.
        Op::Upstream(_) => Vec::new(),
    };
    for name in names {
        if let Some(new_name) = new_name(name) {
            name.clone_from(new_name);
        }
    }
}
