//! Random loop nests and pools, over every op and type, on values that include the awkward ones.

use crate::{Program, nests::awkward};
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, Node, NodeId, Unary};
use merlin_buffer::op::{Pool, PoolKind, Window};
use merlin_buffer::{Op, Scalar, Tensor, TensorType};
use std::ops::Range;

const TYPES: [DType; 15] = [I1, I8, I8, U8, I16, U16, I32, U32, I64, F16, Bf16, F32, F32, F32, F64];

/// 8-bit floats are rare, since one of them anywhere in a nest keeps it off a vector unit.
fn any_type(program: &mut Program) -> DType {
    let types: &[_] = if program.random.usize(..150) == 0 { &[F8E4M3, F8E5M2] } else { &TYPES };
    program.pick(types)
}

/// One value in `rarity` is awkward.
fn value(program: &mut Program, dtype: DType, rarity: usize) -> Scalar {
    if program.random.usize(..rarity) == 0 {
        let values = awkward(dtype);
        return values.get(program.random.usize(..values.ty().elements()));
    }
    let (random, bits) = (&mut program.random, [3, 7, 20, 62]);
    let limit = 1 << bits[random.usize(..bits.len())];
    if dtype.is_float() { Scalar::Float(random.f64() * 8.0 - 4.0) } else { Scalar::Int(random.i64(-limit..limit)) }
        .cast(dtype)
}

fn tensor(program: &mut Program, shape: &[usize], dtype: DType) -> String {
    let rarity = program.pick(&[3, 40, usize::MAX]);
    let values = Tensor::from_fn(TensorType::new(shape, dtype), |_| value(program, dtype, rarity));
    program.tensor(values, false)
}

/// Adds a result that is a nest over inputs of its own.
pub fn add_nest(program: &mut Program) {
    let mut loops: Vec<_> = (0..program.random.usize(1..=4)).map(|_| program.pick(&[1, 2, 3, 5])).collect();
    let long = program.random.usize(..loops.len());
    loops[long] = program.pick(&[4, 7, 16, 33, 64, 150]);
    let rank = loops.len() - program.pick(&[0, 0, 0, 1, 1, 2]).min(loops.len());
    let (op, dtype) = nest(program, &loops, rank, None);
    let description = format!("{loops:?} {op:?}");
    program.result(Op::Generic(op), &loops[..rank], dtype, description);
}

/// A nest that reduces all loops but the first `rank`, and its type. Half of its body's leaves are `source`, if given.
pub(crate) fn nest(program: &mut Program, loops: &[usize], rank: usize, source: Option<Node>) -> (Generic, DType) {
    let accumulators = if rank == loops.len() { 0 } else { program.pick(&[1, 1, 1, 2]) };
    let types: Vec<_> = (0..accumulators).map(|_| any_type(program)).collect();

    let mut init = Writer { program, loops: &loops[..rank], body: Body::default(), accumulators: &[], source: None };
    init.body.yields = types.iter().map(|&dtype| init.leaf(dtype)).collect();
    let init = init.body;
    let mut step = Writer { program, loops, body: Body::default(), accumulators: &types, source };
    let dtype = types.first().copied().unwrap_or_else(|| any_type(step.program));
    step.body.yields = match accumulators {
        0 => vec![step.node(dtype, 3)],
        _ => (0..accumulators).map(|number| step.update(number)).collect(),
    };
    (Generic { reduce: loops[rank..].to_vec(), init, body: step.body }, dtype)
}

struct Writer<'a> {
    program: &'a mut Program,
    loops: &'a [usize],
    body: Body,
    accumulators: &'a [DType],
    source: Option<Node>,
}

impl Writer<'_> {
    fn update(&mut self, number: usize) -> NodeId {
        use Binary::*;
        let dtype = self.accumulators[number];
        let ops: &[_] = if dtype.is_float() { &[Add, Add, Min, Max, Sub] } else { &[Add, Min, Max, And, Or, Xor, Mul] };
        let mut operands = [self.body.push(dtype, Expr::Accumulator(number)), self.node(dtype, 2)];
        self.program.random.shuffle(&mut operands);
        self.body.binary(self.program.pick(ops), operands[0], operands[1])
    }

    fn node(&mut self, dtype: DType, depth: usize) -> NodeId {
        use {Binary::*, Comparison::*, Unary::*};
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(dtype) };
        let (unary, binary): (&[_], &[_]) = match dtype {
            F64 => (&[Neg, Abs, Floor, Ceil, RoundEven, Sqrt], &[Add, Sub, Mul, Div, Min, Max]),
            F8E4M3 | F8E5M2 | F16 | Bf16 | F32 => (
                &[Neg, Abs, Floor, Ceil, RoundEven, Sqrt, Exp, Log, Tanh, Erf, Sin, Cos],
                &[Add, Sub, Mul, Div, Min, Max, Pow],
            ),
            _ => (&[Neg, Abs, Not], &[Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr]),
        };
        let other = any_type(self.program);
        let expr = match self.program.random.usize(..12) {
            0 => return self.leaf(dtype),
            1 | 2 => Expr::Unary(self.program.pick(unary), self.node(dtype, depth)),
            3..=5 => Expr::Cast(self.node(other, depth)),
            6 => {
                let (condition, then) = (self.node(I1, depth + 1), self.node(dtype, depth));
                Expr::Select { condition, then, otherwise: self.leaf(dtype) }
            }
            7 => {
                let shape = [self.program.pick(&[1, 9, 300]), self.program.pick(&[2, 70])];
                let index = self.program.pick(&[I1, I8, U8, I32, U32, I64, I64]);
                let at = vec![self.node(index, depth), self.leaf(index)];
                Expr::Lookup { tensor: tensor(self.program, &shape, dtype), at }
            }
            // Not from a float, since the bits of a NaN are not specified.
            8 if dtype != I1 => {
                let bits = [I8, U16, I32, I64][dtype.size().ilog2() as usize];
                Expr::Bitcast(self.node(bits, depth))
            }
            8..=10 if dtype == I1 => {
                Expr::Compare(self.program.pick(&[Eq, Ne, Lt, Le, Gt, Ge]), self.node(other, depth), self.leaf(other))
            }
            _ => Expr::Binary(self.program.pick(binary), self.node(dtype, depth), self.node(dtype, depth)),
        };
        self.body.push(dtype, expr)
    }

    fn leaf(&mut self, dtype: DType) -> NodeId {
        if let Some(source) = self.source.clone().filter(|_| self.program.random.bool()) {
            let node = self.body.push(source.dtype, source.expr);
            return self.body.cast(dtype, node);
        }
        let expr = match self.program.random.usize(..10) {
            0..=2 => Expr::Const(value(self.program, dtype, 2)),
            3 if !self.loops.is_empty() => Expr::Index(self.program.random.usize(..self.loops.len())),
            4 if self.accumulators.len() > 1 => Expr::Accumulator(self.program.random.usize(..2)),
            5 => {
                let byte = self.read(I8);
                return self.body.cast(dtype, byte);
            }
            _ => return self.read(dtype),
        };
        let own = match expr {
            Expr::Index(_) => I64,
            Expr::Accumulator(number) => self.accumulators[number],
            _ => dtype,
        };
        let node = self.body.push(own, expr);
        self.body.cast(dtype, node)
    }

    /// Whole, transposed, broadcast, strided, reversed, sliding or padded.
    fn read(&mut self, dtype: DType) -> NodeId {
        let (random, mut at) = (&mut self.program.random, Affine::identity(self.loops.len()));
        if random.bool() {
            random.shuffle(&mut at);
            at.retain(|_| random.usize(..4) > 0);
            for affine in &mut at {
                affine.terms[0].1 = [1, 1, 1, 2, -1, -3][random.usize(..6)];
                affine.terms.extend((random.usize(..6) == 0).then(|| (random.usize(..self.loops.len()), 1)));
            }
        }
        let is_padded = random.usize(..4) == 0;
        let extent = |affine: &mut Affine| {
            let ((low, high), [before, after]) = (affine.bounds(self.loops), [(); 2].map(|()| random.i64(0..3)));
            affine.offset = -low - i64::from(is_padded) * before;
            (high - low + 1 - i64::from(is_padded) * (before + after)).max(1) as usize
        };
        let shape: Vec<_> = at.iter_mut().map(extent).collect();
        let outside = is_padded.then(|| value(self.program, dtype, 2));
        self.body.push(dtype, Expr::Read { tensor: tensor(self.program, &shape, dtype), at, outside })
    }
}

/// Adds a result that is a pool of an input.
pub fn add_pool(program: &mut Program) {
    let (from, to) = program.pick(&[(I8, I8), (U8, U8), (I8, I32), (I32, I16), (F32, F32), (Bf16, F32), (F16, F16)]);
    let mut pair = |range: Range<usize>| [(); 2].map(|()| program.random.usize(range.clone()));
    let (size, stride, dilation, image) = (pair(1..4), pair(1..4), pair(1..3), pair(5..22));
    let window = Window { size, stride, dilation, pad_before: pair(0..3), pad_after: pair(0..3) };
    let (batch, channels) = (program.random.usize(1..3), program.pick(&[1, 3, 16, 70]));
    let input = tensor(program, &[batch, image[0], image[1], channels], from);
    let (kind, pad_value) = (program.pick(&[PoolKind::Max, PoolKind::Sum]), value(program, from, 2).cast(to));
    let (op, [rows, columns]) = (Pool { input, kind, window, pad_value }, window.positions(image).unwrap());
    let description = format!("{op:?} of {from} {image:?} by {channels}");
    program.result(Op::Pool(op), &[batch, rows, columns, channels], to, description);
}
