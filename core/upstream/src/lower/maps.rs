//! The opcodes that work element by element, and stages that have no product to fuse with.

use super::Tail;
use super::emit::{Emitter, Value, swept};
use crate::op::Combine;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId, Unary};
use merlin_buffer::op::{Pool, PoolKind, Stage, Window};
use merlin_buffer::{DType, Op, Scalar, TensorType};

impl Emitter<'_> {
    pub(super) fn map(&mut self, shape: &[usize], element: impl FnOnce(&mut Body) -> NodeId) -> Value {
        let mut body = Body::default();
        let value = element(&mut body);
        let ty = TensorType::new(shape, body.dtype(value));
        self.push(Op::Generic(Generic::map(body.yielding(value))), ty)
    }

    /// Folds `extent` terms, whose loop follows those of `shape`, starting from zero or the lowest value.
    pub(super) fn fold(
        &mut self,
        shape: &[usize],
        extent: usize,
        op: Binary,
        term: impl FnOnce(&mut Body) -> NodeId,
    ) -> Value {
        let (mut init, mut body) = (Body::default(), Body::default());
        let term = term(&mut body);
        let dtype = body.dtype(term);
        let start = init.constant(dtype, if op == Binary::Max { dtype.lowest() } else { Scalar::Int(0).cast(dtype) });
        let so_far = body.push(dtype, Expr::Accumulator(0));
        let next = body.binary(op, so_far, term);
        let nest = Generic { reduce: vec![extent], init: init.yielding(start), body: body.yielding(next) };
        self.push(Op::Generic(nest), TensorType::new(shape, dtype))
    }

    pub(super) fn cast(&mut self, x: &Value, dtype: DType) -> Value {
        if x.ty.dtype == dtype { x.clone() } else { self.map(&x.ty.shape, |body| element(body, x, dtype)) }
    }

    pub(super) fn transpose(&mut self, x: &Value) -> Value {
        self.map(&[x.ty.shape[1], x.ty.shape[0]], |body| read(body, x, [1, 0], x.ty.dtype))
    }

    pub(super) fn dequantize(&mut self, x: &Value, scale: &Value, axis: usize) -> Value {
        let scale = self.view(scale, &[x.ty.shape[axis]]);
        self.map(&x.ty.shape, |body| {
            let (x, scale) = (element(body, x, DType::F32), read(body, &scale, [axis], DType::F32));
            body.binary(Binary::Mul, x, scale)
        })
    }

    /// `[N, OH, OW, KH, KW, C]`, which is the patch matrix under another shape.
    pub(super) fn patches(&mut self, image: &Value, window: &Window) -> Value {
        let (shape, dtype) = (swept(&image.ty.shape, window), image.ty.dtype);
        let at = window.cell(3, Affine::of_loop(5));
        let read = Expr::Read { tensor: image.name.clone(), at, outside: Some(Scalar::Int(0).cast(dtype)) };
        self.map(&[&shape[..3], &window.size, &shape[3..]].concat(), |body| body.push(dtype, read))
    }

    pub(super) fn total(&mut self, x: &Value, sums: DType) -> Value {
        let flat = self.view(x, &[x.ty.elements()]);
        self.fold(&[1], x.ty.elements(), Binary::Add, |body| read(body, &flat, [1], sums))
    }

    pub(super) fn combine(&mut self, operands: &[Value], combine: Combine, tail: &Tail) -> Value {
        let lhs = &operands[0];
        self.map(&lhs.ty.shape, |body| {
            let value = if combine == Combine::Identity {
                element(body, lhs, lhs.ty.dtype)
            } else {
                let [a, b] = [lhs, &operands[1]].map(|x| element(body, x, tail.sums));
                body.binary(if combine == Combine::Mul { Binary::Mul } else { Binary::Add }, a, b)
            };
            finished(body, value, &tail.stages, tail.dtype)
        })
    }

    pub(super) fn residual(&mut self, operands: [&Value; 2], scales: [f64; 2], tail: &Tail) -> Value {
        self.map(&operands[0].ty.shape, |body| {
            let [a, b] = [0, 1].map(|side| {
                let x = element(body, operands[side], DType::F32);
                body.with(Binary::Mul, x, Scalar::Float(scales[side]))
            });
            let sum = body.binary(Binary::Add, a, b);
            let sum = rounded(body, sum, tail.sums);
            finished(body, sum, &tail.stages, tail.dtype)
        })
    }

    pub(super) fn staged(&mut self, x: &Value, tail: &Tail) -> Value {
        let (mut x, mut stages) = (self.matrix(x), &tail.stages[..]);
        for (index, (stage, _)) in tail.stages.iter().enumerate() {
            if let (&Stage::MaxPool { window, pad_value }, Some([height, width])) = (stage, tail.image) {
                let (rows, columns) = x.ty.as_matrix();
                let before = self.apply(&x, tail.sums, &tail.stages[..index], tail.sums);
                let image = self.view(&before, &[rows / (height * width), height, width, columns]);
                let ty = TensorType::new(swept(&image.ty.shape, &window), tail.sums);
                let pooled =
                    self.push(Op::Pool(Pool { input: image.name, kind: PoolKind::Max, window, pad_value }), ty);
                (x, stages) = (self.matrix(&pooled), &tail.stages[index + 1..]);
            }
        }
        self.apply(&x, tail.sums, stages, tail.dtype)
    }

    fn apply(&mut self, matrix: &Value, sums: DType, stages: &[(Stage, Option<Value>)], dtype: DType) -> Value {
        self.map(&matrix.ty.shape, |body| {
            let value = element(body, matrix, sums);
            finished(body, value, stages, dtype)
        })
    }
}

/// The element at the positions of the given loops, converted.
pub(super) fn read(body: &mut Body, x: &Value, loops: impl IntoIterator<Item = usize>, dtype: DType) -> NodeId {
    let value = body.read(x.ty.dtype, &x.name, loops.into_iter().map(Affine::of_loop).collect());
    body.cast(dtype, value)
}

pub(super) fn element(body: &mut Body, x: &Value, dtype: DType) -> NodeId {
    read(body, x, 0..x.ty.shape.len(), dtype)
}

fn rounded(body: &mut Body, float: NodeId, sums: DType) -> NodeId {
    let value = if sums.is_float() { float } else { body.unary(Unary::RoundEven, float) };
    body.cast(sums, value)
}

/// Runs the stages on an element of a matrix, and narrows it.
fn finished(body: &mut Body, mut x: NodeId, stages: &[(Stage, Option<Value>)], dtype: DType) -> NodeId {
    let sums = body.dtype(x);
    for stage in stages {
        x = match stage {
            (_, Some(bias)) => {
                let bias = read(body, bias, [1], sums);
                body.binary(Binary::Add, x, bias)
            }
            (Stage::Scale(factors), _) => {
                let float = body.cast(DType::F32, x);
                let product = body.with(Binary::Mul, float, Scalar::Float(factors[0].into()));
                rounded(body, product, sums)
            }
            (Stage::Shift(shift), _) => {
                let wide = body.cast(DType::I64, x);
                let nudged = body.with(Binary::Add, wide, Scalar::Int(1 << (shift - 1)));
                let shifted = body.with(Binary::Shr, nudged, Scalar::Int((*shift).into()));
                body.cast(sums, shifted)
            }
            (Stage::Clamp { min: Some(min), .. }, _) => body.with(Binary::Max, x, *min),
            _ => unreachable!("upstream has no other stage that works on one element"),
        };
    }
    if let Some(((low, high), (least, greatest))) = sums.range().zip(dtype.range()) {
        x = if least > low { body.with(Binary::Max, x, Scalar::Int(least)) } else { x };
        x = if greatest < high { body.with(Binary::Min, x, Scalar::Int(greatest)) } else { x };
    }
    body.cast(dtype, x)
}
