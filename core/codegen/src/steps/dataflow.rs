//! Which tensors share memory, and which commands write and read it.

use merlin_buffer::{Command, Op, Verified};
use std::collections::{HashMap, HashSet};

/// Commands go by their positions in the program. A view that only renames memory neither writes nor reads.
pub(super) struct Dataflow<'a> {
    pub program: &'a Verified,
    /// The tensor whose memory each view shares.
    roots: HashMap<&'a str, &'a str>,
    /// The roots of the caller's buffers.
    external: HashSet<&'a str>,
    writers: HashMap<&'a str, usize>,
    readers: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Dataflow<'a> {
    pub fn of(program: &'a Verified) -> Self {
        let results: HashSet<_> = program.results().iter().collect();
        let external = program.inputs().iter().chain(program.results()).map(String::as_str).collect();
        let (roots, writers, readers) = Default::default();
        let mut flow = Self { program, roots, external, writers, readers };
        for (position, Command { op, dst, .. }) in program.commands().iter().enumerate() {
            if let Op::View { src } = op {
                // The caller's buffers cannot share memory, so a result that views one of them is a copy.
                let root = flow.root(src);
                if !results.contains(dst) || (program.constant(root).is_none() && flow.external.insert(root)) {
                    flow.roots.insert(dst, root);
                    continue;
                }
            }
            flow.writers.insert(dst, position);
            for operand in op.operands() {
                let readers = flow.readers.entry(flow.root(operand)).or_default();
                readers.extend((readers.last() != Some(&position)).then_some(position));
            }
        }
        flow
    }

    pub fn command(&self, position: usize) -> &'a Command {
        &self.program.commands()[position]
    }

    /// The tensor that owns this one's memory.
    pub fn root<'n>(&self, name: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.roots.get(name).copied().unwrap_or(name)
    }

    /// Whether the tensor lies in one of the caller's buffers.
    pub fn is_external(&self, name: &str) -> bool {
        self.external.contains(self.root(name))
    }

    /// `None` for a view that only renames memory.
    pub fn position(&self, command: &Command) -> Option<usize> {
        self.writers.get(command.dst.as_str()).copied()
    }

    /// In order, and each once.
    pub fn readers(&self, name: &str) -> &[usize] {
        self.readers.get(self.root(name)).map_or(&[], Vec::as_slice)
    }
}
