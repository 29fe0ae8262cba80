//! The layers of a timed run, summed by the model's own operators.

use super::{CYCLES, Layer};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// All the layers that go by one [`Layer::operator_or_op`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Operator {
    pub operator: String,
    pub layers: usize,
    pub macs: u64,
    pub cycles: u64,
    pub cpu_cycles: u64,
}

/// The slowest comes first. Layers that were not timed are left out.
pub(crate) fn sum(layers: &[Layer]) -> Vec<Operator> {
    let mut sums = BTreeMap::<_, Operator>::new();
    for (layer, cycles) in layers.iter().filter_map(|layer| Some((layer, layer.metrics.get(CYCLES)?))) {
        let sum = sums.entry(layer.operator_or_op()).or_default();
        sum.layers += 1;
        sum.macs += layer.macs;
        sum.cycles += cycles;
        sum.cpu_cycles += layer.cpu_cycles.unwrap_or(0);
    }
    let mut sums: Vec<_> = sums.into_iter().map(|(name, sum)| Operator { operator: name.into(), ..sum }).collect();
    sums.sort_by_key(|sum| Reverse(sum.cycles));
    sums
}
