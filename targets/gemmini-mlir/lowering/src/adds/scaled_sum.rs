//! The composite that quantised adds become, which the compiler knows by its name.

use merlin_buffer::generic::{Affine, Binary, Body, Generic, Unary};
use merlin_buffer::{Command, Composite, DType, Op, Scalar, Verified};
use serde::{Deserialize, Serialize};
use serde_json::json;

const NAME: &str = "gemmini.scaled_sum";

/// `saturate(round_even(f32(multipliers[0] * a + multipliers[1] * b + constant) * scale))` from two i8 to one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaledSum {
    pub multipliers: [i32; 2],
    pub constant: i32,
    pub scale: f32,
    pub relu: bool,
}

impl ScaledSum {
    /// The sum that a command is named as, and its operands.
    pub fn of<'p>(program: &'p Verified, command: &Command) -> Option<(Self, [&'p str; 2])> {
        let (composite, _) = program.composite(command).filter(|(composite, _)| composite.name == NAME)?;
        let (sum, ty) = (Self::deserialize(&composite.attributes).ok()?, program.type_of(&command.dst));
        let operands = <&[String; 2]>::try_from(&composite.operands[..]).ok()?.each_ref().map(String::as_str);
        // The body is the meaning, whatever the name says.
        let agrees =
            command.op == sum.op(operands, ty.shape.len()) && operands.iter().all(|it| program.type_of(it) == ty);
        agrees.then_some((sum, operands))
    }

    /// The name for a command whose op is [`Self::op`].
    pub fn composite(&self, operands: [&str; 2], result: &str) -> Composite {
        let attributes = json!(self).as_object().cloned().unwrap_or_default();
        Composite {
            name: NAME.into(),
            operands: operands.map(String::from).into(),
            results: vec![result.into()],
            attributes,
        }
    }

    /// The map over operands with `rank` axes.
    pub fn op(&self, operands: [&str; 2], rank: usize) -> Op {
        let mut body = Body::default();
        let [a, b] = [0, 1].map(|side| {
            let byte = body.read(DType::I8, operands[side], Affine::identity(rank));
            let word = body.cast(DType::I32, byte);
            body.with(Binary::Mul, word, Scalar::Int(self.multipliers[side].into()))
        });
        let sum = body.binary(Binary::Add, a, b);
        let sum = body.with(Binary::Add, sum, Scalar::Int(self.constant.into()));
        let sum = body.cast(DType::F32, sum);
        let scaled = body.with(Binary::Mul, sum, Scalar::Float(self.scale.into()));
        let rounded = body.unary(Unary::RoundEven, scaled);
        let byte = body.cast(DType::I8, rounded);
        let value = if self.relu { body.with(Binary::Max, byte, Scalar::Int(0)) } else { byte };
        Op::Generic(Generic::map(body.yielding(value)))
    }

    /// The result where the two products add up to `products`.
    pub(super) fn narrow(&self, products: i32) -> i8 {
        let byte = (products.wrapping_add(self.constant) as f32 * self.scale).round_ties_even() as i8;
        if self.relu { byte.max(0) } else { byte }
    }
}
