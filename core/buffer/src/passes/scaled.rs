//! A block-scaled product as a loop nest, for a target with no unit that computes one.

use crate::DType::{Bf16, F8E4M3, F32, I8, I32, U8};
use crate::Scalar;
use crate::formula::{Formulas, Term, Value};
use crate::generic::Comparison::{Eq, Ge, Lt, Ne};
use crate::generic::{Affine, Generic};
use crate::op::Scaled;
use crate::verify::Types;

/// The loops run over blocks, the runs of a block, and the places of a run.
pub(super) fn nest(op: &Scaled, types: Types) -> Generic {
    let value = |name: &String| Value { name: name.clone(), ty: types(name).clone() };
    let ([lhs, rhs], scales) = ([&op.lhs, &op.rhs].map(value), op.scales.each_ref().map(value));
    let (rank, depth) = (lhs.rank(), lhs.ty.as_matrix().1);
    let (row, column, block) = (Affine::of_loop(rank - 2), Affine::of_loop(rank - 1), Affine::of_loop(rank));
    let k =
        Affine { terms: vec![(rank, Scaled::BLOCK as i64), (rank + 1, Scaled::RUN as i64), (rank + 2, 1)], offset: 0 };
    let loops = [depth / Scaled::BLOCK, Scaled::BLOCK / Scaled::RUN, Scaled::RUN];
    Generic::iterating(&loops, [(Bf16, Scalar::Int(0)), (F32, Scalar::Int(0))], |nest, [total, sum]| {
        let place = nest.index(rank + 2).cast(I32);
        let product = element(read(nest, &lhs, [&row, &k])) * element(read(nest, &rhs, [&k, &column]));
        let cut = (product.bitcast(I32) & -f64::from(1 << 20)).bitcast(F32).max(-448.0).min(448.0);
        let is_last = place.is(Eq, (Scaled::RUN - 1) as f64);
        let sum = rounded(sum + rounded(cut, place, is_last), place, is_last);

        let [a, b] = [(&scales[0], &row), (&scales[1], &column)]
            .map(|(scales, along)| read(nest, scales, [&block, along]).cast(U8).cast(I32));
        let exponent = (a + b - f64::from(Scaled::BIAS)).max(0.0).min(254.0);
        let scaled = sum * (exponent << 23.0).max(f64::from(1 << 22)).bitcast(F32);
        [is_last.select(total + scaled.cast(Bf16), total), is_last.select(sum.number(0.0), sum)]
    })
}

fn read<'n>(nest: &'n Formulas, value: &Value, matrix: [&Affine; 2]) -> Term<'n> {
    nest.read(value, Affine::identity(value.rank() - 2).into_iter().chain(matrix.map(Affine::clone)).collect(), None)
}

fn element(code: Term) -> Term {
    let x = code.cast(F32);
    if code.dtype() != F8E4M3 {
        return x;
    }
    x.is(Ne, x).select(code.bitcast(I8).is(Lt, 0.0).select(x.number(-480.0), 480.0), x)
}

/// Adding a large enough number and taking it away again rounds off the low bits.
fn rounded<'n>(x: Term<'n>, place: Term<'n>, is_last: Term<'n>) -> Term<'n> {
    let factor = |place: usize| x.number(f64::from(3 << (22 - Scaled::fraction_bits(place))));
    let factor = Scaled::WIDENINGS
        .into_iter()
        .fold(factor(0), |before, from| place.is(Ge, from as f64).select(factor(from), before));
    let binade = (x.bitcast(I32) & f64::from(0x7f80_0000)).bitcast(F32);
    let large = is_last.select(binade, binade.max(1.0 / 64.0)).min(1024.0) * factor;
    let near = x + large - large;
    is_last.select(near, near.abs().is(Ge, 256.0).select(near * f64::INFINITY, near))
}
