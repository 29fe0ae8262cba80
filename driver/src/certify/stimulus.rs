//! Seeded inputs that reach what the default ones, small and often positive, cannot.

use fastrand::Rng;
use merlin_buffer::op::Scaled;
use merlin_buffer::{Op, Scalar, Tensor, TensorType, Verified};
use std::collections::HashSet;

/// The whole range of a float type would make every sum infinite, and so test nothing.
const FLOAT_BOUND: f64 = 4.0;

/// `count` sets of inputs. The second of every three holds only the ends of each range, where sums overflow.
pub fn samples(program: &Verified, seed: u64, count: usize) -> Vec<Vec<Tensor>> {
    let mut rng = Rng::with_seed(seed);
    let products = program.commands().iter().filter_map(|it| if let Op::Scaled(op) = &it.op { Some(op) } else { None });
    let scales: HashSet<_> = products.flat_map(|op| &op.scales).collect();
    let sample = |index: usize| {
        let draw = if index % 3 == 1 { extremes } else { spread };
        let draw = |name: &String| if scales.contains(name) { near_one } else { draw };
        let mut inputs: Vec<_> =
            program.inputs().iter().map(|name| draw(name)(program.type_of(name), &mut rng)).collect();
        program.fit_to_checks(&mut inputs, |_| true);
        inputs
    };
    (0..count).map(sample).collect()
}

pub fn spread(ty: &TensorType, rng: &mut Rng) -> Tensor {
    // A wide integer is usually a bias, and one of full width would saturate every result. So widths vary too.
    let spare_bits = 8 * (ty.dtype.size() as u32 - 1);
    Tensor::from_fn(ty.clone(), |_| match ty.dtype.range() {
        Some((least, greatest)) => Scalar::Int(rng.i64(least..=greatest) >> rng.u32(0..=spare_bits)),
        None => Scalar::Float((2.0 * rng.f64() - 1.0) * FLOAT_BOUND),
    })
}

/// Block scales from their whole range would make nearly every sum zero or infinite.
fn near_one(ty: &TensorType, rng: &mut Rng) -> Tensor {
    Tensor::from_fn(ty.clone(), |_| Scalar::Int(i64::from(Scaled::BIAS) + rng.i64(-4..=2)))
}

/// The first half is all at the low end: the longest run of the largest products.
fn extremes(ty: &TensorType, rng: &mut Rng) -> Tensor {
    let (low, high) = match ty.dtype.range() {
        Some((least, greatest)) => (Scalar::Int(least), Scalar::Int(greatest)),
        None => (Scalar::Float(-FLOAT_BOUND), Scalar::Float(FLOAT_BOUND)),
    };
    let half = ty.elements() / 2;
    Tensor::from_fn(ty.clone(), |index| if index < half || rng.bool() { low } else { high })
}
