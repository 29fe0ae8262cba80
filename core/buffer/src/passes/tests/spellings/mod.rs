//! Tests that nests and tails reach the same ops however they are spelt, and only when that keeps every value.

mod nests;
mod tails;

use crate::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use crate::passes::{Pass, lower};
use crate::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, Verified, reference};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// A program under construction, and the seeded choices that shape it. Its last command writes the result.
struct Draft {
    buffer: CommandBuffer,
    inputs: Vec<Tensor>,
    random: TestRng,
    seed: u8,
}

impl Draft {
    fn new(seed: u8) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        Self { buffer: CommandBuffer::default(), inputs: Vec::new(), random, seed }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn flip(&mut self) -> bool {
        self.below(2) == 0
    }

    fn shuffled<T>(&mut self, mut items: Vec<T>) -> Vec<T> {
        (1..items.len()).for_each(|index| items.swap(index, self.below(index + 1)));
        items
    }

    fn ty(&self, name: &str) -> TensorType {
        self.buffer.tensors[name].ty.clone()
    }

    fn declare(&mut self, declaration: Declaration) -> String {
        let name = format!("t{}", self.buffer.tensors.len());
        self.buffer.tensors.insert(name.clone(), declaration);
        name
    }

    fn input(&mut self, value: Tensor) -> String {
        self.inputs.push(value.clone());
        self.declare(Declaration::new(value.ty().clone(), Role::Input))
    }

    /// An input or a constant, with random values.
    fn leaf(&mut self, shape: &[usize], dtype: DType) -> String {
        let value = Tensor::from_fn(TensorType::new(shape, dtype), |_| match self.below(2001) as i64 - 1000 {
            value if dtype.is_float() => Scalar::Float(value as f64 / 77.0),
            value => Scalar::Int(value),
        });
        if self.flip() { self.input(value) } else { self.declare(Declaration::constant(value)) }
    }

    fn emit(&mut self, op: Op, ty: TensorType) -> String {
        let dst = self.declare(Declaration::new(ty, Role::Intermediate));
        self.buffer.commands.push(Command::new(op, &dst));
        dst
    }

    fn map(&mut self, shape: &[usize], element: impl FnOnce(&mut Body) -> NodeId) -> String {
        let mut body = Body::default();
        let value = element(&mut body);
        let ty = TensorType::new(shape, body.dtype(value));
        self.emit(Op::Generic(Generic::map(body.yielding(value))), ty)
    }

    fn each(&mut self, src: &str, element: impl FnOnce(&mut Body, NodeId) -> NodeId) -> String {
        let TensorType { shape, dtype } = self.ty(src);
        self.map(&shape, |body| {
            let value = body.read(dtype, src, Affine::identity(shape.len()));
            element(body, value)
        })
    }

    /// A nest that combines `term` into the elements of `start`.
    fn reduce(&mut self, start: &str, reduce: &[usize], combine: Binary, mut body: Body, term: NodeId) -> String {
        let (ty, mut init) = (self.ty(start), Body::default());
        let first = init.read(ty.dtype, start, Affine::identity(ty.shape.len()));
        let total = body.push(ty.dtype, Expr::Accumulator(0));
        let [a, b] = if self.flip() { [total, term] } else { [term, total] };
        let next = body.binary(combine, a, b);
        self.emit(
            Op::Generic(Generic { reduce: reduce.into(), init: init.yielding(first), body: body.yielding(next) }),
            ty,
        )
    }

    /// The lowered program, once it has agreed with the draft on every layer.
    #[track_caller]
    fn check(self) -> Verified {
        let outputs = self.buffer.commands.last().map(|command| vec![command.dst.clone()]);
        let imported = CommandBuffer { outputs, ..self.buffer }.verify().unwrap();
        let lowered = lower(&imported, &Pass::standard(), &mut |_, _| {}).unwrap();
        let expected = reference::run(&imported, &self.inputs);
        assert_eq!(lowered.check(&imported, &self.inputs), Ok(expected), "seed {}", self.seed);
        lowered.program
    }
}

fn with(body: &mut Body, op: Binary, value: NodeId, operand: f64) -> NodeId {
    body.with(op, value, Scalar::Float(operand))
}

fn kinds(program: &Verified) -> String {
    program.commands().iter().map(|command| command.op.kind()).collect::<Vec<_>>().join(" ")
}
