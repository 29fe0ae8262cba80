//! Decides how much of an epilogue a store computes exactly.

use crate::isa::POOL_LIMIT;
use crate::problem::{Pool, Readout};
use crate::rounding::Factor;
use merlin_buffer::op::{Stage, Window};
use merlin_buffer::{DType, Rescale};
use merlin_gemmini_hardware::Features;

pub const NO_FULL_WIDTH: &str = "this Gemmini cannot store int32 sums (no ACC_READ_FULL_WIDTH)";
pub const NO_SCALING: &str = "this Gemmini cannot scale its sums";

/// An epilogue in the terms of a store.
#[derive(Clone)]
pub struct Store {
    pub readout: Readout,
    /// For [`Readout::PerFilter`].
    pub scales: Option<Vec<f32>>,
    /// What the program multiplies by, in each filter or in all.
    pub factors: Vec<Factor>,
    /// A zero point, added before any ReLU. The hardware adds none, so it takes a [`Method`](crate::method::Method).
    pub offset: i32,
    pub pool: Option<(Window, [Pool; 2])>,
}

impl Store {
    pub const SUMS: Self = Self { readout: Readout::Sums, scales: None, factors: Vec::new(), offset: 0, pool: None };

    /// Whether the scales alone give the program's values.
    pub fn is_plain(&self) -> bool {
        self.offset == 0 && self.factors.iter().all(|factor| matches!(factor, Factor::Float(_)))
    }

    /// Fails with what the hardware lacks for this store.
    pub fn supported(&self, features: &Features) -> Result<(), &'static str> {
        match self.readout {
            Readout::Sums if !features.full_width_reads => Err(NO_FULL_WIDTH),
            readout if readout != Readout::Sums && !features.scaled_reads => Err(NO_SCALING),
            _ if self.pool.is_some() && !features.pooling => Err("this Gemmini has no pooling"),
            _ => Ok(()),
        }
    }
}

/// The store that equals `stages` followed by saturation to `result`, if there is one.
pub fn exact_store(stages: &[Stage], result: DType) -> Option<Store> {
    match result {
        DType::I32 if stages.is_empty() => return Some(Store::SUMS),
        DType::I8 => {}
        _ => return None,
    }
    let (mut factors, mut relu, mut offset, mut pool) = (Vec::new(), false, 0, None);
    for (position, stage) in stages.iter().enumerate() {
        let scaled_later = stages[position..]
            .iter()
            .any(|stage| matches!(stage, Stage::Scale(_) | Stage::Rescale(_) | Stage::Offset(..=-1 | 1..)));
        match stage {
            // A positive scale keeps order and zero, so it commutes with a ReLU and with this pooling.
            Stage::Scale(scales)
                if factors.is_empty() && offset == 0 && scales.iter().all(|x| x.is_normal() && *x > 0.0) =>
            {
                factors = scales.iter().copied().map(Factor::Float).collect();
            }
            Stage::Rescale(Rescale { multipliers, rounds_twice }) => {
                factors = multipliers
                    .iter()
                    .map(|&multiplier| Factor::Fixed { multiplier, rounds_twice: *rounds_twice })
                    .collect();
            }
            Stage::Offset(0) => {}
            // Saturation is the only ReLU that can stand at a zero point.
            Stage::Offset(zero) if offset == 0 && pool.is_none() && (!relu || *zero <= i8::MIN.into()) => {
                (offset, relu) = (*zero, false);
            }
            Stage::Clamp { min, max } => {
                let (min, max) = (min.map_or(i64::MIN, |x| x.as_i64()), max.map_or(i64::MAX, |x| x.as_i64()));
                let (least, most) = if scaled_later { DType::I32 } else { DType::I8 }.range()?;
                if max < most || (min > least && min != 0) {
                    return None;
                }
                relu |= min == 0;
            }
            Stage::MaxPool { window, pad_value } if pool.is_none() => {
                // A later scale would move the padding, unless it is zero.
                pool = Some((*window, if scaled_later { pad_value.as_i64().max(-1) } else { pad_value.as_i64() }));
            }
            _ => return None,
        }
    }
    let is_fixed = matches!(factors[..], [Factor::Fixed { .. }, ..]);
    if is_fixed && offset.unsigned_abs() > MOST_FIXED_OFFSET {
        return None;
    }
    if factors.iter().all(|factor| *factor == factors[0]) {
        factors.resize(1, Factor::Float(1.0));
    }
    let scales: Vec<f32> = factors.iter().map(|factor| factor.scale()).collect();
    let pool = match pool {
        Some((window, pad_value)) => Some((window, hardware_pool(&window, pad_value, relu, &scales)?)),
        None => None,
    };
    Some(match scales[..] {
        [scale] => Store { readout: Readout::Scaled { scale, relu }, scales: None, factors, offset, pool },
        _ => Store { readout: Readout::PerFilter { relu }, scales: Some(scales), factors, offset, pool },
    })
}

/// Up to this offset, what a rescale saturates to 16 bits is still beyond 8.
const MOST_FIXED_OFFSET: u32 = 1 << 14;

/// The sum that stands for a pool's padding. It leaves room for a correction.
pub const LEAST: i32 = i32::MIN / 2;

/// Whether [`LEAST`] saturates at this scale, even once it is corrected.
pub fn buries(scale: f32) -> bool {
    (LEAST / 2) as f32 * scale <= -128.0
}

fn hardware_pool(window: &Window, pad_value: i64, relu: bool, scales: &[f32]) -> Option<[Pool; 2]> {
    let ([size, columns], [stride, column_stride]) = (window.size, window.stride);
    let widest_pad = window.pad_before.into_iter().chain(window.pad_after).max()?;
    // The hardware pads with zero. After a ReLU, that is as good as any lower value.
    let pads_alike = widest_pad == 0 || pad_value == 0 || (pad_value < 0 && relu);
    let pads_low = !pads_alike && pad_value <= -128 && scales.iter().copied().all(buries);
    let square = (size, stride, [1, 1]) == (columns, column_stride, window.dilation);
    (square && (pads_alike || pads_low) && widest_pad < size && size.max(stride) <= POOL_LIMIT)
        .then(|| window.pad_before.map(|pad| Pool { size, stride, pad, pads_low }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use merlin_buffer::Scalar::Int;

    fn check(stages: &[Stage], expected: Option<(f32, bool)>) {
        let expected = expected.map(|(scale, relu)| Readout::Scaled { scale, relu });
        assert_eq!(exact_store(stages, DType::I8).map(|store| store.readout), expected);
    }

    fn clamp(min: i64, max: i64) -> Stage {
        Stage::Clamp { min: Some(Int(min)), max: Some(Int(max)) }
    }

    fn padded_pool(pad_value: i64) -> Stage {
        Stage::MaxPool { window: Window { pad_before: [1, 1], ..Window::dense([3, 3]) }, pad_value: Int(pad_value) }
    }

    #[test]
    fn saturation_is_free_only_after_the_scale() {
        check(&[Stage::Scale(vec![0.5]), clamp(0, 127)], Some((0.5, true)));
        check(&[clamp(0, 127), Stage::Scale(vec![0.5])], None);
        check(&[clamp(0, 6)], None);
    }

    #[test]
    fn pooling_pads_with_zero_or_the_least_value() {
        check(&[padded_pool(-5)], None);
        check(&[padded_pool(-128)], Some((1.0, false)));
        check(&[Stage::Scale(vec![1e-9]), padded_pool(-128)], None);
        check(&[padded_pool(0)], Some((1.0, false)));
        check(&[clamp(0, 127), padded_pool(-128)], Some((1.0, true)));
    }

    #[test]
    fn a_relu_comes_after_the_zero_point_unless_it_is_saturation() {
        let scale = Stage::Scale(vec![0.5]);
        check(&[scale.clone(), Stage::Offset(9), clamp(0, 127)], Some((0.5, true)));
        check(&[scale.clone(), clamp(0, i32::MAX.into()), Stage::Offset(-128)], Some((0.5, false)));
        check(&[scale.clone(), clamp(0, i32::MAX.into()), Stage::Offset(9)], None);
        check(&[scale.clone(), clamp(-128, 127), Stage::Offset(9)], None);
        check(&[Stage::Offset(9), scale], None);
    }

    #[test]
    fn a_store_scales_by_positive_floats() {
        check(&[Stage::Scale(vec![0.5, 0.5])], Some((0.5, false)));
        check(&[Stage::Scale(vec![0.5, -0.25])], None);
        check(&[Stage::Scale(vec![-0.5])], None);
        check(&[Stage::Shift(4)], None);
    }
}
