//! Reductions and pools. One recipe reads only so many tiles, so a long one becomes a tree of them.

use crate::algebra::{Algebra, Operand, Source, Value};
use crate::emitter::{Emitter, Outcome};
use crate::maps::flat_access;
use crate::recipe::{Access, MOST_READS, Step};
use half::bf16;
use merlin_atlas_hardware::SIDE;
use merlin_atlas_hardware::op::Fold;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId, Unary};
use merlin_buffer::op::{Pool, PoolKind};
use merlin_buffer::passes::bodies::as_plain_read;
use merlin_buffer::{Command, DType, Op, TensorType, limits};

/// The lowered program grows with this, and with a pool's cells.
const MOST_TERMS: usize = 1 << 17;
const MOST_CELLS: usize = 1 << 8;

/// Of a tensor seen as a matrix.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Row,
    Column,
    Whole,
}

/// How a nest with one accumulator combines it with a term, and that term.
pub fn accumulated(op: &Generic) -> Option<(Binary, NodeId)> {
    let (body, &[next]) = (&op.body, &op.body.yields[..]) else { return None };
    let Expr::Binary(combine, a, b) = body.nodes[past_casts(body, next).0].expr else { return None };
    let is_total = |id: NodeId| body.nodes[past_casts(body, id).0].expr == Expr::Accumulator(0);
    let (_, term) = [(a, b), (b, a)].into_iter().find(|pair| is_total(pair.0))?;
    let is_apart = body.pruned(&[term]).nodes.iter().all(|node| !matches!(node.expr, Expr::Accumulator(_)));
    is_apart.then_some((combine, term))
}

/// The float that a node is, but for roundings that are no coarser than Atlas's own.
pub fn past_casts(body: &Body, id: NodeId) -> NodeId {
    match body.nodes[id.0].expr {
        Expr::Cast(from)
            if body.dtype(from).is_float() && body.dtype(id).is_float() && !body.dtype(id).is_minifloat() =>
        {
            past_casts(body, from)
        }
        _ => id,
    }
}

impl Emitter<'_, '_> {
    pub fn reduction(&mut self, command: &Command, op: &Generic) -> Outcome {
        let (fold, neutral, combine, term) = match accumulated(op) {
            Some((Binary::Add, term)) => (Fold::Sum, 0.0, Binary::Add, term),
            Some((Binary::Min, term)) => (Fold::Min, f64::INFINITY, Binary::Min, term),
            Some((Binary::Max, term)) => (Fold::Max, f64::NEG_INFINITY, Binary::Max, term),
            _ => return Err("Atlas's vector unit reduces only by sums, minima and maxima".into()),
        };
        let (ty, count) = (self.ty(&command.dst), op.reduce.iter().product::<usize>());
        let (shape, extents) = (&ty.shape, [&ty.shape, &op.reduce[..]].concat());
        let is_large = TensorType::new(&extents[..], ty.dtype).elements() > limits::ELEMENTS / SIDE;
        if count > MOST_TERMS || is_large || extents.len() > limits::RANK || ty.dtype.is_minifloat() {
            return Err("its terms are too many, or too coarse, for Atlas's vector unit".into());
        }
        let (tensor, offset, strides) = self.terms(command, &op.body, term, &extents, shape.len());

        let slices = Vec::from_iter((0..count).step_by(SIDE).map(|first| Operand {
            source: Source::Tensor(tensor.clone()),
            is_fp8: false,
            access: Access::Strided {
                offset: offset + first * strides[shape.len()],
                strides: strides.clone(),
                ragged: (count - first < SIDE).then(|| (count - first, bf16::from_f64(neutral).to_bits())),
            },
        }));
        let folded = |slices: &[Operand]| {
            let (mut algebra, lanes) = combining(fold, slices);
            let lanes = algebra.plain(lanes);
            algebra.step(Step::Fold(fold, lanes));
            algebra
        };
        if slices.len() <= MOST_READS && self.start_of(op) == Some(neutral) {
            return self.write(command, |_, _| Ok(folded(&slices)));
        }
        let parts = Vec::from_iter(evenly(&slices).map(|slices| self.written_wide(command, shape, folded(slices))));
        let parts = Vec::from_iter(self.few_of(command, fold, parts).into_iter().map(|part| whole(part, shape)));
        let (algebra, total) = combining(fold, &parts);
        if self.start_of(op) == Some(neutral) {
            return self.write(command, |_, dtype| Ok(algebra.yielding(total, dtype)));
        }
        let total = self.written_wide(command, shape, algebra.yielding(total, DType::Bf16));
        self.finish_with(command, |body| {
            let (total, start) =
                (body.read(DType::Bf16, total, Affine::identity(shape.len())), body.splice(&op.init, |_, _| None)[0]);
            let total = body.cast(ty.dtype, total);
            body.binary(combine, total, start)
        });
        Ok(())
    }

    /// The number from which a reduction starts, if it is one.
    pub fn start_of(&self, op: &Generic) -> Option<f64> {
        let node = &op.init.nodes[op.init.yields[0].0];
        if let Expr::Const(start) = node.expr {
            return Some(start.as_f64());
        }
        let starts = self.rewriter.constant(as_plain_read(node)?.0)?;
        starts.values().all(|it| it == starts.get(0)).then(|| starts.get(0).as_f64())
    }

    /// A tensor of the terms, with an offset, a stride for each of the `kept` loops, and one for all the others as one.
    fn terms(
        &mut self,
        command: &Command,
        body: &Body,
        term: NodeId,
        extents: &[usize],
        kept: usize,
    ) -> (String, usize, Vec<usize>) {
        let in_place = as_plain_read(&body.nodes[past_casts(body, term).0]).and_then(|(tensor, at)| {
            let tensor = self.held(tensor).filter(|it| self.rewriter.constant(it).is_none())?;
            let ty = Some(self.ty(tensor)).filter(|ty| !ty.dtype.is_minifloat())?;
            let (offset, mut strides) = flat_access(&ty, at, extents)?;
            let mut reduced = (kept..extents.len()).rev().filter(|&it| extents[it] > 1).peekable();
            let stride = reduced.peek().map_or(1, |&innermost| strides[innermost]);
            reduced.try_fold(stride, |next, it| (strides[it] == next).then_some(next * extents[it]))?;
            strides.splice(kept.., [stride]);
            Some((tensor.to_owned(), offset, strides))
        });
        in_place.unwrap_or_else(|| {
            let tensor = self.mapped(command, extents, |map| {
                let term = map.splice(&body.pruned(&[term]), |_, _| None)[0];
                map.cast(DType::Bf16, term)
            });
            (tensor, 0, [&TensorType::new(extents, DType::Bf16).strides()[..kept], &[1]].concat())
        })
    }

    /// Combines tensors of one shape until one recipe can read them all.
    fn few_of(&mut self, command: &Command, fold: Fold, parts: Vec<String>) -> Vec<String> {
        if parts.len() <= MOST_READS {
            return parts;
        }
        let shape = self.ty(&parts[0]).shape;
        let parts = Vec::from_iter(parts.into_iter().map(|part| whole(part, &shape)));
        let fewer = evenly(&parts).map(|parts| {
            let (algebra, value) = combining(fold, parts);
            self.written_wide(command, &shape, algebra.yielding(value, DType::Bf16))
        });
        let fewer = Vec::from_iter(fewer);
        self.few_of(command, fold, fewer)
    }

    pub fn pool(&mut self, command: &Command, op: &Pool) -> Outcome {
        let (window, image, shape) = (op.window, self.ty(&op.input), self.ty(&command.dst).shape);
        // The DMA gathers whole lines, of 16 bf16.
        if !image.shape[3].is_multiple_of(SIDE / 2) || window.size[0] * window.size[1] > MOST_CELLS {
            return Err(format!("Atlas pools up to {MOST_CELLS} cells of a multiple of {} channels", SIDE / 2));
        }
        let input = match image.dtype {
            DType::Bf16 => op.input.clone(),
            _ => self.mapped(command, &image.shape, |body| {
                let value = body.read(image.dtype, &op.input, Affine::identity(4));
                body.cast(DType::Bf16, value)
            }),
        };
        let cell = |start| {
            let padding = bf16::from_f64(op.pad_value.as_f64()).to_bits();
            let access = Access::Window { start, stride: window.stride, padding };
            Operand { source: Source::Tensor(input.clone()), is_fp8: false, access }
        };
        let fold = if op.kind == PoolKind::Max { Fold::Max } else { Fold::Sum };
        let mut operands = Vec::from_iter(crate::cells(window).into_iter().map(cell));
        if operands.len() > MOST_READS {
            let parts = evenly(&operands).map(|cells| {
                let (algebra, value) = combining(fold, cells);
                self.written_wide(command, &shape, algebra.yielding(value, DType::Bf16))
            });
            let parts = Vec::from_iter(parts);
            operands = self.few_of(command, fold, parts).into_iter().map(|part| whole(part, &shape)).collect();
        }
        let (algebra, value) = combining(fold, &operands);
        self.write(command, |_, dtype| Ok(algebra.yielding(value, dtype)))
    }

    /// The greatest magnitudes in a bf16 tensor, in a shape that broadcasts to its own.
    pub fn peaks(&mut self, command: &Command, tensor: &str, of: Part) -> String {
        let (rows, columns) = self.ty(tensor).as_matrix();
        let matrix = self.view(command, tensor, &[rows, columns]);
        let greatest = |extent: usize, term: &dyn Fn(&mut Body) -> NodeId| {
            let (mut init, mut body) = (Body::default(), Body::default());
            let (start, term) = (init.constant(DType::Bf16, DType::Bf16.lowest()), term(&mut body));
            let so_far = body.push(DType::Bf16, Expr::Accumulator(0));
            let next = body.binary(Binary::Max, so_far, term);
            Op::Generic(Generic { reduce: vec![extent], init: init.yielding(start), body: body.yielding(next) })
        };
        let magnitude = |body: &mut Body, loops: [usize; 2]| {
            let value = body.read(DType::Bf16, &matrix, loops.map(Affine::of_loop).into());
            body.unary(Unary::Abs, value)
        };
        if of == Part::Column {
            let of_columns = greatest(rows, &|body| magnitude(body, [1, 0]));
            return self.helper(command, of_columns, TensorType::new([columns], DType::Bf16));
        }
        let of_rows = greatest(columns, &|body| magnitude(body, [0, 1]));
        let of_rows = self.helper(command, of_rows, TensorType::new([rows], DType::Bf16));
        if of == Part::Row {
            let shape = self.ty(tensor).shape;
            return self.view(command, &of_rows, &[&shape[..shape.len() - 1], &[1]].concat());
        }
        let of_all = greatest(rows, &|body| body.read(DType::Bf16, &of_rows, vec![Affine::of_loop(1)]));
        self.helper(command, of_all, TensorType::new([1], DType::Bf16))
    }
}

fn combining(fold: Fold, operands: &[Operand]) -> (Algebra, Value) {
    let mut algebra = Algebra::default();
    let values = Vec::from_iter(operands.iter().map(|operand| algebra.read(operand.clone())));
    let value = algebra.all_combined(fold, &values);
    (algebra, value)
}

/// Each element of a bf16 tensor, in its own place.
pub fn whole(tensor: String, shape: &[usize]) -> Operand {
    let strides = TensorType::new(shape, DType::Bf16).strides();
    Operand {
        source: Source::Tensor(tensor),
        is_fp8: false,
        access: Access::Strided { offset: 0, strides, ragged: None },
    }
}

/// In the fewest groups that a recipe can read, of about one size.
fn evenly<T>(all: &[T]) -> std::slice::Chunks<'_, T> {
    all.chunks(all.len().div_ceil(all.len().div_ceil(MOST_READS)))
}
