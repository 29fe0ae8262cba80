//! Builds a command buffer value by value, inferring shapes and inventing names. Front ends share it.

mod folding;
pub mod functions;
mod moves;
mod nests;
mod products;
mod scans;
mod terms;

pub use merlin_buffer::formula::{Formulas, Term, Value, append_formula};
pub use nests::{broadcast, common_shape};
pub use products::Arithmetic;

use merlin_buffer::checks::{Check, Rule};
use merlin_buffer::{
    Command, CommandBuffer, Composite, Declaration, Op, Role, Scalar, Tensor, TensorType, limits, passes,
};
use std::collections::{HashMap, HashSet};

/// A failure is its cause alone: the front end knows the file and the place.
pub type Result<T> = std::result::Result<T, String>;

/// What an integer division asks of its divisor.
pub fn nonzero_divisor() -> Rule {
    Rule::IfZero("an integer is divided by zero".into())
}

#[derive(Default)]
pub struct Builder {
    buffer: CommandBuffer,
    /// The source program's own names, which no invented name may take.
    reserved: HashSet<String>,
    layer: String,
    /// The source program's operator, for each layer so far.
    operators: HashMap<String, String>,
    invented: usize,
    /// How many commands were there when the current layer began.
    layer_start: usize,
    /// The command behind each value that depends only on constants, but is not computed yet.
    foldable: HashMap<String, usize>,
    folds_early: bool,
    folded_steps: usize,
    /// A truth value, without which nothing that is now [required](Self::require) matters.
    pub condition: Option<Value>,
}

impl Builder {
    pub fn new(reserved: impl IntoIterator<Item = String>) -> Self {
        Self { reserved: reserved.into_iter().collect(), ..Self::default() }
    }

    /// Attributes the commands that follow to a node of the source program.
    pub fn begin_layer(&mut self, layer: &str, operator: &str) {
        self.operators.insert(layer.into(), operator.into());
        self.resume_layer(layer);
    }

    /// Attributes them to an earlier node, whose work was put off.
    pub fn resume_layer(&mut self, layer: &str) {
        self.layer = layer.to_owned();
        self.layer_start = self.buffer.commands.len();
    }

    pub fn layer(&self) -> &str {
        &self.layer
    }

    pub fn input(&mut self, name: &str, ty: TensorType) -> Result<Value> {
        check_size(&ty)?;
        Ok(self.declare(name.to_owned(), Declaration::new(ty, Role::Input)))
    }

    pub fn constant(&mut self, name: &str, value: Tensor) -> Value {
        self.declare(name.to_owned(), Declaration::constant(value))
    }

    pub fn unnamed_constant(&mut self, value: Tensor) -> Value {
        let name = self.invent_name();
        self.constant(&name, value)
    }

    pub fn constant_value(&self, value: &Value) -> Option<&Tensor> {
        self.buffer.tensors.get(&value.name)?.constant_value()
    }

    /// Appends a command whose result has an invented name. An empty result needs none, and is a constant.
    pub fn push(&mut self, op: Op, ty: TensorType) -> Result<Value> {
        if let Some(empty) = Tensor::from_bytes(ty.clone(), Vec::new()) {
            check_shape(&ty)?;
            return Ok(self.unnamed_constant(empty));
        }
        check_size(&ty)?;
        let mut operands = op.operands().into_iter().filter_map(|name| self.buffer.tensors.get(name));
        if let Some(empty) = operands.find(|operand| operand.ty.elements() == 0) {
            return Err(format!("cannot compute {ty} from the empty {}", empty.ty));
        }
        let name = self.invent_name();
        let (layer, operator) = (Some(self.layer.clone()), self.operators.get(&self.layer).cloned());
        self.buffer.commands.push(Command { layer, operator, ..Command::new(op, &name) });
        let value = self.declare(name, Declaration::new(ty, Role::Intermediate));
        self.track(&value);
        Ok(value)
    }

    /// Says that `result` is a known function of `operands`, for a target that wants to know.
    pub fn composite(&mut self, name: &str, operands: &[&Value], result: &Value, attributes: serde_json::Value) {
        let (operands, results) = (operands.iter().map(|it| it.name.clone()).collect(), vec![result.name.clone()]);
        let attributes = attributes.as_object().cloned().unwrap_or_default();
        self.buffer.composites.push(Composite { name: name.into(), operands, results, attributes });
    }

    /// Notes an input with no elements, which the program does not take. It comes after all those declared so far.
    pub fn empty_input(&mut self, name: &str, ty: TensorType) -> Result<Value> {
        check_shape(&ty)?;
        let inputs = self.buffer.tensors.values().filter(|tensor| tensor.role == Some(Role::Input)).count();
        let empty = &mut self.buffer.params.empty_inputs;
        empty.push((inputs + empty.len(), name.to_owned()));
        Ok(self.constant(name, Tensor::from_bytes(ty, Vec::new()).ok_or("it is not empty")?))
    }

    /// Makes the current layer rely on a rule for every element of an integer value. A constant is checked now.
    pub fn require(&mut self, value: &Value, rule: Rule) -> Result<()> {
        let allowed = if let Rule::IndexRange([low, _]) = rule { low as f64 } else { 1.0 };
        let value = &match self.condition.clone() {
            Some(condition) => self.formula([&condition, value], |[matters, value]| matters.select(value, allowed))?,
            None => value.clone(),
        };
        if let Some(constant) = self.constant_value(value) {
            let broken = constant.values().map(Scalar::as_i64).find(|&element| !rule.allows(element));
            return broken.map_or(Ok(()), |element| Err(rule.fault(element)));
        }
        // A value that is checked keeps its name.
        self.reserved.insert(value.name.clone());
        self.buffer.checks.push(Check { layer: self.layer.clone(), tensor: value.name.clone(), rule });
        Ok(())
    }

    /// The same elements under another shape. A constant stays a constant.
    pub fn view(&mut self, value: &Value, shape: &[usize]) -> Result<Value> {
        let ty = TensorType::new(shape, value.dtype());
        if ty.elements() != value.ty.elements() {
            return Err(format!("cannot reshape {} to {shape:?}", value.ty));
        }
        if ty == value.ty {
            return Ok(value.clone());
        }
        check_shape(&ty)?;
        match self.constant_value(value).and_then(|constant| constant.reshaped(shape)) {
            Some(constant) => Ok(self.unnamed_constant(constant)),
            None => self.push(Op::View { src: value.name.clone() }, ty),
        }
    }

    /// Gives a value one of the reserved names. The old handle is spent.
    pub fn name(&mut self, value: Value, name: &str) -> Result<Value> {
        if let Some(constant) = self.constant_value(&value).cloned() {
            return Ok(self.constant(name, constant));
        }
        let is_newest = self.buffer.commands[self.layer_start..].last().is_some_and(|last| last.dst == value.name);
        let value = if is_newest && !self.reserved.contains(&value.name) {
            value
        } else {
            self.push(Op::View { src: value.name }, value.ty)?
        };
        self.buffer.tensors.swap_remove(&value.name);
        if let Some(command) = self.foldable.remove(&value.name) {
            self.foldable.insert(name.to_owned(), command);
        }
        let results = self.buffer.composites.last_mut().into_iter().flat_map(|newest| &mut newest.results);
        results.filter(|result| **result == value.name).for_each(|result| *result = name.to_owned());
        if let Some(newest) = self.buffer.commands.last_mut() {
            newest.dst = name.to_owned();
        }
        Ok(self.declare(name.to_owned(), Declaration::new(value.ty, Role::Intermediate)))
    }

    /// Ends the program, dropping whatever the outputs do not need.
    pub fn finish(mut self, outputs: &[Value]) -> CommandBuffer {
        for output in outputs {
            let role = &mut self.buffer.tensors[&output.name].role;
            if *role == Some(Role::Intermediate) {
                *role = Some(Role::Output);
            }
        }
        self.buffer.outputs = Some(outputs.iter().map(|output| output.name.clone()).collect());
        self.drop_folded();
        passes::remove_dead(&mut self.buffer);
        self.buffer
    }

    fn declare(&mut self, name: String, declaration: Declaration) -> Value {
        let value = Value { name: name.clone(), ty: declaration.ty.clone() };
        self.buffer.tensors.insert(name, declaration);
        value
    }

    fn invent_name(&mut self) -> String {
        loop {
            self.invented += 1;
            let name = format!("{}.{}", self.layer, self.invented);
            if !self.reserved.contains(&name) {
                return name;
            }
        }
    }
}

/// The verifier would refuse these too, but later, and without the source program's words for the place.
pub fn check_size(ty: &TensorType) -> Result<()> {
    if ty.shape.len() > limits::RANK {
        return Err(format!("a tensor may have {} axes at most, not {}", limits::RANK, ty.shape.len()));
    }
    match ty.elements() {
        1..=limits::ELEMENTS => Ok(()),
        _ => Err(format!("a tensor must have from 1 to {} elements, unlike {ty}", limits::ELEMENTS)),
    }
}

/// As [`check_size`], but the tensor may be empty. Its other extents stay small enough to multiply.
pub fn check_shape(ty: &TensorType) -> Result<()> {
    let filled = TensorType::new(Vec::from_iter(ty.shape.iter().map(|&extent| extent.max(1))), ty.dtype);
    check_size(&filled).or_else(|_| check_size(ty))
}

/// A table of positions or weights is made in full when the model is read.
pub fn check_table(ty: &TensorType) -> Result<()> {
    const MOST_ENTRIES: usize = 1 << 24;
    match ty.elements() {
        ..=MOST_ENTRIES => Ok(()),
        entries => Err(format!("it needs a table of {entries} entries, and the limit is {MOST_ENTRIES}")),
    }
}

pub fn check_same_dtype(first: &Value, second: &Value) -> Result<()> {
    if first.dtype() == second.dtype() {
        return Ok(());
    }
    Err(format!("the operands must have one element type, but are {} and {}", first.ty, second.ty))
}
