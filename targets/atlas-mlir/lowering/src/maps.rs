//! Translates the scalar code of a nest into a recipe. What picks elements or counts goes to the CPU, or is done now.

use crate::algebra::{Algebra, Operand, Source, Value};
use crate::emitter::{Emitter, Outcome};
use crate::recipe::Access;
use merlin_atlas_hardware::op::{self, Function};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, NodeId, Unary};
use merlin_buffer::passes::bodies::{as_plain_read, compose};
use merlin_buffer::{Command, DType, Scalar, TensorType};

pub const PICKS: &str = "it picks or pads elements, or counts, and Atlas has no index or integer for each element";
/// Twice what passes fuse. It keeps the walk shallow, and a kernel well within IMEM.
const MOST_NODES: usize = 256;

impl Emitter<'_, '_> {
    pub fn map(&mut self, command: &Command, body: &Body) -> Outcome {
        if body.nodes.len() > MOST_NODES {
            return Err(format!("it has over {MOST_NODES} operations"));
        }
        self.write(command, |emitter, dtype| {
            let shape = emitter.ty(&command.dst).shape;
            let mut translator = Translator::new(emitter, body, &shape);
            let value = translator.value(body.yields[0])?;
            let reads_tensor = translator.algebra.operands.iter().any(|it| matches!(it.source, Source::Tensor(_)));
            if reads_tensor { Ok(translator.algebra.yielding(value, dtype)) } else { Err(PICKS.into()) }
        })
    }
}

/// The offset and the stride of each loop in a flat tensor, unless one runs backwards.
pub fn flat_access(ty: &TensorType, at: &[Affine], extents: &[usize]) -> Option<(usize, Vec<usize>)> {
    let axes = Affine { terms: ty.strides().into_iter().map(|it| it as i64).enumerate().collect(), offset: 0 };
    let (flat, mut strides) = (compose(&axes, at), vec![0; extents.len()]);
    for &(index, stride) in flat.terms.iter().filter(|term| extents[term.0] > 1) {
        strides[index] = stride.try_into().ok()?;
    }
    Some((flat.offset.try_into().ok()?, strides))
}

struct Translator<'a, 'h> {
    emitter: &'a Emitter<'a, 'h>,
    body: &'a Body,
    extents: &'a [usize],
    algebra: Algebra,
    values: Vec<Option<Value>>,
    /// For each node, whether it depends on a float that is not known now.
    varies: Vec<bool>,
    /// For each node, whether it is one of the elements that it reads.
    moves: Vec<bool>,
}

impl<'a, 'h> Translator<'a, 'h> {
    fn new(emitter: &'a Emitter<'a, 'h>, body: &'a Body, extents: &'a [usize]) -> Self {
        let (mut varies, mut moves) = (Vec::<bool>::new(), Vec::<bool>::new());
        for node in &body.nodes {
            let is_unknown = |tensor: &str| node.dtype.is_float() && emitter.rewriter.constant(tensor).is_none();
            let reads =
                matches!(&node.expr, Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } if is_unknown(tensor));
            varies.push(reads || node.expr.arguments().iter().any(|it| varies[it.0]));
            moves.push(match node.expr {
                Expr::Read { .. } | Expr::Lookup { .. } => true,
                Expr::Select { condition, then, otherwise } => {
                    !varies[condition.0] && moves[then.0] && moves[otherwise.0]
                }
                _ => false,
            });
        }
        Self {
            emitter,
            body,
            extents,
            algebra: Algebra::default(),
            values: vec![None; body.nodes.len()],
            varies,
            moves,
        }
    }

    fn value(&mut self, id: NodeId) -> Outcome<Value> {
        if self.values[id.0].is_none() {
            self.values[id.0] = Some(self.translate(id)?);
        }
        Ok(self.values[id.0].clone().expect("it was just set"))
    }

    fn translate(&mut self, id: NodeId) -> Outcome<Value> {
        let node = &self.body.nodes[id.0];
        if let Expr::Const(number) = node.expr {
            return Ok(Value::Number(number.cast(node.dtype).as_f64()));
        }
        if let Some(value) = as_plain_read(node).and_then(|(tensor, at)| self.read(tensor, at)) {
            return Ok(value);
        }
        if !self.varies[id.0] || self.moves[id.0] {
            return Ok(self.computed_apart(self.body.pruned(&[id])));
        }
        Ok(match node.expr {
            _ if !node.dtype.is_float() => return Err("Atlas has no integer tensors".into()),
            Expr::Cast(_) if node.dtype == DType::F8E5M2 => return Err("Atlas has no f8E5M2".into()),
            Expr::Cast(x) if node.dtype == DType::F8E4M3 => self.value(x).map(|x| self.algebra.narrowed(x))?,
            Expr::Cast(x) => self.value(x)?,
            Expr::Unary(op, x) => self.value(x).and_then(|x| self.unary(op, x))?,
            Expr::Binary(op, a, b) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                self.binary(op, a, b)?
            }
            Expr::Select { condition, then, otherwise } if !self.varies[condition.0] => {
                let mut mask = self.body.pruned(&[condition]);
                let [yes, no] = [1.0, -1.0].map(|sign| mask.constant(DType::Bf16, Scalar::Float(sign * f64::INFINITY)));
                let picked = mask.select(mask.yields[0], yes, no);
                let (mask, then, otherwise) =
                    (self.computed_apart(mask.yielding(picked)), self.value(then)?, self.value(otherwise)?);
                self.algebra.selected(mask, then, otherwise)
            }
            _ => return Err("Atlas's vector unit cannot compare floats, nor take their bits".into()),
        })
    }

    fn read(&mut self, tensor: &str, at: &[Affine]) -> Option<Value> {
        let (offset, strides) = flat_access(&self.emitter.ty(tensor), at, self.extents)?;
        let access = Access::Strided { offset, strides, ragged: None };
        if let Some(values) = self.emitter.rewriter.constant(tensor) {
            let is_uniform = values.values().all(|it| it == values.get(0));
            return Some(if is_uniform {
                Value::Number(values.get(0).as_f64())
            } else {
                Value::Table(tensor.into(), access, 1.0)
            });
        }
        let tensor = self.emitter.held(tensor)?;
        let is_fp8 = self.emitter.ty(tensor).dtype == DType::F8E4M3;
        Some(self.algebra.read(Operand { source: Source::Tensor(tensor.into()), is_fp8, access }))
    }

    /// Reads a tensor that holds what `body` yields, along the loops that it follows.
    fn computed_apart(&mut self, mut body: Body) -> Value {
        let follows = |index: usize| {
            body.nodes.iter().any(|node| match &node.expr {
                Expr::Index(followed) => *followed == index,
                Expr::Read { at, .. } => at.iter().flat_map(|it| &it.terms).any(|term| term.0 == index),
                _ => false,
            })
        };
        let shape = Vec::from_iter((0..self.extents.len()).map(|it| if follows(it) { self.extents[it] } else { 1 }));
        let is_fp8 = body.dtype(body.yields[0]) == DType::F8E4M3;
        let ty = TensorType::new(shape, if is_fp8 { DType::F8E4M3 } else { DType::Bf16 });
        let value = body.cast(ty.dtype, body.yields[0]);
        let (offset, strides) =
            flat_access(&ty, &Affine::identity(ty.shape.len()), &ty.shape).expect("it runs forwards");
        let access = Access::Strided { offset, strides, ragged: None };
        self.algebra.read(Operand { source: Source::Computed(body.yielding(value), ty.shape), is_fp8, access })
    }

    fn unary(&mut self, op: Unary, x: Value) -> Outcome<Value> {
        let algebra = &mut self.algebra;
        Ok(match op {
            Unary::Neg => algebra.times(x, Value::Number(-1.0)),
            Unary::Abs => {
                let negated = algebra.times(x.clone(), Value::Number(-1.0));
                algebra.extreme(op::Binary::Max, x, negated)
            }
            Unary::Log => {
                let binary = algebra.function(Function::Log2, x);
                algebra.times(binary, Value::Number(std::f64::consts::LN_2))
            }
            Unary::Erf => algebra.erf(x),
            Unary::Sqrt => algebra.function(Function::Sqrt, x),
            Unary::Exp => algebra.function(Function::Exp, x),
            Unary::Tanh => algebra.function(Function::Tanh, x),
            Unary::Sin => algebra.function(Function::Sin, x),
            Unary::Cos => algebra.function(Function::Cos, x),
            Unary::Not | Unary::Floor | Unary::Ceil | Unary::RoundEven => {
                return Err("Atlas's vector unit cannot round to whole numbers".into());
            }
        })
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Outcome<Value> {
        let algebra = &mut self.algebra;
        Ok(match (op, b) {
            (Binary::Add, b) => algebra.plus(a, b),
            (Binary::Sub, b) => {
                let negated = algebra.times(b, Value::Number(-1.0));
                algebra.plus(a, negated)
            }
            (Binary::Mul, b) => algebra.times(a, b),
            (Binary::Div, b) => {
                let reciprocal = algebra.function(Function::Reciprocal, b);
                algebra.times(a, reciprocal)
            }
            (Binary::Min, b) => algebra.extreme(op::Binary::Min, a, b),
            (Binary::Max, b) => algebra.extreme(op::Binary::Max, a, b),
            (_, Value::Number(1.0)) => a,
            (_, Value::Number(2.0)) => algebra.times(a.clone(), a),
            (_, Value::Number(3.0)) => algebra.function(Function::Cube, a),
            (_, Value::Number(0.5)) => algebra.function(Function::Sqrt, a),
            (_, Value::Number(exponent @ (-2.0 | -1.0 | -0.5))) => {
                let power = self.binary(op, a, Value::Number(-exponent))?;
                self.algebra.function(Function::Reciprocal, power)
            }
            _ => return Err("Atlas's vector unit has no such power".into()),
        })
    }
}
