//! Products of fp8, which a matrix unit sums, and of bf16, which take three of those.

use crate::algebra::{Algebra, Operand, Value};
use crate::emitter::{Emitter, Outcome};
use crate::folds::{Part, accumulated, past_casts, whole};
use crate::maps::flat_access;
use crate::recipe::Step;
use merlin_atlas_hardware::SIDE;
use merlin_atlas_hardware::op::{self, Function, Unit};
use merlin_buffer::DType::{Bf16, F8E4M3, F32};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use merlin_buffer::op::{Contract, Stage};
use merlin_buffer::passes::bodies::{as_plain_read, compose};
use merlin_buffer::passes::epilogue_of;
use merlin_buffer::{Accumulation, Command, Declaration, Op, Scalar, Tensor, TensorType, Tree, limits};

const IN_ORDER: Accumulation = Accumulation { fused: true, narrow: Some(Bf16), flushes: true, tree: None };
const BY_TREES: Accumulation = Accumulation { tree: Some(Tree { terms: SIDE as u8, bits: 24 }), ..IN_ORDER };
/// The peak of a bf16 operand is brought up to this power of two, or at most twice as far.
const PEAK_EXPONENT: f64 = 7.0;
/// Tensors with a lower peak are scaled as if they had this one, whose factor the vector unit can still make.
const LEAST_PEAK: f64 = 1e-18;

/// The matrix unit whose sums a command declares.
pub fn unit_of(command: &Command) -> Option<Unit> {
    [(IN_ORDER, Unit::Systolic), (BY_TREES, Unit::Trees)]
        .into_iter()
        .find(|it| it.0 == command.accumulation)
        .map(|it| it.1)
}

impl Emitter<'_, '_> {
    pub fn product(&mut self, command: &Command) -> Outcome {
        let (mut op, ty) = (command.op.clone(), self.ty(&command.dst));
        let stages = epilogue_of(&mut op).map(std::mem::take).unwrap_or_default();
        if stages.iter().any(|stage| matches!(stage, Stage::MaxPool { .. })) {
            return Err("Atlas does not pool within a product".into());
        }
        let depth = match &op {
            Op::Convolve(op) => self.ty(&op.weights).as_matrix().0,
            _ => self.ty(op.operands()[0]).as_matrix().1,
        };
        let macs = (ty.elements() * depth) as u64;
        if let Op::Convolve(convolution) = &op {
            op = Op::Convolve(self.in_whole_lines(command, convolution)?);
        }
        let operands = Vec::from_iter(op.operands().into_iter().map(String::from));
        let is_fp8 = operands.iter().all(|name| self.ty(name).dtype == F8E4M3);
        // A program that asks for bf16 sums of fp8 gets upstream's meaning of them. Others get the more accurate.
        let accumulation = if ty.dtype == Bf16 { IN_ORDER } else { BY_TREES };
        if is_fp8 && stages.is_empty() && matches!(ty.dtype, Bf16 | F32) {
            self.summed(command.beside(op, &command.dst), accumulation, macs);
            return Ok(());
        }
        let sums_of = |this: &mut Self, operands: [&String; 2], accumulation, macs| {
            let mut op = op.clone();
            op.operands_mut().into_iter().zip(operands).for_each(|(name, operand)| name.clone_from(operand));
            let sums = this.beside(command, op, TensorType::new(&ty.shape[..], Bf16));
            this.summed(sums, accumulation, macs)
        };
        let (terms, scales) = if is_fp8 {
            (vec![sums_of(self, [&operands[0], &operands[1]], accumulation, macs)], Vec::new())
        } else {
            // An outlier coarsens all that shares its scale. The vector unit cannot reduce down a column.
            let parts = [
                if matches!(op, Op::Contract(_)) { Part::Row } else { Part::Whole },
                if self.rewriter.constant(&operands[1]).is_some() { Part::Column } else { Part::Whole },
            ];
            let [[a_high, a_low, a_scale], [b_high, b_low, b_scale]] =
                [0, 1].map(|it| self.split(command, &operands[it], parts[it]));
            // The product of the low parts is below the rounding of the sums.
            let terms = [([&a_low, &b_high], 0), ([&a_high, &b_low], 0), ([&a_high, &b_high], macs)];
            (terms.map(|(operands, macs)| sums_of(self, operands, BY_TREES, macs)).into(), vec![a_scale, b_scale])
        };
        let (rank, factors) = (ty.shape.len(), self.channel_factors(command, &stages));
        let type_of = |name: &String| (name.clone(), self.ty(name).dtype);
        let biases = stages.iter().map(|it| if let Stage::Bias(name) = it { Some(type_of(name)) } else { None });
        let vectors = Vec::from_iter(biases.zip(factors).map(|(bias, factors)| bias.or(factors.map(|it| (it, F32)))));
        let scales = Vec::from_iter(scales.iter().map(|scale| (scale, self.broadcast(scale, rank))));
        self.finish_with(command, |body| {
            let terms = Vec::from_iter(terms.iter().map(|term| single(body, Bf16, term, Affine::identity(rank))));
            let mut x =
                terms.into_iter().reduce(|sum, term| body.binary(Binary::Add, sum, term)).expect("there is a term");
            for (scale, at) in scales {
                let scale = single(body, Bf16, scale, at);
                x = body.binary(Binary::Div, x, scale);
            }
            stages.iter().zip(vectors).fold(x, |x, (stage, vector)| {
                let vector = vector.map(|(name, dtype)| single(body, dtype, &name, vec![Affine::of_loop(rank - 1)]));
                staged(body, x, stage, vector)
            })
        });
        Ok(())
    }

    fn summed(&mut self, command: Command, accumulation: Accumulation, macs: u64) -> String {
        let dst = command.dst.clone();
        self.rewriter.note_macs(&dst, &command.op, macs);
        self.rewriter.note_inexact(&dst);
        self.rewriter.emit(Command { accumulation, ..command });
        dst
    }

    /// For each stage that scales, a tensor of its factors.
    fn channel_factors(&mut self, command: &Command, stages: &[Stage]) -> Vec<Option<String>> {
        let channels = self.ty(&command.dst).as_matrix().1;
        let declare = |stage: &Stage| {
            let Stage::Scale(factors) = stage else { return None };
            let factor = |at: usize| Scalar::Float(factors[at % factors.len()].into());
            let values = Tensor::from_fn(TensorType::new([channels], F32), factor);
            Some(self.rewriter.declare(command.name(), "factors", Declaration::constant(values)))
        };
        stages.iter().map(declare).collect()
    }

    /// Two fp8 tensors that add up to this one times a power of two for each part, and those factors.
    /// Each holds four of bf16's eight bits.
    fn split(&mut self, command: &Command, tensor: &str, part: Part) -> [String; 3] {
        let TensorType { shape, dtype } = self.ty(tensor);
        let at = || Affine::identity(shape.len());
        let tensor = &match dtype {
            Bf16 => tensor.into(),
            _ => self.mapped(command, &shape, |body| {
                let value = body.read(dtype, tensor, at());
                body.cast(Bf16, value)
            }),
        };
        let peaks = self.peaks(command, tensor, part);
        let ty = self.ty(&peaks);
        let scale = match self.rewriter.constant(&peaks) {
            Some(peaks) => {
                let scale = |at| (PEAK_EXPONENT - peaks.get(at).as_f64().max(LEAST_PEAK).log2().floor()).exp2();
                let scales = Tensor::from_fn(ty, |at| Scalar::Float(scale(at)));
                self.rewriter.declare(tensor, "scales", Declaration::constant(scales))
            }
            None => self.written_wide(command, &ty.shape, scale_for(whole(peaks, &ty.shape))),
        };
        let of_scale = self.broadcast(&scale, shape.len());
        let scaled = |body: &mut Body| {
            let (value, scale) = (single(body, Bf16, tensor, at()), single(body, Bf16, &scale, of_scale.clone()));
            body.binary(Binary::Mul, value, scale)
        };
        let high = self.mapped(command, &shape, |body| {
            let scaled = scaled(body);
            body.cast(F8E4M3, scaled)
        });
        let low = self.mapped(command, &shape, |body| {
            let (scaled, high) = (scaled(body), single(body, F8E4M3, &high, at()));
            let rest = body.binary(Binary::Sub, scaled, high);
            body.cast(F8E4M3, rest)
        });
        [high, low, scale]
    }

    /// Where a nest with so many loops reads a tensor whose axes are its last.
    fn broadcast(&self, tensor: &str, loops: usize) -> Vec<Affine> {
        let shape = self.ty(tensor).shape;
        let axes = shape.iter().zip(loops - shape.len()..);
        axes.map(|(&extent, index)| if extent == 1 { Affine::constant(0) } else { Affine::of_loop(index) }).collect()
    }

    /// A product that is spelt as a nest, because it sums in a narrow type or starts from other values.
    pub fn product_nest(&mut self, command: &Command, op: &Generic) -> Outcome {
        let (body, ty) = (&op.body, self.ty(&command.dst));
        let factors = accumulated(op).and_then(|(_, term)| match body.nodes[past_casts(body, term).0].expr {
            Expr::Binary(Binary::Mul, a, b) => Some([a, b].map(|it| &body.nodes[past_casts(body, it).0])),
            _ => None,
        });
        let (extents, rank) = ([&ty.shape, &op.reduce[..]].concat(), ty.shape.len());
        let Some([Some(a), Some(b)]) = factors.map(|nodes| nodes.map(as_plain_read)) else {
            return Err(crate::maps::PICKS.into());
        };
        let follows = |at: &[Affine], index: usize| at.iter().flat_map(|it| &it.terms).any(|term| term.0 == index);
        let loops = |role: &dyn Fn(bool, bool) -> bool| {
            Vec::from_iter((0..rank).filter(|&it| role(follows(a.1, it), follows(b.1, it))))
        };
        let (batch, rows, columns) = (loops(&|a, b| a && b), loops(&|_, b| !b), loops(&|a, b| b && !a));
        let depth = Vec::from_iter(rank..extents.len());
        let size = |loops: &[usize]| loops.iter().map(|&it| extents[it]).fold(1, usize::saturating_mul);
        let axes = [[&batch, &rows, &depth], [&batch, &depth, &columns]];
        if extents.len() > limits::RANK
            || axes.iter().any(|it| size(&it.map(|it| &it[..]).concat()) > limits::ELEMENTS / SIDE)
        {
            return Err("its operands would be too large as matrices".into());
        }
        let [lhs, rhs] = [(a, axes[0]), (b, axes[1])].map(|((tensor, at), axes)| {
            let moved = self.moved(command, (tensor, at), &extents, &axes.map(|it| &it[..]).concat());
            self.view(command, &moved, &axes.map(|it| size(it)))
        });
        let product = Op::Contract(Contract { lhs, rhs, zero_points: Default::default(), epilogue: Vec::new() });
        let dtype = if ty.dtype == Bf16 { Bf16 } else { F32 };
        let sums = self.helper(command, product, TensorType::new([size(&batch), size(&rows), size(&columns)], dtype));
        let order = [batch, rows, columns].concat();
        let sums = self.view(command, &sums, &Vec::from_iter(order.iter().map(|&it| extents[it])));
        self.finish_with(command, |body| {
            let sum = body.read(dtype, sums, order.into_iter().map(Affine::of_loop).collect());
            let (sum, start) = (body.cast(ty.dtype, sum), body.splice(&op.init, |_, _| None)[0]);
            body.binary(Binary::Add, sum, start)
        });
        Ok(())
    }

    /// What a nest reads, as a tensor with an axis for each of these loops.
    fn moved(
        &mut self,
        command: &Command,
        (tensor, at): (&str, &[Affine]),
        extents: &[usize],
        loops: &[usize],
    ) -> String {
        let place = |index| loops.iter().position(|&it| it == index).map_or(Affine::constant(0), Affine::of_loop);
        let places = Vec::from_iter((0..extents.len()).map(place));
        let (at, source) = (Vec::from_iter(at.iter().map(|it| compose(it, &places))), self.ty(tensor));
        let ty = TensorType::new(Vec::from_iter(loops.iter().map(|&it| extents[it])), source.dtype);
        let in_order = flat_access(&ty, &Affine::identity(loops.len()), &ty.shape);
        if ty.elements() == source.elements() && flat_access(&source, &at, &ty.shape) == in_order {
            return tensor.into();
        }
        self.mapped(command, &ty.shape, |body| body.read(ty.dtype, tensor, at))
    }
}

/// The power of two for a peak. Between 128 and 256 a bf16 has no fraction, so a sum there drops the logarithm's.
fn scale_for(peak: Operand) -> Algebra {
    const WHOLE: f64 = 192.0;
    let mut algebra = Algebra::default();
    let peak = algebra.read(peak);
    let peak = algebra.extreme(op::Binary::Max, peak, Value::Number(LEAST_PEAK));
    let logarithm = algebra.function(Function::Log2, peak);
    let floor = algebra.plus(logarithm, Value::Number(WHOLE));
    let (floor, top) = (algebra.plain(floor), algebra.constant(WHOLE + PEAK_EXPONENT));
    let exponent = algebra.step(Step::Binary(op::Binary::Sub, top, floor));
    algebra.step(Step::Unary(Function::Exp2, exponent));
    algebra
}

fn single(body: &mut Body, dtype: merlin_buffer::DType, tensor: &str, at: Vec<Affine>) -> NodeId {
    let value = body.read(dtype, tensor, at);
    body.cast(F32, value)
}

/// `vector` is the channel's bias or factor.
fn staged(body: &mut Body, x: NodeId, stage: &Stage, vector: Option<NodeId>) -> NodeId {
    match (stage, vector) {
        (Stage::Bias(_), Some(bias)) => body.binary(Binary::Add, x, bias),
        (_, Some(factor)) => body.binary(Binary::Mul, x, factor),
        (Stage::Clamp { min, max }, _) => {
            let x = min.map_or(x, |min| body.with(Binary::Max, x, min));
            max.map_or(x, |max| body.with(Binary::Min, x, max))
        }
        _ => unreachable!("floats have no other stage"),
    }
}
