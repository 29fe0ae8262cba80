//! Inputs generated from their names, and the digest that stands for a large output.

use crate::{Scalar, Tensor, TensorType, Verified};
use std::fmt::Write;

/// The bounds of generated values when a program states none.
pub const DEFAULT_RANGE: [i64; 2] = [0, 3];

impl Verified {
    /// What an input holds when the caller supplies nothing: its `data`, else values from its name.
    pub fn default_input(&self, name: &str) -> Tensor {
        let buffer = self.buffer();
        let range = buffer.params.stimulus_range.unwrap_or(DEFAULT_RANGE);
        buffer.tensors[name].data.clone().unwrap_or_else(|| generate(name, self.type_of(name), range))
    }

    /// [`Self::default_input`] for each input, in order.
    pub fn default_inputs(&self) -> Vec<Tensor> {
        self.inputs().iter().map(|name| self.default_input(name)).collect()
    }
}

/// Upstream's values for a name: whole numbers from `low` to `high`, which wrap to the type.
pub fn generate(name: &str, ty: &TensorType, [low, high]: [i64; 2]) -> Tensor {
    let (seed, columns, span) = (seed(name), ty.as_matrix().1, high.abs_diff(low).saturating_add(1));
    Tensor::from_fn(ty.clone(), |index| {
        Scalar::Int(low.wrapping_add_unsigned(u64::from(mix(index / columns, index % columns, seed)) % span))
    })
}

/// Upstream's seed for a text.
pub fn seed(text: &str) -> u32 {
    text.chars().zip(1u32..).fold(0u32, |sum, (c, place)| sum.wrapping_add(place.wrapping_mul(c.into()))).max(1)
}

/// Upstream's hash of an element's place.
pub fn mix(row: usize, column: usize, seed: u32) -> u32 {
    let spread = |index: u32, factor: u32| index.wrapping_add(1).wrapping_mul(factor);
    let x = spread(row as u32, 0x9E37_79B1) ^ spread(column as u32, 0x85EB_CA77) ^ spread(seed, 0xC2B2_AE3D);
    let x = (x ^ (x >> 15)).wrapping_mul(0x2545_F491);
    let x = (x ^ (x >> 13)).wrapping_mul(0x27D4_EB2F);
    x ^ (x >> 16)
}

/// The `OUTSUM` digest: FNV-1a over the text of an `OUT` line's values, floats as unsigned bit patterns.
pub fn digest(tensor: &Tensor) -> u64 {
    // Upstream's offset is the standard one less its last digit.
    let mut hash = Fnv(1_469_598_103_934_665_603);
    for (value, bytes) in tensor.values().zip(tensor.bytes().chunks(tensor.dtype().size())) {
        let written = match value {
            Scalar::Int(value) => write!(hash, " {value}"),
            Scalar::Float(_) => write!(hash, " {}", bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))),
        };
        written.expect("hashing cannot fail");
    }
    hash.0
}

struct Fnv(u64);

impl Write for Fnv {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 = text.bytes().fold(self.0, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(1_099_511_628_211));
        Ok(())
    }
}
