//! The softmax and second product of a block-scaled attention, with the roundings of upstream's goldens.
//!
//! Scores are `[keys, queries]` here, so that neighbouring queries take each step side by side.

use super::draft::Draft;
use crate::stimulus;
use merlin_buffer::DType::{self, Bf16, F8E4M3, F32, I32, U8, U16};
use merlin_buffer::formula::{Formulas, Term, Value};
use merlin_buffer::generic::Comparison::{Eq, Gt, Lt};
use merlin_buffer::generic::{Affine, Generic};
use merlin_buffer::op::Scaled;
use merlin_buffer::reference::scalar::bitcast;
use merlin_buffer::verify::Check;
use merlin_buffer::{Scalar, Tensor, TensorType, ensure};

/// The bits of a bf16's fraction.
const FRACTION: f64 = 7.0;
/// In fp8, a row's sum has so many partial sums, each of which takes two neighbours from every block.
const PARTIAL_SUMS: usize = Scaled::BLOCK / 2;

#[derive(Clone, Copy)]
pub(super) struct Softmax {
    pub scale: f64,
    pub softcap: Option<f64>,
}

/// The values, each weighed by the softmax of its key's score.
pub(super) fn weigh(
    draft: &mut Draft,
    softmax: Softmax,
    scores: &Value,
    [values, scales]: [&Value; 2],
) -> Check<Value> {
    let [keys, queries] = scores.extents()?;
    ensure!(keys % Scaled::BLOCK == 0, "it has {keys} keys; pad them to whole blocks of {}", Scaled::BLOCK);
    ensure!(scores.dtype() == Bf16, "its scores are {}, but must be bf16", scores.dtype());
    let mut attention =
        Attention { draft, softmax, cuts: values.dtype().bits() < 8, blocks: keys / Scaled::BLOCK, queries };
    let [powers, peaks] = attention.powers(scores);
    if attention.cuts {
        let [weights, own_scales] = attention.normalised(&powers, &peaks, values.dtype());
        return draft.product([&weights, values], [&own_scales, scales]);
    }
    let ([weights, own_scales], reciprocals) =
        (attention.unnormalised(&powers, &peaks), attention.reciprocal_sums(&powers));
    let sums = draft.product([&weights, values], [&own_scales, scales])?;
    Ok(draft.map(sums.shape(), |nest| nest.along(&sums, &[0, 1]) * nest.along(&reciprocals, &[0])))
}

struct Attention<'d, 'a> {
    draft: &'d mut Draft<'a>,
    softmax: Softmax,
    /// Whether each step is cut towards zero, as under eight bits, rather than rounded to nearest.
    cuts: bool,
    blocks: usize,
    queries: usize,
}

impl Attention<'_, '_> {
    /// `exp(score - the query's greatest)` for each key, and the greatest of those in each block.
    fn powers(&mut self, scores: &Value) -> [Value; 2] {
        let (softmax, cuts, shape) = (self.softmax, self.cuts, [self.blocks, self.queries]);
        // What keeps the order of the scores is quicker to apply after their maxima.
        let keeps_order = softmax.softcap.is_none() && softmax.scale > 0.0;
        let scores = if keeps_order {
            scores.clone()
        } else {
            self.draft.map(scores.shape(), |nest| logit(nest.along(scores, &[0, 1]), softmax, cuts))
        };
        let lowest = [(Bf16, Bf16.lowest())];
        let peaks = self.draft.nest(
            &shape,
            Generic::iterating(&[Scaled::BLOCK], lowest, |nest, [peak]| {
                [peak.max(read(nest, &scores, &[(0, Scaled::BLOCK), (2, 1)], 1))]
            }),
        );
        let greatest = self.draft.nest(
            &shape[1..],
            Generic::iterating(&shape[..1], lowest, |nest, [peak]| [peak.max(nest.along(&peaks, &[1, 0]))]),
        );

        // Below the table's first argument every power rounds as that one's does, and above its last it is zero.
        let first = bitcast(Scalar::Float(2f64.powi(if cuts { -26 } else { -9 })), Bf16, U16).as_i64();
        let count = (bitcast(Scalar::Float(96.0), Bf16, U16).as_i64() - first + 1) as usize;
        let table = self.draft.constant(
            "powers",
            Tensor::from_fn(TensorType::new([count], Bf16), |at| {
                let power = libm::exp(-bitcast(Scalar::Int(first + at as i64), U16, Bf16).as_f64()) as f32;
                Scalar::Float(f32::from_bits(power.to_bits() & if cuts { !0xffff } else { !0 }).into())
            }),
        );
        [&scores, &peaks].map(|scores| {
            self.draft.map(scores.shape(), |nest| {
                let [x, greatest] = [nest.along(scores, &[0, 1]), nest.along(&greatest, &[1])]
                    .map(|x| if keeps_order { logit(x, softmax, cuts) } else { x });
                let below = if cuts { cut(x.cast(F32) - greatest.cast(F32)) } else { x - greatest };
                (magnitude(below) - first as f64).look_up(&table)
            })
        })
    }

    /// In fp8 a block's scale is its greatest power's exponent, and the powers are cut towards zero.
    fn unnormalised(&mut self, powers: &Value, peaks: &Value) -> [Value; 2] {
        let scales = self.draft.map(peaks.shape(), |nest| (magnitude(nest.along(peaks, &[0, 1])) >> FRACTION).cast(U8));
        let weights = self.by_query(powers, &scales, |power, scale| {
            let (bits, least) = (power.bitcast(U16).cast(I32), (scale - 6.0).max(1.0) << FRACTION);
            let code = (bits >> 4.0) - ((scale - 7.0) << 3.0);
            bits.is(Lt, least).select(code.number(0.0), code).cast(U8).bitcast(F8E4M3)
        });
        [weights, scales]
    }

    fn reciprocal_sums(&mut self, powers: &Value) -> Value {
        let zero = [(Bf16, Scalar::Int(0))];
        let parts = self.draft.nest(
            &[PARTIAL_SUMS, self.queries],
            Generic::iterating(&[self.blocks, 2], zero, |nest, [sum]| {
                [sum + read(nest, powers, &[(2, Scaled::BLOCK), (0, 2), (3, 1)], 1)]
            }),
        );
        self.draft.map(&[self.queries], |nest| {
            let part = |number| nest.read(&parts, vec![Affine::constant(number as i64), Affine::of_loop(0)], None);
            let mut sums = Vec::from_iter((0..PARTIAL_SUMS).map(part));
            while sums.len() > 1 {
                sums = sums.chunks(2).map(|pair| pair[0] + pair[1]).collect();
            }
            sums[0].recip()
        })
    }

    /// Under eight bits a block's scale brings its greatest weight near 2, and each weight becomes the nearest in a palette.
    fn normalised(&mut self, powers: &Value, peaks: &Value, dtype: DType) -> [Value; 2] {
        /// Adding this to a bf16's bits carries into the exponent from the root of 2 up.
        const HALF_OCTAVE: f64 = 74.0;
        let sums = self.draft.nest(
            &[self.queries],
            Generic::iterating(&powers.shape()[..1], [(F32, Scalar::Int(0))], |nest, [sum]| {
                [sum + nest.along(powers, &[1, 0]).cast(F32)]
            }),
        );
        let [weights, peaks] = [powers, peaks].map(|powers| {
            self.draft.map(powers.shape(), |nest| cut(nest.along(powers, &[0, 1]).cast(F32) / nest.along(&sums, &[1])))
        });
        let scales = self.draft.map(peaks.shape(), |nest| {
            let bits = magnitude(nest.along(&peaks, &[0, 1]));
            let scale = (((bits + HALF_OCTAVE) >> FRACTION) - 1.0).max(0.0).min(253.0);
            bits.is(Eq, 0.0).select(scale.number(Scaled::BIAS.into()), scale).cast(U8)
        });
        let palette = stimulus::palette(dtype);
        let palette = &palette[palette.partition_point(|&value| value < 0.0) - 1..];
        let weights = self.by_query(&weights, &scales, |weight, scale| {
            let x = weight.cast(F32) * ((scale.number(254.0) - scale) << 23.0).bitcast(F32);
            let code = |value: f64| scale.integer(bitcast(Scalar::Float(value), dtype, U8).as_i64());
            let nearest = palette
                .windows(2)
                .fold(code(palette[0]), |lower, pair| x.is(Gt, (pair[0] + pair[1]) / 2.0).select(code(pair[1]), lower));
            nearest.cast(U8).bitcast(dtype)
        });
        [weights, scales]
    }

    /// `[queries, keys]`, from each element and its block's scale.
    fn by_query(
        &mut self,
        x: &Value,
        scales: &Value,
        element: impl for<'n> FnOnce(Term<'n>, Term<'n>) -> Term<'n>,
    ) -> Value {
        let blocked = self.draft.map(&[self.queries, self.blocks, Scaled::BLOCK], |nest| {
            element(read(nest, x, &[(1, Scaled::BLOCK), (2, 1)], 0), nest.along(scales, &[1, 0]).cast(I32))
        });
        self.draft.view(&blocked, &[self.queries, x.shape()[0]])
    }
}

/// A score as the softmax takes it.
fn logit(score: Term, Softmax { scale, softcap }: Softmax, cuts: bool) -> Term {
    if cuts {
        let scaled = cut(score.cast(F32) * scale);
        return softcap.map_or(scaled, |cap| cut((scaled.cast(F32) / cap).tanh() * cap));
    }
    let scaled = score * scale;
    softcap.map_or(scaled, |cap| {
        let power = (scaled * (2.0 / cap)).exp().cast(F32);
        (score.number(cap).cast(F32) * ((power - 1.0) / (power + 1.0))).cast(Bf16)
    })
}

/// The element at a key, which is a sum of loops times their steps, and at the query of one loop.
fn read<'n>(nest: &'n Formulas, x: &Value, key: &[(usize, usize)], query: usize) -> Term<'n> {
    let key = Affine { terms: key.iter().map(|&(axis, step)| (axis, step as i64)).collect(), offset: 0 };
    nest.read(x, vec![key, Affine::of_loop(query)], None)
}

fn cut(x: Term) -> Term {
    (x.bitcast(I32) >> 16.0).cast(U16).bitcast(Bf16)
}

/// A bf16's bits without its sign, which in a NaN differs between machines.
fn magnitude(x: Term) -> Term {
    x.bitcast(U16).cast(I32) & f64::from(0x7fff)
}
