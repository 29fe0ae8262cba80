//! The two ways in which the hardware narrows a value.

/// Multiplies in f32, rounds ties to even and saturates.
#[inline]
pub(crate) fn scale(value: i32, factor: f32) -> i8 {
    // Floats near this one are whole numbers, so adding it rounds, and leaves the integer in the low
    // bits. Unlike `round_ties_even`, that vectorises on every host.
    const ROUNDER: f32 = (3 << 22) as f32;
    ((value as f32 * factor).clamp(-128.0, 127.0) + ROUNDER).to_bits() as i8
}

/// Shifts right by less than 32, and rounds ties to even.
pub(crate) fn shift(value: i32, amount: u32) -> i32 {
    (f64::from(value) / f64::from(1u32 << amount)).round_ties_even() as i32
}

/// The lowest value that an activation lets through.
pub(crate) fn floor(relu: bool) -> i32 {
    if relu { 0 } else { i32::MIN }
}
