//! A verified program as a graph: tensors by number, who writes each, and when it is last needed.

use crate::{Command, CommandBuffer, Composite, TensorType, Verified};
use std::ops::{Index, IndexMut};

/// A tensor of one [`Verified`] program: its position among the declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(usize);

/// A value for each tensor of a program.
#[derive(Clone, Debug, PartialEq)]
pub struct ByTensor<T>(Vec<T>);

impl<T> Index<TensorId> for ByTensor<T> {
    type Output = T;

    fn index(&self, id: TensorId) -> &T {
        &self.0[id.0]
    }
}

impl<T> IndexMut<TensorId> for ByTensor<T> {
    fn index_mut(&mut self, id: TensorId) -> &mut T {
        &mut self.0[id.0]
    }
}

/// A step is the position of a command.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dataflow {
    /// For each step, without repeats.
    reads: Vec<Vec<TensorId>>,
    writes: Vec<Vec<TensorId>>,
    producers: ByTensor<Option<usize>>,
    last_uses: ByTensor<Option<usize>>,
    /// The steps of each composite, and the composite of each step.
    bodies: Vec<Vec<usize>>,
    owners: Vec<Option<usize>>,
}

fn id(buffer: &CommandBuffer, name: &str) -> TensorId {
    TensorId(buffer.tensors.get_index_of(name).unwrap_or_else(|| panic!("`{name}` is not declared")))
}

impl Dataflow {
    pub fn new(buffer: &CommandBuffer, results: &[String], bodies: Vec<Vec<usize>>) -> Self {
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        let [mut producers, mut last_uses] = [(); 2].map(|()| ByTensor(vec![None; buffer.tensors.len()]));
        for (step, command) in buffer.commands.iter().enumerate() {
            let operands = command.op.operands().into_iter().map(|name| id(buffer, name));
            reads.push(operands.filter(|&id| last_uses[id].replace(step) != Some(step)).collect());
            writes.push(command.results().map(|name| id(buffer, name)).collect::<Vec<_>>());
            writes[step].iter().for_each(|&id| (producers[id], last_uses[id]) = (Some(step), Some(step)));
        }
        results.iter().for_each(|name| last_uses[id(buffer, name)] = None);
        let mut owners = vec![None; buffer.commands.len()];
        for (composite, body) in bodies.iter().enumerate() {
            body.iter().for_each(|&step| owners[step] = Some(composite));
        }
        Self { reads, writes, producers, last_uses, bodies, owners }
    }
}

impl Verified {
    /// # Panics
    /// If the program declares no such name.
    pub fn id(&self, name: &str) -> TensorId {
        id(self.buffer(), name)
    }

    pub fn ids(&self) -> impl Iterator<Item = TensorId> + use<> {
        (0..self.buffer().tensors.len()).map(TensorId)
    }

    pub fn name_of(&self, id: TensorId) -> &str {
        self.buffer().tensors.get_index(id.0).expect("the id is of this program").0
    }

    pub fn ty(&self, id: TensorId) -> &TensorType {
        &self.buffer().tensors[id.0].ty
    }

    pub fn by_tensor<T>(&self, value: impl FnMut(TensorId) -> T) -> ByTensor<T> {
        ByTensor(self.ids().map(value).collect())
    }

    /// What the command at `step` reads, each once.
    pub fn reads(&self, step: usize) -> &[TensorId] {
        &self.flow.reads[step]
    }

    pub fn writes(&self, step: usize) -> &[TensorId] {
        &self.flow.writes[step]
    }

    /// The step that writes a tensor; `None` for an input or a constant.
    pub fn producer(&self, id: TensorId) -> Option<usize> {
        self.flow.producers[id]
    }

    /// The step after which nothing needs a tensor; `None` for a result, and for a leaf that nothing reads.
    pub fn last_use(&self, id: TensorId) -> Option<usize> {
        self.flow.last_uses[id]
    }

    /// The tensors that nothing needs after `step`.
    pub fn dying(&self, step: usize) -> impl Iterator<Item = TensorId> {
        let named = self.reads(step).iter().chain(self.writes(step)).copied();
        named.filter(move |&id| self.last_use(id) == Some(step))
    }

    /// For each tensor, whether it is one of these, or one of these depends on it.
    pub fn needed_by(&self, tensors: impl IntoIterator<Item = TensorId>) -> ByTensor<bool> {
        let (mut needed, mut pending) = (self.by_tensor(|_| false), Vec::from_iter(tensors));
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut needed[id], true) {
                pending.extend(self.producer(id).iter().flat_map(|&step| self.reads(step)));
            }
        }
        needed
    }

    /// The composite that a command is part of, and the steps of its body.
    pub fn composite(&self, command: &Command) -> Option<(&Composite, &[usize])> {
        let index = self.flow.owners[self.producer(self.id(&command.dst))?]?;
        Some((&self.buffer().composites[index], &self.flow.bodies[index]))
    }
}
