//! Loops that carry a state along a sequence.

use super::{Builder, Result, Value};
use merlin_buffer::op::Scan;
use merlin_buffer::{Op, TensorType};

impl Builder {
    /// The state after each step along the first axis of `sequence`. `step` builds the next state from the last one, an
    /// item, and what stands there for the `shared` values.
    pub fn scan(
        &mut self,
        [initial, sequence]: [&Value; 2],
        shared: &[&Value],
        step: impl FnOnce(&mut Self, [&Value; 2], &[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let mut inner = Self::default().folding_early();
        inner.begin_layer("step", "Scan");
        let state = inner.input("state", initial.ty.clone())?;
        let item = inner.input("item", TensorType::new(&sequence.shape()[1..], sequence.dtype()))?;
        let (mut inside, mut passed) = (Vec::new(), Vec::new());
        for value in shared {
            inside.push(match self.fold(value) {
                Some(constant) => inner.unnamed_constant(constant),
                None => {
                    passed.push(value.name.clone());
                    inner.input(&format!("shared{}", passed.len()), value.ty.clone())?
                }
            });
        }
        let next = step(&mut inner, [&state, &item], &inside)?;
        let step = inner.finish(&[next]).verify().map_err(|error| error.to_string())?.into();
        let op = Scan { initial: initial.name.clone(), sequence: sequence.name.clone(), shared: passed, step };
        self.push(Op::Scan(op), TensorType::new([&sequence.shape()[..1], initial.shape()].concat(), initial.dtype()))
    }
}
