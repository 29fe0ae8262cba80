//! A program under construction, with the value of each tensor, and the shapes and leaves that its layers draw.

use super::{Palette, Whole, is_varied};
use crate::Program;
use fastrand::Rng;
use merlin_buffer::generic::{Affine, Body, Generic, NodeId};
use merlin_buffer::op::Window;
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, reference};
use merlin_upstream::op::UpstreamOp;
use merlin_upstream::{Document, Instruction, Step};
use std::collections::HashMap;

pub struct Draft<'a> {
    /// It holds the tensors.
    pub program: Program,
    pub steps: Vec<Step>,
    palette: Palette<'a>,
    /// About how many elements a tensor may have.
    pub room: usize,
    computed: HashMap<String, Tensor>,
}

impl<'a> Draft<'a> {
    pub fn new(seed: u64, palette: Palette<'a>) -> Self {
        let mut program = Program::new(seed);
        program.prefix = Whole::prefix(seed);
        let room = if program.random.usize(..12) == 0 { 32_000 } else { 2_000 };
        Self { program, steps: Vec::new(), palette, room, computed: HashMap::new() }
    }

    /// Keeps what `layer` adds only if its result is varied, and not far too large.
    pub fn attempt(&mut self, layer: impl FnOnce(&mut Self) -> String) -> Option<String> {
        let (tensors, commands) = (self.program.buffer.tensors.len(), self.steps.len());
        let result = layer(self);
        // Some hardware takes an 8-bit NaN for a number, and the sign of a computed one is anyone's.
        let operands = self.steps[commands..].iter().flat_map(|step| step.operands()).map(|name| self.value(name));
        let bytes = operands.filter(|it| it.dtype().is_minifloat()).flat_map(Tensor::values);
        let is_sound = !bytes.map(Scalar::as_f64).any(f64::is_nan) && self.steps.len() > commands;
        let (value, buffer) = (self.value(&result).clone(), &mut self.program.buffer);
        if is_sound && value.ty().elements() <= 2 * self.room && is_varied(&value) {
            return Some(result);
        }
        buffer.tensors.truncate(tensors);
        self.steps.truncate(commands);
        None
    }

    /// The outputs are the layers that nothing reads, and a few of the others.
    pub fn finish(mut self, layers: &[String]) -> (Document, Vec<Tensor>) {
        let random = &mut self.program.random;
        let is_read = |name: &str| self.steps.iter().any(|step| step.operands().contains(&name));
        let outputs: Vec<_> = layers.iter().filter(|name| !is_read(name) || random.u8(..5) == 0).cloned().collect();
        let results = outputs.iter().map(|name| self.value(name).clone()).collect();
        (
            Document { buffer: CommandBuffer { outputs: Some(outputs), ..self.program.buffer }, steps: self.steps },
            results,
        )
    }

    pub fn random(&mut self) -> &mut Rng {
        &mut self.program.random
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.program.pick(choices)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.random().usize(..count) == 0
    }

    /// About `value`, and no round number.
    pub fn near(&mut self, value: f64) -> f64 {
        value * (0.7 + 0.6 * self.random().f64())
    }

    /// `own` if the palette has it, and otherwise one that it has.
    pub fn operand_type(&mut self, own: DType) -> DType {
        if self.palette.types.contains(&own) && !self.one_in(4) { own } else { self.pick(self.palette.types) }
    }

    /// From 1 to `most`, and often beside a multiple of the hardware's edge.
    pub fn extent(&mut self, most: usize) -> usize {
        let (edge, most, random) = (self.palette.edge, most.max(1), self.random());
        let extent = match random.u8(..12) {
            0 => 1,
            1 | 2 => random.usize(2..=8),
            3..=5 => edge + random.usize(..3) - 1,
            6 | 7 => edge * random.usize(2..=4) + random.usize(..3) - 1,
            _ => random.usize(1..=most.min(400)),
        };
        if extent <= most { extent } else { random.usize(1..=most) }
    }

    /// A window that has a position on the image. Most are square, as in models.
    pub fn window(&mut self, image: [usize; 2]) -> Window {
        loop {
            let is_square = !self.one_in(3);
            let mut pair = |choices: &[usize]| {
                let rows = self.pick(choices);
                [rows, if is_square { rows } else { self.pick(choices) }]
            };
            let (size, stride, dilation) =
                (pair(&[1, 2, 2, 3, 3, 3, 5]), pair(&[1, 1, 1, 2, 2, 3]), pair(&[1, 1, 1, 1, 2, 3]));
            let uneven = [(); 2].map(|()| pair(&[0, 0, 1, 2, 3]));
            let same = size.map(|size| size / 2);
            let [pad_before, pad_after] = self.pick(&[[[0; 2]; 2], [same; 2], uneven]);
            let window = Window { size, stride, dilation, pad_before, pad_after };
            if window.positions(image).is_some() {
                return window;
            }
        }
    }

    /// A matrix, a batch of them, or images.
    pub fn first_input(&mut self) -> String {
        let (batch, columns) = (self.pick(&[1, 1, 1, 2, 3]), self.extent(self.room / 16));
        let rows = self.room / batch / columns;
        let shape = match self.random().u8(..4) {
            0 => vec![self.extent(rows), columns],
            1 => vec![batch, self.extent(rows), columns],
            _ => {
                let width = self.extent(rows / 3);
                vec![batch, self.extent(rows / width), width, columns]
            }
        };
        let dtype = self.pick(self.palette.types);
        self.program.random_tensor(&shape, dtype, false)
    }

    /// A constant or an input. Bytes are sometimes mostly the least one, whose sums grow fastest, and sometimes small.
    pub fn leaf(&mut self, shape: &[usize], dtype: DType) -> String {
        let Some((low, high)) = dtype.range().filter(|_| dtype.size() == 1 && self.one_in(4)) else {
            let is_constant = !self.one_in(3);
            return self.program.random_tensor(shape, dtype, is_constant);
        };
        let (is_extreme, middle) = (self.one_in(2), (low + high) / 2);
        self.leaf_of(shape, dtype, |draft| match is_extreme {
            true => draft.pick(&[low, low, low, high]) as f64,
            false => (middle + draft.random().i64(-40..40)) as f64,
        })
    }

    pub fn leaf_of(&mut self, shape: &[usize], dtype: DType, mut value: impl FnMut(&mut Self) -> f64) -> String {
        let values = Tensor::from_fn(TensorType::new(shape, dtype), |_| Scalar::Float(value(self)).cast(dtype));
        let is_constant = !self.one_in(4);
        self.program.tensor(values, is_constant)
    }

    /// An earlier tensor of the same type if there is one, as in a skip connection, or else a leaf.
    pub fn partner(&mut self, name: &str) -> String {
        let (ty, Program { buffer, random, .. }) = (self.ty(name), &mut self.program);
        let is_evicted = |name: &String| self.steps.iter().filter(|step| step.name() == name).count() > 1;
        let alike = buffer.tensors.iter().filter(|(other, it)| it.ty == ty && *other != name && !is_evicted(other));
        match random.choice(alike.collect::<Vec<_>>()).map(|(other, _)| other.clone()) {
            Some(other) => other,
            None if self.one_in(8) => name.into(),
            None => self.leaf(&ty.shape, ty.dtype),
        }
    }

    pub fn value(&self, name: &str) -> &Tensor {
        self.program.buffer.tensors[name].data.as_ref().unwrap_or_else(|| &self.computed[name])
    }

    pub fn ty(&self, name: &str) -> TensorType {
        self.value(name).ty().clone()
    }

    /// What a command would yield.
    pub fn evaluate(&self, op: Op, shape: &[usize], dtype: DType) -> Tensor {
        reference::evaluate(&Command::new(op, ""), &TensorType::new(shape, dtype), &|name| self.value(name))
    }

    pub fn evaluate_upstream(&self, op: UpstreamOp, shape: &[usize], dtype: DType) -> Tensor {
        Instruction::new(op, "").evaluate(&TensorType::new(shape, dtype), &|name| self.value(name))
    }

    pub fn push(&mut self, op: Op, shape: &[usize], dtype: DType) -> String {
        self.add(self.evaluate(op.clone(), shape, dtype), |name| Step::Ours(Command::new(op, name)))
    }

    pub fn add(&mut self, value: Tensor, step: impl FnOnce(&str) -> Step) -> String {
        let name = self.program.declare(Declaration::new(value.ty().clone(), Role::Intermediate));
        self.steps.push(step(&name));
        self.computed.insert(name.clone(), value);
        name
    }

    /// A function of the elements of `sources`. Those with fewer axes than the first follow its last ones.
    pub fn map<const N: usize>(
        &mut self,
        sources: [&str; N],
        element: impl FnOnce(&mut Body, [NodeId; N]) -> NodeId,
    ) -> String {
        let (shape, mut body) = (self.ty(sources[0]).shape, Body::default());
        let reads = sources.map(|name| {
            let ty = self.ty(name);
            body.read(ty.dtype, name, Affine::identity(shape.len()).split_off(shape.len() - ty.shape.len()))
        });
        let value = element(&mut body, reads);
        let dtype = body.dtype(value);
        self.push(Op::Generic(Generic::map(body.yielding(value))), &shape, dtype)
    }

    pub fn view(&mut self, name: &str, shape: &[usize]) -> String {
        let ty = self.ty(name);
        if ty.shape == shape { name.into() } else { self.push(Op::View { src: name.into() }, shape, ty.dtype) }
    }

    /// The tensor with `RANK` axes: as it is, or with its rows split at random.
    pub fn with_rank<const RANK: usize>(&mut self, name: &str) -> (String, [usize; RANK]) {
        let ty = self.ty(name);
        let shape = ty.shape[..].try_into().unwrap_or_else(|_| {
            let ((rows, columns), mut shape) = (ty.as_matrix(), [1; RANK]);
            (shape[RANK - 2], shape[RANK - 1]) = (rows, columns);
            if RANK > 2 {
                shape[RANK - 3] = self.divisor(rows);
                shape[RANK - 2] /= shape[RANK - 3];
            }
            shape
        });
        (self.view(name, &shape), shape)
    }

    pub fn divisor(&mut self, number: usize) -> usize {
        self.pick(&(1..=number).filter(|&divisor| number.is_multiple_of(divisor)).collect::<Vec<_>>())
    }
}

/// The root of the mean square of a tensor's finite values, within bounds that keep a scale finite.
pub fn magnitude(tensor: &Tensor) -> f64 {
    let squares = tensor.values().map(|value| value.as_f64().powi(2)).filter(|square| square.is_finite());
    (squares.sum::<f64>() / tensor.ty().elements() as f64).sqrt().clamp(1e-6, 1e15)
}

/// The magnitude at which values fill a type and seldom saturate.
pub fn comfortable(dtype: DType) -> f64 {
    match dtype.size() {
        _ if dtype.is_float() => 2.0,
        1 => 48.0,
        _ => 6000.0,
    }
}

/// The value that stands for zero when a type's range is used evenly.
pub fn middle(dtype: DType) -> i32 {
    dtype.range().filter(|_| dtype.size() <= 2).map_or(0, |(low, high)| (low + high + 1) as i32 / 2)
}
