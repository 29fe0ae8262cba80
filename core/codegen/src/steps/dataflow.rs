//! Which tensors share memory, and which commands write and read it.

use merlin_buffer::passes::bodies::as_map;
use merlin_buffer::{ByTensor, Command, Op, TensorId, Verified};
use std::collections::HashSet;

/// Commands go by their positions in the program. A view that only renames memory neither writes nor reads.
pub(super) struct Dataflow<'a> {
    pub program: &'a Verified,
    /// The tensor whose memory each shares.
    roots: ByTensor<TensorId>,
    /// Whether a root is one of the caller's buffers.
    external: ByTensor<bool>,
    /// By position, the tensors that a command reads, repeats included. `None` if it needs no code.
    operands: Vec<Option<Vec<&'a str>>>,
    /// By root.
    readers: ByTensor<Vec<usize>>,
    /// The commands in regions of several, whose operands may never be stored.
    pub spanned: HashSet<usize>,
}

impl<'a> Dataflow<'a> {
    pub fn of(program: &'a Verified) -> Self {
        let (mut roots, mut is_result) = (program.by_tensor(|id| id), program.by_tensor(|_| false));
        program.results().iter().for_each(|name| is_result[program.id(name)] = true);
        let mut external = is_result.clone();
        program.inputs().iter().for_each(|name| external[program.id(name)] = true);
        let operands = program.commands().iter().map(|Command { op, dst, .. }| {
            if let Op::View { src } = op {
                // The caller's buffers cannot share memory, so a result that views one of them is a copy.
                let (root, dst) = (roots[program.id(src)], program.id(dst));
                let is_constant = program.constant(program.name_of(root)).is_some();
                if !is_result[dst] || (!is_constant && !std::mem::replace(&mut external[root], true)) {
                    roots[dst] = root;
                    return None;
                }
            }
            Some(op.operands())
        });
        let (operands, readers) = (operands.collect(), program.by_tensor(|_| Vec::new()));
        let mut flow = Self { program, roots, external, operands, readers, spanned: HashSet::new() };
        flow.find_readers(false);
        flow
    }

    /// Has each command read a second tensor in place of a first, and drops the maps that nothing reads any more.
    pub fn redirect(&mut self, reads: impl IntoIterator<Item = (usize, &'a str, &'a str)>) {
        let mut has_changed = false;
        for (position, name, source) in reads {
            if let Some(operand) = self.operands[position].iter_mut().flatten().find(|it| **it == name) {
                (*operand, has_changed) = (source, true);
            }
        }
        self.find_readers(has_changed);
    }

    /// Backwards, so that a whole chain of maps can go.
    fn find_readers(&mut self, drops_maps: bool) {
        self.readers = self.program.by_tensor(|_| Vec::new());
        for (position, command) in self.program.commands().iter().enumerate().rev() {
            let is_unread = self.readers(&command.dst).is_empty() && !self.is_external(&command.dst);
            if drops_maps && is_unread && as_map(command).is_some() {
                self.operands[position] = None;
            }
            for operand in self.operands[position].iter().flatten() {
                let readers = &mut self.readers[self.roots[self.program.id(operand)]];
                readers.extend((readers.last() != Some(&position)).then_some(position));
            }
        }
        self.program.ids().for_each(|id| self.readers[id].reverse());
    }

    pub fn command(&self, position: usize) -> &'a Command {
        &self.program.commands()[position]
    }

    pub fn operands(&self, position: usize) -> &[&'a str] {
        self.operands[position].as_deref().unwrap_or_default()
    }

    /// The tensor that owns this one's memory.
    pub fn root(&self, name: &str) -> &'a str {
        self.program.name_of(self.roots[self.program.id(name)])
    }

    /// Whether the tensor lies in one of the caller's buffers.
    pub fn is_external(&self, name: &str) -> bool {
        self.external[self.roots[self.program.id(name)]]
    }

    /// `None` for a command that needs no code.
    pub fn position(&self, command: &Command) -> Option<usize> {
        self.program.producer(self.program.id(&command.dst)).filter(|&position| self.operands[position].is_some())
    }

    /// In order, and each once.
    pub fn readers(&self, name: &str) -> &[usize] {
        &self.readers[self.roots[self.program.id(name)]]
    }
}
