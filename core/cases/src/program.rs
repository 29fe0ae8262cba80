//! Builds a program with its inputs.

use merlin_buffer::passes::{self, Pass};
use merlin_buffer::{
    Command, CommandBuffer, Composite, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, Verified,
};

pub struct Program {
    pub random: fastrand::Rng,
    /// Each input holds its value.
    pub(crate) buffer: CommandBuffer,
    /// What the names of its tensors start with.
    pub(crate) prefix: String,
    passes: Vec<Pass>,
    /// Whether a check should go through MLIR as well as C.
    pub both_printers: bool,
}

impl Program {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            buffer: CommandBuffer::default(),
            prefix: "t".into(),
            passes: Vec::new(),
            both_printers: false,
        }
    }

    pub fn through_both_printers(self) -> Self {
        Self { both_printers: true, ..self }
    }

    /// Has the host run these passes first, for the reference and the compiler alike.
    pub fn lowered_by(self, passes: &[Pass]) -> Self {
        Self { passes: passes.into(), ..self }
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn tensor(&mut self, value: Tensor, is_constant: bool) -> String {
        let role = if is_constant { Role::Constant } else { Role::Input };
        self.declare(Declaration { role: Some(role), ..Declaration::constant(value) })
    }

    /// Bytes take their whole range. Wider integers are the size of biases.
    pub fn random_tensor(&mut self, shape: &[usize], dtype: DType, is_constant: bool) -> String {
        let value = Tensor::from_fn(TensorType::new(shape, dtype), |_| match dtype.range() {
            Some(_) => Scalar::Int(self.random.i64(-32768..32768)),
            None => Scalar::Float(self.random.f64() * 8.0 - 4.0),
        });
        self.tensor(value, is_constant)
    }

    pub fn result(&mut self, op: Op, shape: &[usize], dtype: DType, description: String) {
        let name = self.declare(Declaration::new(TensorType::new(shape, dtype), Role::Output));
        self.buffer.outputs.get_or_insert_default().push(name.clone());
        self.buffer.commands.push(Command { layer: Some(description), ..Command::new(op, name) });
    }

    /// A command whose result only later ones read.
    pub fn intermediate(&mut self, op: Op, shape: &[usize], dtype: DType) -> String {
        let name = self.declare(Declaration::new(TensorType::new(shape, dtype), Role::Intermediate));
        self.buffer.commands.push(Command::new(op, name.clone()));
        name
    }

    /// Makes a composite of the latest result, whose name `composite` takes.
    pub fn name_result(&mut self, composite: impl FnOnce(&str) -> Composite) {
        self.buffer.composites.extend(self.buffer.commands.last().map(|command| composite(&command.dst)));
    }

    pub(crate) fn declare(&mut self, declaration: Declaration) -> String {
        let name = format!("{}{}", self.prefix, self.buffer.tensors.len());
        self.buffer.tensors.insert(name.clone(), declaration);
        name
    }

    pub fn verified(&self) -> Verified {
        let program = self.buffer.clone().verify().unwrap_or_else(|error| panic!("{error}"));
        if self.passes.is_empty() {
            return program;
        }
        passes::lower(&program, &self.passes, &mut |_, _| ()).unwrap_or_else(|error| panic!("{error}")).program
    }
}
