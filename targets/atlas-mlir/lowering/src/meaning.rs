//! A recipe as a loop nest that gives the hardware's bits.

use crate::recipe::{Access, Read, Recipe, Step};
use half::bf16;
use merlin_atlas_hardware::SIDE;
use merlin_atlas_hardware::arithmetic::{UNIT_SCALE, pop, widen};
use merlin_atlas_hardware::op::{Binary, Fold, Function};
use merlin_buffer::DType::{self, Bf16, F8E4M3, F32, I16, I64, U8, U16, U32};
use merlin_buffer::generic::{self, Affine, Body, Comparison, Expr, NodeId};
use merlin_buffer::{Scalar, Tensor, TensorType};

/// What the hardware defines by its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    Function(Function),
    Widen,
    Narrow,
}

impl Table {
    /// An entry for each bit pattern of the argument.
    pub fn values(self) -> Tensor {
        let (dtype, bytes): (_, Vec<u8>) = match self {
            Self::Function(function) => (Bf16, (0..=u16::MAX).flat_map(|x| function.apply(x).to_le_bytes()).collect()),
            Self::Widen => (Bf16, (0..=u8::MAX).flat_map(|x| widen(x, UNIT_SCALE).to_le_bytes()).collect()),
            Self::Narrow => (F8E4M3, (0..=u16::MAX).map(|x| pop(x, UNIT_SCALE)).collect()),
        };
        Tensor::from_bytes(TensorType::new([bytes.len() / dtype.size()], dtype), bytes).expect("the sizes agree")
    }

    /// The one that a step needs.
    pub fn of(step: Step) -> Option<Self> {
        match step {
            Step::Unary(function, _) => Some(Self::Function(function)),
            Step::Widen(_) => Some(Self::Widen),
            Step::Narrow(..) => Some(Self::Narrow),
            _ => None,
        }
    }
}

pub struct Meaning<'a> {
    pub recipe: &'a Recipe,
    /// The type of each read's tensor, and for each step the name of its table.
    pub dtypes: Vec<DType>,
    pub tables: Vec<Option<String>>,
    pub body: Body,
}

impl Meaning<'_> {
    pub fn yielding(mut self, dtype: DType) -> Body {
        let last = self.recipe.steps.len() - 1;
        let result = match self.recipe.steps[last] {
            Step::Fold(fold, of) => {
                let lanes = Vec::from_iter((0..SIDE).map(|lane| self.value(of, Some(lane))));
                let folded = self.folded(fold, &lanes);
                let folded = self.body.cast(Bf16, folded);
                if fold == Fold::Sum { self.with_usual_nan(folded) } else { folded }
            }
            _ => self.value(last, None),
        };
        let result = self.body.cast(dtype, result);
        self.body.yielding(result)
    }

    fn value(&mut self, wanted: usize, lane: Option<usize>) -> NodeId {
        let (recipe, mut nodes) = (self.recipe, Vec::<NodeId>::new());
        for (at, &step) in recipe.steps[..=wanted].iter().enumerate() {
            let node = match step {
                Step::Read(read) => self.read(&recipe.reads[read], self.dtypes[read], lane),
                Step::Constant(bits) => self.body.constant(Bf16, number(bits)),
                Step::Binary(Binary::Mul, a, b) => self.body.binary(generic::Binary::Mul, nodes[a], nodes[b]),
                Step::Binary(op @ (Binary::Add | Binary::Sub), a, b) => {
                    let [a, b] = [a, b].map(|it| self.body.cast(F32, nodes[it]));
                    let op = if op == Binary::Add { generic::Binary::Add } else { generic::Binary::Sub };
                    let sum = self.body.binary(op, a, b);
                    self.upper_half(sum)
                }
                Step::Binary(op, a, b) => {
                    let [a, b] = [a, b].map(|it| self.exactly(it, &nodes));
                    self.extreme(op == Binary::Max, a, b)
                }
                Step::Unary(_, x) | Step::Widen(x) => {
                    let x = self.exactly(x, &nodes);
                    self.looked_up(at, x, Bf16)
                }
                Step::Narrow(x, exponent) => {
                    let scaled =
                        self.body.with(generic::Binary::Mul, nodes[x], Scalar::Float(f64::from(exponent).exp2()));
                    self.looked_up(at, scaled, F8E4M3)
                }
                Step::Fold(..) => unreachable!("a fold is the last step"),
            };
            nodes.push(node);
        }
        self.exactly(wanted, &nodes)
    }

    /// A step's value, for a reader that can tell one NaN from another.
    fn exactly(&mut self, step: usize, nodes: &[NodeId]) -> NodeId {
        let is_arithmetic =
            matches!(self.recipe.steps[step], Step::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..));
        if is_arithmetic { self.with_usual_nan(nodes[step]) } else { nodes[step] }
    }

    fn with_usual_nan(&mut self, x: NodeId) -> NodeId {
        let (is_nan, nan) =
            (self.body.compare(Comparison::Ne, x, x), self.body.constant(Bf16, Scalar::Float(f64::NAN)));
        self.body.select(is_nan, nan, x)
    }

    fn read(&mut self, read: &Read, dtype: DType, lane: Option<usize>) -> NodeId {
        let (at, outside) = match &read.access {
            Access::Strided { ragged: Some((lanes, bits)), .. } if lane >= Some(*lanes) => {
                return self.body.constant(Bf16, number(*bits));
            }
            &Access::Strided { offset, ref strides, ragged: Some((lanes, bits)) } if lane.is_none() => {
                let (at, outside) = (vec![flat(offset, strides)], Some(number(bits)));
                let value = self.body.push(dtype, Expr::Read { tensor: read.tensor.clone(), at, outside });
                let index = self.body.push(I64, Expr::Index(strides.len() - 1));
                let (end, filler) =
                    (self.body.constant(I64, Scalar::Int(lanes as i64)), self.body.constant(dtype, number(bits)));
                let is_inside = self.body.compare(Comparison::Lt, index, end);
                return self.body.select(is_inside, value, filler);
            }
            Access::Strided { offset, strides, .. } => {
                let (loops, lanes) = strides.split_at(strides.len() - usize::from(lane.is_some()));
                (vec![flat(offset + lane.map_or(0, |lane| lane * lanes[0]), loops)], None)
            }
            Access::Window { start, stride, padding } => {
                let [y, x] = [0, 1].map(|it| Affine { terms: vec![(1 + it, stride[it] as i64)], offset: start[it] });
                (vec![Affine::of_loop(0), y, x, Affine::of_loop(3)], Some(number(*padding)))
            }
        };
        let value = self.body.push(dtype, Expr::Read { tensor: read.tensor.clone(), at, outside });
        if dtype == F32 { self.upper_half(value) } else { value }
    }

    fn upper_half(&mut self, single: NodeId) -> NodeId {
        let bits = self.body.push(U32, Expr::Bitcast(single));
        let upper = self.body.with(generic::Binary::And, bits, Scalar::Int(0xffff_0000));
        let single = self.body.push(F32, Expr::Bitcast(upper));
        self.body.cast(Bf16, single)
    }

    /// By sign and magnitude, so that -0 is below +0 and NaNs lie beyond the infinities.
    fn extreme(&mut self, is_maximum: bool, a: NodeId, b: NodeId) -> NodeId {
        let [first, second] = [a, b].map(|it| self.body.push(I16, Expr::Bitcast(it)));
        let (both, zero) =
            (self.body.binary(generic::Binary::And, first, second), self.body.constant(I16, Scalar::Int(0)));
        // The bits of two negative numbers are in the opposite order.
        let is_reversed = self.body.compare(Comparison::Lt, both, zero);
        let wins = self.body.compare(if is_maximum { Comparison::Gt } else { Comparison::Lt }, first, second);
        let wins = self.body.binary(generic::Binary::Xor, wins, is_reversed);
        self.body.select(wins, a, b)
    }

    fn looked_up(&mut self, step: usize, x: NodeId, dtype: DType) -> NodeId {
        let bits = self.body.push(if self.body.dtype(x) == Bf16 { U16 } else { U8 }, Expr::Bitcast(x));
        self.body.push(dtype, Expr::Lookup { tensor: self.tables[step].clone().expect("it has one"), at: vec![bits] })
    }

    /// Sums are in f32, of neighbours first.
    fn folded(&mut self, fold: Fold, lanes: &[NodeId]) -> NodeId {
        let (low, high) = lanes.split_at(lanes.len() / 2);
        if low.is_empty() {
            return if fold == Fold::Sum { self.body.cast(F32, high[0]) } else { high[0] };
        }
        let [low, high] = [low, high].map(|half| self.folded(fold, half));
        match fold {
            Fold::Sum => self.body.binary(generic::Binary::Add, low, high),
            _ => self.extreme(fold == Fold::Max, low, high),
        }
    }
}

fn flat(offset: usize, strides: &[usize]) -> Affine {
    let terms = strides.iter().map(|&stride| stride as i64).enumerate().filter(|term| term.1 != 0).collect();
    Affine { terms, offset: offset as i64 }
}

fn number(bits: u16) -> Scalar {
    Scalar::Float(bf16::from_bits(bits).to_f64())
}
