//! Memrefs as views of storage, whose contents are a tensor that each write replaces.

use super::interpreter::{Interpreter, Item};
use super::slices::Slice;
use crate::builder::{Result, Value};

pub struct Storage {
    contents: Value,
    is_written: bool,
}

/// A memref: some storage, seen through a chain of steps.
#[derive(Clone)]
pub struct Memory {
    storage: usize,
    steps: Vec<Step>,
    pub shape: Vec<usize>,
}

/// A way to see a tensor or memref as another.
#[derive(Clone)]
pub enum Step {
    Slice(Slice),
    Reshape(Vec<usize>),
    /// Axis `i` is axis `order[i]` of the source.
    Transpose(Vec<usize>),
}

impl Interpreter<'_> {
    pub fn allocate(&mut self, contents: Value) -> Item {
        let memory = Memory { storage: self.storage.len(), steps: Vec::new(), shape: contents.shape().to_vec() };
        self.storage.push(Storage { contents, is_written: false });
        Item::Memory(memory)
    }

    pub fn is_written(&self, item: &Item) -> bool {
        matches!(item, Item::Memory(memory) if self.storage[memory.storage].is_written)
    }

    /// A tensor gives a new tensor, and a memref another view of its storage.
    pub fn view(&mut self, source: &Item, step: Step) -> Result<Vec<Item>> {
        let Item::Memory(memory) = source else {
            let source = self.tensor(source)?;
            return Ok(vec![Item::Tensor(self.forwards(&source, &step)?)]);
        };
        let shape = match &step {
            Step::Slice(slice) => slice.shape(),
            Step::Reshape(shape) => shape.clone(),
            Step::Transpose(order) => order.iter().map(|&axis| memory.shape[axis]).collect(),
        };
        let steps = memory.steps.iter().cloned().chain([step]).collect();
        Ok(vec![Item::Memory(Memory { storage: memory.storage, steps, shape })])
    }

    pub fn load(&mut self, memory: &Memory) -> Result<Value> {
        let contents = self.storage[memory.storage].contents.clone();
        memory.steps.iter().try_fold(contents, |value, step| self.forwards(&value, step))
    }

    /// Writes a value to an op's destination. The op's results are that value for a tensor, and none for a memref.
    pub fn deliver(&mut self, destination: &Item, mut value: Value) -> Result<Vec<Item>> {
        if value.shape() != destination.shape() {
            let shape = destination.shape();
            return Err(format!("{} does not fit the shape {shape:?}; check the shapes of the inputs", value.ty));
        }
        let Item::Memory(memory) = destination else { return Ok(vec![Item::Tensor(value)]) };
        let mut sources = vec![self.storage[memory.storage].contents.clone()];
        for (index, step) in memory.steps.iter().enumerate().take(memory.steps.len().saturating_sub(1)) {
            sources.push(self.forwards(&sources[index], step)?);
        }
        for (step, source) in memory.steps.iter().zip(&sources).rev() {
            value = self.backwards(source, step, &value)?;
        }
        self.storage[memory.storage] = Storage { contents: value, is_written: true };
        Ok(Vec::new())
    }

    fn forwards(&mut self, source: &Value, step: &Step) -> Result<Value> {
        match step {
            Step::Slice(slice) => self.extract(source, slice),
            Step::Reshape(shape) => self.builder.view(source, shape),
            Step::Transpose(order) => self.builder.transpose(source, order),
        }
    }

    /// What `source` becomes when `new` is written through a step.
    fn backwards(&mut self, source: &Value, step: &Step, new: &Value) -> Result<Value> {
        match step {
            Step::Slice(slice) => self.insert(source, slice, new),
            Step::Reshape(_) => self.builder.view(new, source.shape()),
            Step::Transpose(order) => {
                let mut inverse: Vec<usize> = (0..order.len()).collect();
                inverse.sort_by_key(|&axis| order[axis]);
                self.builder.transpose(new, &inverse)
            }
        }
    }
}
