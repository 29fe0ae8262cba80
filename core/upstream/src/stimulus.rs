//! The inputs that upstream gives the capsules of its float formats, from `<capsule>|<tensor>`.

use merlin_buffer::op::Scaled;
use merlin_buffer::reference::scalar::bitcast;
use merlin_buffer::stimulus::{mix, seed};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use std::collections::HashSet;

/// The magnitude within which upstream keeps floats that are not block-scaled.
pub const PLAIN_MAGNITUDE: f64 = 16.0;
/// An fp6 operand of the hardware holds so many different values.
const TABLE_ENTRIES: usize = 16;
const MOST_SEEDS: u32 = 256;

/// Matrices of a float of 16 bits or fewer, with distinct rows and columns. Each of a batch has its number after `label`.
pub fn floats(label: &str, ty: &TensorType, magnitude: f64) -> Tensor {
    by_matrix(label, ty, |seed, shape| {
        matrix(seed, shape, ty.dtype, magnitude).into_iter().map(Scalar::Float).collect()
    })
}

/// Block scales within three octaves of 1.
pub fn scales(label: &str, ty: &TensorType) -> Tensor {
    by_matrix(label, ty, |seed, [blocks, lanes]| {
        let scale =
            |at: usize| usize::from(Scaled::BIAS) - 3 + (5 * (at % lanes) + 3 * (at / lanes) + seed as usize) % 7;
        (0..blocks * lanes).map(|at| Scalar::Int(scale(at) as i64)).collect()
    })
}

/// The values, in order, to which a softmax's results are rounded in a format of under eight bits.
pub(crate) fn palette(dtype: DType) -> Vec<f64> {
    let values = pool(dtype, Scaled::SAFE_MAGNITUDE);
    if values.len() > TABLE_ENTRIES {
        return pick(&values, TABLE_ENTRIES);
    }
    let (negative, positive) = values.split_at(values.len() / 2);
    [negative, &[0.0], positive].concat()
}

fn by_matrix(label: &str, ty: &TensorType, matrix: impl Fn(u32, [usize; 2]) -> Vec<Scalar>) -> Tensor {
    let (batch, shape) =
        ty.shape.split_last_chunk::<2>().map_or((&[][..], [1, ty.elements()]), |(batch, shape)| (batch, *shape));
    let label = |number: usize| if batch.is_empty() { label.to_owned() } else { format!("{label}{number}") };
    let values = Vec::from_iter((0..batch.iter().product()).flat_map(|number| matrix(seed(&label(number)), shape)));
    Tensor::from_fn(ty.clone(), |at| values[at])
}

fn matrix(seed: u32, [rows, columns]: [usize; 2], dtype: DType, magnitude: f64) -> Vec<f64> {
    let places = || (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)));
    let is_prime = |n: &usize| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    let prime = (rows.max(columns).max(2)..).find(is_prime).expect("primes do not end");
    let has_table = dtype.bits() == 6;
    if !has_table && pool(dtype, f64::MAX).len() >= prime {
        let mut pools = (0..).map(|doublings| pool(dtype, magnitude * 2f64.powi(doublings)));
        let values = pick(&pools.find(|pool| pool.len() >= prime).expect("the whole format has enough"), prime);
        return places().map(|(row, column)| values[(row + 2 * column + seed as usize) % prime]).collect();
    }
    let values = if has_table { pick(&pool(dtype, magnitude), TABLE_ENTRIES) } else { pool(dtype, magnitude) };
    let entries = |attempt: u32| {
        Vec::from_iter(
            places().map(|(row, column)| mix(row, column, seed.wrapping_add(attempt)) as usize % values.len()),
        )
    };
    let varied = (0..MOST_SEEDS).map(entries).find(|entries| is_varied(entries, rows, columns));
    varied.unwrap_or_else(|| entries(0)).into_iter().map(|entry| values[entry]).collect()
}

/// Whether rows differ, and columns, as far as the entries allow, and the matrix is not symmetric.
fn is_varied(entries: &[usize], rows: usize, columns: usize) -> bool {
    let transposed = Vec::from_iter((0..entries.len()).map(|at| entries[at % rows * columns + at / rows]));
    let alphabet = HashSet::<&usize>::from_iter(entries).len();
    let differ = |entries: &[usize], length: usize| {
        let possible = alphabet.saturating_pow(length.min(20) as u32);
        HashSet::<&[usize]>::from_iter(entries.chunks(length)).len() >= possible.min(entries.len() / length)
    };
    alphabet > 1 && differ(entries, columns) && differ(&transposed, rows) && (rows != columns || transposed != entries)
}

/// The format's values up to a magnitude, in order and without zero.
fn pool(dtype: DType, magnitude: f64) -> Vec<f64> {
    let bits = if dtype.size() == 1 { DType::U8 } else { DType::U16 };
    let positive = (1..1 << (dtype.bits() - 1)).map(|code| bitcast(Scalar::Int(code), bits, dtype).as_f64());
    let positive = Vec::from_iter(positive.filter(|&value| value <= magnitude));
    positive.iter().rev().map(|value| -value).chain(positive.iter().copied()).collect()
}

fn pick(pool: &[f64], count: usize) -> Vec<f64> {
    (0..count).map(|at| pool[(at as f64 * (pool.len() as f64 / count as f64)) as usize]).collect()
}
