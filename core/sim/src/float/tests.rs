//! Compares the arithmetic with LLVM's APFloat, and the host's shortcuts with the exact path.

use super::Format;
use super::arithmetic::Arithmetic;
use super::round::{DIVIDE_BY_ZERO, INEXACT, INVALID, OVERFLOW, Rounding, UNDERFLOW};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rustc_apfloat::ieee::{Double, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

const ROUNDS: [Round; 5] = [
    Round::NearestTiesToEven,
    Round::TowardZero,
    Round::TowardNegative,
    Round::TowardPositive,
    Round::NearestTiesToAway,
];

/// Favours the edges of the exponent range, near neighbours, and fractions that tie or carry.
fn operand<F: Format>() -> impl Strategy<Value = u64> {
    let top = F::INFINITE >> F::FRACTION_BITS;
    let exponent = prop_oneof![0..2u64, top - 1..=top, top / 2 - 30..top / 2 + 66, top / 2..top / 2 + 2, 0..top];
    let runs = (0..64u32, 0..64u32).prop_map(|(left, right)| u64::MAX << left >> right);
    let fraction = prop_oneof![Just(0), runs, any::<u64>()];
    (any::<bool>(), exponent, fraction).prop_map(|(negative, exponent, fraction)| {
        F::signed(negative, (exponent << F::FRACTION_BITS) | (fraction % F::MIN_NORMAL))
    })
}

/// Runs `operation` from clear flags and again with the inexact flag set, which admits the host's results.
fn run<T: PartialEq + std::fmt::Debug>(rounding: Rounding, operation: impl Fn(&mut Arithmetic) -> T) -> (T, u8) {
    let (mut flags, mut sticky) = (0, INEXACT);
    let result = operation(&mut Arithmetic { rounding, flags: &mut flags });
    assert_eq!(operation(&mut Arithmetic { rounding, flags: &mut sticky }), result);
    assert_eq!(sticky, flags | INEXACT);
    (result, flags)
}

fn check<F: Format, Oracle: Float>((bits, flags): (u64, u8), expected: StatusAnd<Oracle>) {
    assert_eq!(bits, if expected.value.is_nan() { F::CANONICAL_NAN } else { expected.value.to_bits() as u64 });
    // APFloat departs from RISC-V on these flags at the very ends of the normal range.
    let ignored = match F::magnitude(bits) {
        magnitude if magnitude == F::MIN_NORMAL => UNDERFLOW,
        magnitude if magnitude == F::INFINITE - 1 => OVERFLOW,
        magnitude if magnitude == F::CANONICAL_NAN => INVALID,
        _ => 0,
    };
    let names = [Status::INEXACT, Status::UNDERFLOW, Status::OVERFLOW, Status::DIV_BY_ZERO];
    let raised = names.into_iter().zip([INEXACT, UNDERFLOW, OVERFLOW, DIVIDE_BY_ZERO]);
    let raised: u8 = raised.filter(|(status, _)| expected.status.contains(*status)).map(|(_, flag)| flag).sum();
    assert_eq!(flags & !ignored, raised & !ignored);
}

fn agrees<F: Format, Oracle: Float + FloatConvert<Other>, Other: Float>() {
    let config = Config { cases: 5_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let cases = (operand::<F>(), operand::<F>(), operand::<F>(), any::<i64>(), 0..64u32, 0..ROUNDS.len());
    let outcome = TestRunner::new(config).run(&cases, |(a, b, c, integer, shift, mode)| {
        let (rounding, round) = (Rounding::ALL[mode], ROUNDS[mode]);
        let [x, y, z] = [a, b, c].map(|bits| Oracle::from_bits(bits.into()));
        let integer = i128::from(integer >> shift);
        check::<F, _>(run(rounding, |math| math.add::<F>(a, b)), x.add_r(y, round));
        check::<F, _>(run(rounding, |math| math.mul::<F>(a, b)), x.mul_r(y, round));
        check::<F, _>(run(rounding, |math| math.div::<F>(a, b)), x.div_r(y, round));
        check::<F, _>(run(rounding, |math| math.mul_add::<F>(a, b, c)), x.mul_add_r(y, z, round));
        check::<F, _>(run(rounding, |math| math.round_integer::<F>(integer)), Oracle::from_i128_r(integer, round));
        check::<F::Other, _>(run(rounding, |math| math.convert::<F, F::Other>(a)), x.convert_r(round, &mut false));
        if !x.is_nan() {
            let (value, _) = run(rounding, |math| math.integer::<F>(a, i64::MIN.into(), i64::MAX.into()));
            assert_eq!(value, x.to_i128_r(64, round, &mut false).value);
        }
        // APFloat has no square root; `run` compares ours with the host's.
        run(rounding, |math| math.sqrt::<F>(a));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn single_precision_agrees_with_apfloat() {
    agrees::<f32, Single, Double>();
}

#[test]
fn double_precision_agrees_with_apfloat() {
    agrees::<f64, Double, Single>();
}
