//! The form that quantised adds are given, which a target recognises.

use crate::generic::{Affine, Binary, Body, Expr, Generic, Unary};
use crate::passes::bodies::with;
use crate::{Command, DType, Op, Scalar, Verified};

/// `saturate(round_even(f32(multipliers[0] * a + multipliers[1] * b + constant) * scale))` from two i8 to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScaledSum {
    pub multipliers: [i32; 2],
    pub constant: i32,
    pub scale: f32,
    pub relu: bool,
}

impl ScaledSum {
    /// The sum and its operands, if the command is exactly what [`Self::op`] makes and all three shapes are one.
    pub fn of<'c>(program: &Verified, command: &'c Command) -> Option<(Self, [&'c str; 2])> {
        let ty = program.type_of(&command.dst);
        Self::spelt_by(&command.op, ty.shape.len())
            .filter(|(_, operands)| operands.iter().all(|name| program.type_of(name) == ty))
    }

    pub(in crate::passes) fn spelt_by(op: &Op, rank: usize) -> Option<(Self, [&str; 2])> {
        let Op::Generic(nest) = op else { return None };
        let operands: [&str; 2] = nest.operands().collect::<Vec<_>>().try_into().ok()?;
        let constants = nest.body.nodes.iter().filter_map(|node| match node.expr {
            Expr::Const(value) => Some(value),
            _ => None,
        });
        let [Scalar::Int(a), Scalar::Int(b), Scalar::Int(constant), Scalar::Float(scale), ref floor @ ..] =
            constants.collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (multipliers, relu) = ([a as i32, b as i32], !floor.is_empty());
        let sum = Self { multipliers, constant: constant as i32, scale: scale as f32, relu };
        (sum.op(operands, rank) == *op).then_some((sum, operands))
    }

    /// The map over operands with `rank` axes.
    pub fn op(&self, operands: [&str; 2], rank: usize) -> Op {
        let mut body = Body::default();
        let [a, b] = [0, 1].map(|side| {
            let byte = body.read(DType::I8, operands[side], Affine::identity(rank));
            let word = body.cast(DType::I32, byte);
            with(&mut body, Binary::Mul, word, Scalar::Int(self.multipliers[side].into()))
        });
        let sum = body.binary(Binary::Add, a, b);
        let sum = with(&mut body, Binary::Add, sum, Scalar::Int(self.constant.into()));
        let sum = body.cast(DType::F32, sum);
        let scaled = with(&mut body, Binary::Mul, sum, Scalar::Float(self.scale.into()));
        let rounded = body.unary(Unary::RoundEven, scaled);
        let byte = body.cast(DType::I8, rounded);
        let value = if self.relu { with(&mut body, Binary::Max, byte, Scalar::Int(0)) } else { byte };
        Op::Generic(Generic::map(body.yielding(value)))
    }

    /// The result where the two products add up to `products`.
    pub(super) fn narrow(&self, products: i32) -> i8 {
        let byte = (products.wrapping_add(self.constant) as f32 * self.scale).round_ties_even() as i8;
        if self.relu { byte.max(0) } else { byte }
    }
}
