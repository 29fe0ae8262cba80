//! What the kinds of attention share: heads, caches, masks, and the computation itself.

use super::Node;
use super::reductions::{max, sum_of};
use crate::builder::{Arithmetic, Builder, Result, Value};
use merlin_buffer::generic::Binary;
use merlin_buffer::generic::Comparison::{Eq, Ge, Gt, Le, Lt};
use merlin_buffer::{DType, Scalar};

/// Each tensor is `[batch, heads, length, channels]`. Neighbouring heads of the queries may share their keys and values.
pub struct Attention {
    pub queries: Value,
    pub keys: Value,
    pub values: Value,
    /// Added to the scores, over which each broadcasts.
    pub biases: Vec<Value>,
}

impl Attention {
    /// The result, and the scores after each stage: scaled, capped, biased, and as shares. A row that sees nothing is zero.
    pub fn compute(&self, node: &mut Node) -> Result<(Value, [Value; 4])> {
        let ([batch, heads, length, channels], [_, groups, seen, _]) = (self.queries.extents()?, self.keys.extents()?);
        if heads % groups != 0 {
            return Err(format!("{heads} heads of queries cannot share {groups} of keys"));
        }
        let scale = Some(f64::from(node.float("scale", 0.0)?))
            .filter(|&it| it != 0.0)
            .unwrap_or((channels as f64).sqrt().recip());
        let (cap, dtype, builder) = (f64::from(node.float("softcap", 0.0)?), self.queries.dtype(), node.builder());
        let rows = heads / groups * length;
        let queries = builder.view(&self.queries, &[batch, groups, rows, channels])?;
        let keys = builder.transpose(&self.keys, &[0, 1, 3, 2])?;
        let scores = builder.contract(&queries, &keys, Arithmetic::plain(dtype.of_sums()))?;
        let scores = builder.view(&scores, &[batch, heads, length, seen])?;
        let scaled = builder.binary_with(Binary::Mul, &scores, scale)?;
        let capped = if cap > 0.0 { builder.formula([&scaled], |[x]| (x / cap).tanh() * cap)? } else { scaled.clone() };
        let mut biased = capped.clone();
        for bias in &self.biases {
            biased = builder.formula([&biased, bias], |[score, bias]| score + bias.cast(score.dtype()))?;
            if biased.shape() != scores.shape() {
                return Err(format!("the mask {} does not fit scores of {:?}", bias.ty, scores.shape()));
            }
        }
        let most = max(builder, &biased, &[3])?;
        let most = builder.formula([&most], |[most]| most.is(Eq, f64::NEG_INFINITY).select(most.number(0.0), most))?;
        let powers = builder.formula([&biased, &most], |[x, most]| (x - most).exp())?;
        let sum = sum_of(builder, &powers, &[3], |x| x)?;
        let sum = builder.formula([&sum], |[sum]| sum.is(Eq, 0.0).select(sum.number(1.0), sum))?;
        let shares = builder.formula([&powers, &sum], |[power, sum]| (power / sum).cast(dtype))?;
        let grouped = builder.view(&shares, &[batch, groups, rows, seen])?;
        let result = builder.contract(&grouped, &self.values, Arithmetic::plain(dtype))?;
        Ok((builder.view(&result, &[batch, heads, length, result.shape()[3]])?, [scaled, capped, biased, shares]))
    }

    /// The lengths of the queries and of the keys.
    pub fn lengths(&self) -> [usize; 2] {
        [self.queries.shape()[2], self.keys.shape()[2]]
    }

    /// Puts earlier keys and values before its own, and returns how many they are.
    pub fn continue_from(&mut self, builder: &mut Builder, past: [Option<Value>; 2]) -> Result<usize> {
        let own = self.lengths()[1];
        for (all, past) in [&mut self.keys, &mut self.values].into_iter().zip(past) {
            if let Some(past) = past.filter(|past| past.ty.elements() > 0) {
                *all = builder.concatenate(vec![past, all.clone()], 2)?;
            }
        }
        Ok(self.lengths()[1] - own)
    }

    /// Lets a query see only keys up to so far before and after its own place. `first` is the first query's, for each batch or all.
    pub fn limit_to_window(&mut self, builder: &mut Builder, first: &Value, reach: [Option<usize>; 2]) -> Result<()> {
        let (first, [length, seen]) = (builder.view(first, &[first.ty.elements()])?, self.lengths());
        let [before, after] = reach.map(|reach| reach.map_or(f64::from(u32::MAX), |reach| reach as f64));
        self.biases.push(builder.tabulate(&[first.ty.elements(), 1, length, seen], |nest| {
            let distance = nest.index(3) - nest.index(2) - nest.along(&first, &[0]).cast(DType::I64);
            let is_seen = distance.is(Ge, -before) & distance.is(Le, after);
            is_seen.select(nest.constant(DType::F32, Scalar::Float(0.0)), f64::NEG_INFINITY)
        })?);
        Ok(())
    }

    /// Adds `blocked` to the scores of the keys from each batch's end on, or if not `is_end`, before its start.
    pub fn limit_to_length(&mut self, builder: &mut Builder, bounds: &Value, is_end: bool, blocked: f64) -> Result<()> {
        let bounds = builder.view(bounds, &[bounds.ty.elements()])?;
        self.biases.push(builder.tabulate(&[bounds.ty.elements(), 1, 1, self.lengths()[1]], |nest| {
            let is_seen = nest.index(3).is(if is_end { Lt } else { Ge }, nest.along(&bounds, &[0]).cast(DType::I64));
            is_seen.select(nest.constant(DType::F32, Scalar::Float(0.0)), blocked)
        })?);
        Ok(())
    }

    /// Adds `blocked` to the scores where a mask of integers or truth values is not positive.
    pub fn limit_to_mask(&mut self, builder: &mut Builder, mask: &Value, blocked: f64) -> Result<()> {
        self.biases.push(builder.formula([mask], |[mask]| {
            let mask = mask.cast(DType::F32);
            mask.is(Gt, 0.0).select(mask.number(0.0), blocked)
        })?);
        Ok(())
    }
}

/// `[batch, length, heads * channels]` as `[batch, heads, length, channels]`. A value of four axes is that already.
pub fn as_heads(builder: &mut Builder, value: &Value, heads: usize) -> Result<Value> {
    if value.rank() == 4 {
        return Ok(value.clone());
    }
    let [batch, length, width] = value.extents()?;
    let channels = width.checked_div(heads).filter(|channels| channels * heads == width);
    let channels = channels.ok_or_else(|| format!("{} does not make {heads} heads", value.ty))?;
    let split = builder.view(value, &[batch, length, heads, channels])?;
    builder.transpose(&split, &[0, 2, 1, 3])
}

/// The reverse of [`as_heads`].
pub fn side_by_side(builder: &mut Builder, value: &Value) -> Result<Value> {
    let [batch, heads, length, channels] = value.extents()?;
    let moved = builder.transpose(value, &[0, 2, 1, 3])?;
    builder.view(&moved, &[batch, length, heads * channels])
}
