//! What RISC-V adds to IEEE 754: boxing, NaNs, saturation and flags.

use crate::support::check;

const INEXACT: i64 = 1;
const UNDERFLOW: i64 = 2;
const OVERFLOW: i64 = 4;
const DIVIDE_BY_ZERO: i64 = 8;
const INVALID: i64 = 16;

const NAN: f32 = f32::from_bits(0x7fc0_0000);
const SIGNALLING: f32 = f32::from_bits(0x7f80_0001);

fn bits(value: f32) -> i64 {
    (value.to_bits() as i32).into()
}

/// Each case runs on `f1`, `f2` and `f3`, and leaves its result in `f0` or `a0`.
#[track_caller]
fn check_single(cases: &[(&str, &[f32], i64, i64)]) {
    let mut programs = Vec::new();
    for &(code, operands, result, flags) in cases {
        let set = |(value, register): (&f32, u8)| format!("li t0, {}; fmv.w.x f{register}, t0;", value.to_bits());
        let setup: String = operands.iter().zip(1..).map(set).collect();
        let fetch = if code.contains("f0") { "fmv.x.w a0, f0" } else { "" };
        programs.push((format!("fscsr zero; {setup} {code}; {fetch}"), result));
        programs.push((format!("frflags a0 # after {code} on {operands:?}"), flags));
    }
    check(&programs);
}

#[test]
fn arithmetic_and_its_flags() {
    let (tiny, above_one) = (f32::MIN_POSITIVE, 1.0f32.next_up());
    check_single(&[
        ("fadd.s f0, f1, f2", &[1.5, 2.0], bits(3.5), 0),
        ("fsub.s f0, f1, f2, rdn", &[1.0, 1.0], bits(-0.0), 0),
        ("fadd.s f0, f1, f2, rmm", &[1.0, f32::EPSILON / 2.0], bits(above_one), INEXACT),
        ("fsrmi 3; fadd.s f0, f1, f2", &[1.0, tiny], bits(above_one), INEXACT),
        ("fmul.s f0, f1, f2, rtz", &[f32::MAX, 2.0], bits(f32::MAX), OVERFLOW | INEXACT),
        // Both round up to the least normal number, but only the first is tiny after rounding.
        ("fmul.s f0, f1, f2", &[tiny, 1.0f32.next_down()], bits(tiny), UNDERFLOW | INEXACT),
        ("fmul.s f0, f1, f2", &[tiny.next_down(), above_one], bits(tiny), INEXACT),
        ("fdiv.s f0, f1, f2", &[-1.0, 0.0], bits(f32::NEG_INFINITY), DIVIDE_BY_ZERO),
        ("fdiv.s f0, f1, f2", &[0.0, 0.0], bits(NAN), INVALID),
        ("fsqrt.s f0, f1", &[6.25], bits(2.5), 0),
        ("fsqrt.s f0, f1, rup", &[2.0], bits(std::f32::consts::SQRT_2.next_up()), INEXACT),
        ("fsqrt.s f0, f1", &[-1.0], bits(NAN), INVALID),
        ("fmadd.s f0, f1, f2, f3", &[2.0, 3.0, 1.0], bits(7.0), 0),
        ("fmsub.s f0, f1, f2, f3", &[2.0, 3.0, 1.0], bits(5.0), 0),
        ("fnmsub.s f0, f1, f2, f3", &[2.0, 3.0, 1.0], bits(-5.0), 0),
        ("fnmadd.s f0, f1, f2, f3", &[2.0, 3.0, 1.0], bits(-7.0), 0),
        ("fmadd.s f0, f1, f2, f3", &[0.0, f32::INFINITY, NAN], bits(NAN), INVALID),
        ("fadd.s f0, f1, f2", &[f32::INFINITY, f32::NEG_INFINITY], bits(NAN), INVALID),
        ("fadd.s f0, f1, f2", &[-NAN, 1.0], bits(NAN), 0),
        ("fadd.s f0, f1, f2", &[SIGNALLING, 1.0], bits(NAN), INVALID),
    ]);
}

#[test]
fn comparisons_signs_and_classes() {
    check_single(&[
        ("fmin.s f0, f1, f2", &[0.0, -0.0], bits(-0.0), 0),
        ("fmax.s f0, f1, f2", &[0.0, -0.0], bits(0.0), 0),
        ("fmax.s f0, f1, f2", &[SIGNALLING, -3.0], bits(-3.0), INVALID),
        ("fmin.s f0, f1, f2", &[-NAN, -NAN], bits(NAN), 0),
        ("feq.s a0, f1, f2", &[NAN, NAN], 0, 0),
        ("flt.s a0, f1, f2", &[NAN, 1.0], 0, INVALID),
        ("fle.s a0, f1, f2", &[0.0, -0.0], 1, 0),
        ("fsgnj.s f0, f1, f2", &[1.0, -2.0], bits(-1.0), 0),
        ("fsgnjn.s f0, f1, f2", &[-1.0, -2.0], bits(1.0), 0),
        ("fsgnjx.s f0, f1, f2", &[-1.0, 2.0], bits(-1.0), 0),
        ("fclass.s a0, f1", &[-1e-40], 1 << 2, 0),
        ("fclass.s a0, f1", &[f32::INFINITY], 1 << 7, 0),
        ("fclass.s a0, f1", &[SIGNALLING], 1 << 8, 0),
    ]);
}

#[test]
fn conversions_saturate() {
    check_single(&[
        ("fcvt.w.s a0, f1", &[2.5], 2, INEXACT),
        ("fcvt.w.s a0, f1, rmm", &[-2.5], -3, INEXACT),
        ("fcvt.w.s a0, f1", &[-NAN], i32::MAX.into(), INVALID),
        ("fcvt.l.s a0, f1", &[-1e30], i64::MIN, INVALID),
        ("fcvt.wu.s a0, f1, rtz", &[-0.5], 0, INEXACT),
        ("fcvt.wu.s a0, f1", &[2_147_483_648.0], i32::MIN.into(), 0),
        ("fcvt.lu.s a0, f1", &[-1.0], 0, INVALID),
        ("li t0, -1; fcvt.s.wu f0, t0", &[], bits(4_294_967_296.0), INEXACT),
        ("li t0, -1; fcvt.s.l f0, t0", &[], bits(-1.0), 0),
        ("fcvt.d.s f1, f1; fmul.d f1, f1, f1; fcvt.s.d f0, f1", &[1e30], bits(f32::INFINITY), OVERFLOW | INEXACT),
    ]);
}

#[test]
fn singles_are_boxed() {
    check(&[
        ("flw f0, (s0); fmv.x.d a0, f0", -1 << 32),
        ("li t0, 5; fmv.d.x f1, t0; fmv.s f0, f1; fmv.x.w a0, f0", bits(NAN)),
        ("fmv.x.w a0, f1", 5),
        ("fsw f1, (s0); ld a0, (s0)", 5),
        ("c.fsdsp f1, 8(sp); c.fldsp f8, 8(sp); c.fsd f8, 8(s0); c.fld f9, 8(s0); fmv.x.d a0, f9", 5),
    ]);
}
