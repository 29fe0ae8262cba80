//! Restates u8 tensors as i8 ones that hold 128 less, so that targets meet one kind of byte.

use super::bodies::rebuild;
use super::epilogues::epilogue_of;
use super::rewriter::Rewriter;
use crate::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId};
use crate::op::{Contract, Convolve, PoolKind, Stage, ZeroPoints};
use crate::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType, limits};
use std::collections::HashMap;

const SHIFT: i64 = 128;

pub fn sign_bytes(rewriter: &mut Rewriter) {
    // Without an integer product the bytes are pixels or bits, and nothing gains.
    let is_integer_product = |it: &Command| {
        matches!(it.op, Op::Contract(_) | Op::Convolve(_)) && !rewriter.ty(it.op.operands()[0]).dtype.is_float()
    };
    if !rewriter.pending().iter().any(is_integer_product) {
        return;
    }
    let mut twins = Twins::default();
    while let Some(mut command) = rewriter.next_command() {
        if rewriter.is_named(&command.dst) {
            rewriter.emit(command);
            continue;
        }
        let (signed, ty) = (twins.restate(rewriter, &mut command), rewriter.ty(&command.dst).clone());
        if let Some(op) = signed {
            let twin = rewriter.emit_beside(&command, "signed", op, TensorType { dtype: DType::I8, ..ty.clone() });
            rewriter.note_transpose(&command.dst, &twin, &Vec::from_iter(0..ty.shape.len()));
            let mut body = Body::default();
            let value = body.read(DType::I8, &twin, Affine::identity(ty.shape.len()));
            let value = unsigned(&mut body, value);
            command.op = Op::Generic(Generic::map(body.yielding(value)));
            twins.0.insert(command.dst.clone(), twin);
        }
        rewriter.emit(command);
    }
}

/// The u8 that is 128 more than an i8.
pub fn unsigned(body: &mut Body, signed: NodeId) -> NodeId {
    let flipped = body.with(Binary::Xor, signed, Scalar::Int(-SHIFT));
    body.cast(DType::U8, flipped)
}

/// Each byte with its highest bit flipped: i8 for u8, and u8 for i8.
pub(super) fn flipped(bytes: &Tensor) -> Tensor {
    let dtype = if bytes.dtype() == DType::U8 { DType::I8 } else { DType::U8 };
    let flipped: Vec<u8> = bytes.bytes().iter().map(|byte| byte ^ 0x80).collect();
    Tensor::from_bytes(TensorType::new(bytes.shape(), dtype), flipped).expect("both types have one byte")
}

/// The i8 tensor that stands for each u8 one. An input has none, since it would cost a copy.
#[derive(Default)]
struct Twins(HashMap<String, String>);

impl Twins {
    fn of(&mut self, rewriter: &mut Rewriter, name: &str) -> Option<String> {
        if rewriter.ty(name).dtype != DType::U8 || rewriter.is_boundary(name) {
            return None;
        }
        if let Some(constant) = rewriter.constant(name).filter(|_| !self.0.contains_key(name)) {
            let twin = rewriter.declare(name, "signed", Declaration::constant(flipped(constant)));
            self.0.insert(name.to_owned(), twin);
        }
        self.0.get(name).cloned()
    }

    /// Makes the command read twins, and returns what computes the twin of its result, if that should have one.
    fn restate(&mut self, rewriter: &mut Rewriter, command: &mut Command) -> Option<Op> {
        let is_unsigned = rewriter.ty(&command.dst).dtype == DType::U8;
        let is_inner = is_unsigned && !rewriter.is_result(&command.dst);
        match &mut command.op {
            Op::Contract(Contract { lhs, rhs, zero_points, epilogue })
            | Op::Convolve(Convolve { input: lhs, weights: rhs, zero_points, epilogue, .. }) => {
                self.restate_operands(rewriter, [lhs, rhs], zero_points);
                let is_requantised =
                    is_unsigned && epilogue.iter().any(|stage| matches!(stage, Stage::Scale(_) | Stage::Rescale(_)));
                let mut op = (is_inner || is_requantised).then(|| command.op.clone())?;
                lower_epilogue(epilogue_of(&mut op)?).map(|()| op)
            }
            Op::View { src } => Some(Op::View { src: self.of(rewriter, src)? }),
            Op::Pool(pool) if is_unsigned && pool.kind == PoolKind::Max => {
                let (input, pad_value) = (self.of(rewriter, &pool.input)?, lowered(pool.pad_value));
                Some(Op::Pool(crate::op::Pool { input, pad_value, ..*pool }))
            }
            Op::Generic(nest) if nest.init.nodes.iter().chain(&nest.body.nodes).any(|it| it.dtype == DType::U8) => {
                let [init, body] = [&nest.init, &nest.body].map(|body| self.restate_body(rewriter, body, is_inner));
                *nest = Generic { reduce: nest.reduce.clone(), init, body };
                is_inner.then(|| command.op.clone())
            }
            _ => None,
        }
    }

    fn restate_operands(&mut self, rewriter: &mut Rewriter, [lhs, rhs]: [&mut String; 2], zeros: &mut ZeroPoints) {
        let lower = |zero: i32| zero.wrapping_sub(SHIFT as i32);
        if let Some(twin) = self.operand(rewriter, lhs, zeros.lhs == 0) {
            (*lhs, zeros.lhs) = (twin, lower(zeros.lhs));
        }
        if let Some(twin) = self.operand(rewriter, rhs, zeros.rhs.iter().all(|&zero| zero == 0)) {
            *rhs = twin;
            zeros.rhs = (0..zeros.rhs.len().max(1)).map(|channel| lower(zeros.of_channel(channel))).collect();
            if zeros.rhs.iter().all(|&zero| zero == 0) {
                zeros.rhs.clear();
            }
        }
    }

    /// The twin of an operand. A centred constant that is i8 as it stands needs no zero point, so it is only retyped.
    fn operand(&mut self, rewriter: &mut Rewriter, name: &mut String, is_centred: bool) -> Option<String> {
        let fits = |it: &&Tensor| is_centred && it.dtype() == DType::U8 && it.bytes().is_ascii();
        let Some(small) = rewriter.constant(name).filter(fits).filter(|_| !rewriter.is_boundary(name)) else {
            return self.of(rewriter, name);
        };
        let retyped = Tensor::from_bytes(TensorType::new(small.shape(), DType::I8), small.bytes().clone())?;
        *name = rewriter.declare(name, "signed", Declaration::constant(retyped));
        None
    }

    /// Computes each u8 both ways, and keeps whichever is needed. If `yields_signed`, u8 accumulators become i8 too.
    fn restate_body(&mut self, rewriter: &mut Rewriter, old: &Body, yields_signed: bool) -> Body {
        let mut body = Restated::default();
        for node in &old.nodes {
            let mut expr = node.expr.clone();
            expr.arguments_mut().into_iter().for_each(|argument| *argument = body.plain[argument.0]);
            let signed = match (&node.expr, &mut expr) {
                _ if node.dtype != DType::U8 => None,
                (Expr::Accumulator(_), _) => yields_signed.then_some(expr.clone()),
                (_, Expr::Read { tensor, at, outside }) => (self.of(rewriter, tensor)).map(|tensor| Expr::Read {
                    tensor,
                    at: at.clone(),
                    outside: outside.map(lowered),
                }),
                (_, Expr::Lookup { tensor, at }) => {
                    self.of(rewriter, tensor).map(|tensor| Expr::Lookup { tensor, at: at.clone() })
                }
                (old, _) => body.commuted(old),
            };
            body.push(node, expr, signed);
        }
        let yields = old.yields.iter().map(|&id| match yields_signed && old.dtype(id) == DType::U8 {
            true => body.as_signed(id),
            false => body.plain[id.0],
        });
        let yields = yields.collect();
        rebuild(&Body { yields, ..body.body }, |_, _| None)
    }
}

/// A body in the making. For each old node it has the same value, and for a u8 one perhaps the i8 that is 128 less.
#[derive(Default)]
struct Restated {
    body: Body,
    plain: Vec<NodeId>,
    signed: Vec<Option<NodeId>>,
}

impl Restated {
    /// A u8 operation on the signed forms of its arguments, if it commutes with the shift.
    fn commuted(&self, old: &Expr) -> Option<Expr> {
        let signed = |id: NodeId| self.signed[id.0];
        Some(match *old {
            Expr::Const(value) => Expr::Const(lowered(value.cast(DType::U8))),
            Expr::Binary(op @ (Binary::Min | Binary::Max), a, b) => Expr::Binary(op, signed(a)?, signed(b)?),
            Expr::Select { condition, then, otherwise } => {
                Expr::Select { condition: self.plain[condition.0], then: signed(then)?, otherwise: signed(otherwise)? }
            }
            _ => return None,
        })
    }

    fn push(&mut self, old: &Node, expr: Expr, signed: Option<Expr>) {
        let is_constant = matches!(expr, Expr::Const(_));
        let signed = signed.map(|expr| self.body.push(DType::I8, expr));
        let plain = match (signed, &old.expr) {
            (Some(signed), _) if !is_constant => unsigned(&mut self.body, signed),
            (_, &Expr::Cast(byte)) if old.dtype.size() > 1 && self.signed[byte.0].is_some() => {
                self.widened(byte, old.dtype)
            }
            (_, &Expr::Cast(wide)) => {
                let source = self.behind_widening(self.plain[wide.0]);
                self.body.cast(old.dtype, source)
            }
            _ => self.with_merged_offsets(old.dtype, expr),
        };
        self.signed.push(signed.or_else(|| self.behind_unsigned(plain)));
        self.plain.push(plain);
    }

    /// A u8 as a wider type, spelt as an i8 with a zero point is.
    fn widened(&mut self, byte: NodeId, dtype: DType) -> NodeId {
        if let Expr::Const(value) = self.body.nodes[self.plain[byte.0].0].expr {
            return self.body.constant(dtype, value.cast(DType::U8).cast(dtype));
        }
        let signed = self.as_signed(byte);
        let wide = self.body.cast(DType::I32, signed);
        let wide = self.body.with(Binary::Sub, wide, Scalar::Int(-SHIFT));
        self.body.cast(dtype, wide)
    }

    /// `(x - a) - b` as `x - (a + b)`.
    fn with_merged_offsets(&mut self, dtype: DType, expr: Expr) -> NodeId {
        let less_constant = |expr: &Expr| {
            let &Expr::Binary(Binary::Sub, value, offset) = expr else { return None };
            let Expr::Const(Scalar::Int(offset)) = self.body.nodes[offset.0].expr else { return None };
            (dtype == DType::I32).then_some((value, offset))
        };
        let outer = less_constant(&expr);
        match outer.and_then(|(inner, outer)| Some((less_constant(&self.body.nodes[inner.0].expr)?, outer))) {
            Some(((value, inner), outer)) if inner.wrapping_add(outer) == 0 => value,
            Some(((value, inner), outer)) => self.body.with(Binary::Sub, value, Scalar::Int(inner.wrapping_add(outer))),
            None => self.body.push(dtype, expr),
        }
    }

    /// The i8 that the node only widens to i32, or else the node.
    fn behind_widening(&self, node: NodeId) -> NodeId {
        match self.body.nodes[node.0] {
            Node { dtype: DType::I32, expr: Expr::Cast(byte) } if self.body.dtype(byte) == DType::I8 => byte,
            _ => node,
        }
    }

    /// What [`unsigned`] made the node from.
    fn behind_unsigned(&self, node: NodeId) -> Option<NodeId> {
        let nodes = &self.body.nodes;
        let Node { dtype: DType::U8, expr: Expr::Cast(flipped) } = nodes[node.0] else { return None };
        let Node { dtype: DType::I8, expr: Expr::Binary(Binary::Xor, signed, mask) } = nodes[flipped.0] else {
            return None;
        };
        (nodes[mask.0].expr == Expr::Const(Scalar::Int(-SHIFT))).then_some(signed)
    }

    /// It subtracts rather than flips a bit, so that a requantising tail can still be seen never to fall.
    fn as_signed(&mut self, old: NodeId) -> NodeId {
        self.signed[old.0].unwrap_or_else(|| {
            let wide = self.body.cast(DType::I16, self.plain[old.0]);
            let wide = self.body.with(Binary::Sub, wide, Scalar::Int(SHIFT));
            self.body.cast(DType::I8, wide)
        })
    }
}

fn lowered(value: Scalar) -> Scalar {
    Scalar::Int((value.as_i64() - SHIFT).max(i32::MIN.into()))
}

/// Takes 128 from the result, before the closing clamps and pools, with which a subtraction commutes.
fn lower_epilogue(stages: &mut Vec<Stage>) -> Option<()> {
    let is_closing = |stage: &&Stage| matches!(stage, Stage::Clamp { .. } | Stage::MaxPool { .. });
    let mut closing = stages.split_off(stages.len() - stages.iter().rev().take_while(is_closing).count());
    for stage in &mut closing {
        match stage {
            Stage::Clamp { min, max } => (*min, *max) = (min.map(lowered), max.map(lowered)),
            Stage::MaxPool { pad_value, .. } => *pad_value = lowered(*pad_value),
            _ => {}
        }
    }
    let offset = match stages.pop_if(|stage| matches!(stage, Stage::Offset(_))) {
        Some(Stage::Offset(offset)) => offset.checked_sub(SHIFT as i32)?,
        _ => -SHIFT as i32,
    };
    stages.extend((offset != 0).then_some(Stage::Offset(offset)).into_iter().chain(closing));
    (stages.len() <= limits::STAGES).then_some(())
}
