//! Arithmetic, conversions, comparisons and reductions.

use super::*;
use DType::*;
use merlin_buffer::reference::scalar::{compare, narrow};
use merlin_codegen::{Executable, Toolchain};
use merlin_llvm::Llvm;
use merlin_vector::isa::{Fixed, Round};

/// Rows of `method(further arguments) forms: model`, in which the operands are `$number`s.
macro_rules! rows {
    ($suite:ident, $types:expr, |$a:ident, $b:ident: $number:ident| {
        $($method:ident($($argument:expr),*) $forms:literal: $model:expr;)*
    }) => {$(
        $suite.elementwise(
            (stringify!($method), $forms),
            $types,
            |x| {
                let [$a, $b] = [x[0], x[1]].map($number);
                Scalar::from_model($model)
            },
            move |v, x, b| v.$method(x[0], b $(, $argument)*),
        );
    )*};
}

trait FromModel<T> {
    fn from_model(value: T) -> Self;
}

impl FromModel<i128> for Scalar {
    fn from_model(value: i128) -> Self {
        Int(value as i64)
    }
}

impl FromModel<f64> for Scalar {
    fn from_model(value: f64) -> Self {
        Float(value)
    }
}

fn int(x: Scalar) -> i128 {
    x.as_i64().into()
}

fn float(x: Scalar) -> f64 {
    x.as_f64()
}

fn saturated(x: i128, dtype: DType) -> i128 {
    let (low, high) = dtype.range().unwrap();
    x.clamp(low.into(), high.into())
}

fn shifted(x: i128, bits: i128, mode: Fixed) -> i128 {
    let (floor, twice_rest, unit) = (x >> bits, 2 * (x & ((1 << bits) - 1)), 1 << bits);
    match mode {
        Fixed::NearestUp => floor + i128::from(twice_rest >= unit),
        Fixed::NearestEven => floor + i128::from(twice_rest + (floor & 1) > unit),
    }
}

#[test]
fn integer_arithmetic() {
    let mut suite = Suite::default();
    for dtype in [I8, U16, I64] {
        let bits = 8 * dtype.size() as i128;
        rows!(suite, (&[dtype; 2], dtype), |a, b: int| {
            add() "vx": a + b;
            sub() "vx": a - b;
            rsub() "x": b - a;
            mul() "vx": a * b;
            div() "vx": a.checked_div(b).unwrap_or(-1);
            rem() "vx": a.checked_rem(b).unwrap_or(a);
            min() "vx": a.min(b);
            max() "vx": a.max(b);
            and() "vx": a & b;
            or() "vx": a | b;
            xor() "vx": a ^ b;
            shl() "vx": a << (b & (bits - 1));
            shr() "vx": a >> (b & (bits - 1));
            saturating_add() "vx": saturated(a + b, dtype);
        });
        let types = (&[dtype; 3][..], dtype);
        let model =
            |f: fn(i128, i128, i128) -> i128| move |x: &[Scalar]| Int(f(int(x[0]), int(x[1]), int(x[2])) as i64);
        suite.elementwise(("mul_add", "vx"), types, model(|a, s, b| a + s * b), |v, x, s| v.mul_add(x[0], s, x[2]));
        suite.elementwise(("mul_sub", "vx"), types, model(|a, s, b| a - s * b), |v, x, s| v.mul_sub(x[0], s, x[2]));
        suite.elementwise(("neg", "v"), types, model(|a, _, _| -a), |v, x, _| v.neg(x[0]));
        suite.elementwise(("abs", "v"), types, model(|a, _, _| a.abs()), |v, x, _| v.abs(x[0]));
        suite.elementwise(("not", "v"), types, model(|a, _, _| !a), |v, x, _| v.not(x[0]));
    }
    suite.check();
}

#[test]
fn widening_narrowing_and_fixed_point() {
    let mut suite = Suite::default();
    for (half, whole) in [(I8, I16), (U16, U32)] {
        let bits = 8 * whole.size() as i128;
        rows!(suite, (&[half; 2], whole), |a, b: int| { widening_sub() "vx": a - b; });
        rows!(suite, (&[whole, half], half), |a, b: int| {
            narrowing_shr() "vx": a >> (b & (bits - 1));
            clip(Fixed::NearestEven) "vx": saturated(shifted(a, b & (bits - 1), Fixed::NearestEven), half);
        });
        rows!(suite, (&[whole; 2], whole), |a, b: int| {
            rounding_shr(Fixed::NearestUp) "vx": shifted(a, b & (bits - 1), Fixed::NearestUp);
        });
    }
    let model = |x: &[Scalar]| Int((int(x[0]) + int(x[1]) * int(x[2])) as i64);
    let op = |v: &mut Lanes, x: &[Vector], s: Operand| v.widening_mul_add(x[0], s, x[2]);
    suite.elementwise(("widening_mul_add", "vx"), (&[I32, I16, I16], I32), model, op);
    suite.check();
}

#[test]
fn float_arithmetic() {
    let mut suite = Suite::default();
    for dtype in [F32, F64] {
        rows!(suite, (&[dtype; 2], dtype), |a, b: float| {
            add() "vx": a + b;
            sub() "vx": a - b;
            rsub() "x": b - a;
            mul() "vx": a * b;
            div() "vx": a / b;
            min() "vx": a.min(b);
            max() "vx": a.max(b);
            copysign() "vx": a.copysign(b);
            copysign_negated() "vx": a.copysign(-b);
            xorsign() "vx": a * b.signum();
        });
        let types = (&[dtype; 3][..], dtype);
        let model = |f: fn(f64, f64, f64) -> f64| move |x: &[Scalar]| Float(f(float(x[0]), float(x[1]), float(x[2])));
        let [add, sub] = [|a, s: f64, b| s.mul_add(b, a), |a, s: f64, b: f64| s.mul_add(-b, a)].map(model);
        suite.elementwise(("mul_add", "vx"), types, add, |v, x, s| v.mul_add(x[0], s, x[2]));
        suite.elementwise(("mul_sub", "vx"), types, sub, |v, x, s| v.mul_sub(x[0], s, x[2]));
        suite.elementwise(("neg", "v"), types, model(|a, _, _| -a), |v, x, _| v.neg(x[0]));
        suite.elementwise(("abs", "v"), types, model(|a, _, _| a.abs()), |v, x, _| v.abs(x[0]));
        suite.elementwise(("sqrt", "v"), types, model(|a, _, _| a.sqrt()), |v, x, _| v.sqrt(x[0]));
    }
    suite.check();
}

#[test]
fn conversions_never_take_the_instructions_that_round_toward_zero() {
    const ALL: [DType; 9] = [I8, U8, I16, U16, I32, U32, I64, F32, F64];
    let mut suite = Suite::default();
    for (from, to) in ALL.into_iter().flat_map(|from| ALL.map(|to| (from, to))) {
        let model = |x: Scalar| match x {
            Float(x) if !to.is_float() => narrow(Int(x.round_ties_even() as i64), to),
            x => x,
        };
        let op = move |v: &mut Lanes, x: &[Vector]| v.convert(x[0], to);
        suite.in_every_mode("convert", &[from], to, |lane| model(samples(from, 0)[lane]), op);
    }
    let modes = [(Round::TowardZero, f64::trunc as fn(f64) -> f64), (Round::Down, f64::floor), (Round::Up, f64::ceil)];
    for ((mode, round), to) in modes.into_iter().flat_map(|mode| [I8, U32, I64].map(|to| (mode, to))) {
        let model = |lane: usize| narrow(Int(round(float(samples(F32, 0)[lane])) as i64), to);
        suite.in_every_mode(&format!("{mode:?}"), &[F32], to, model, move |v, x| v.convert_rounding(x[0], to, mode));
    }
    let odd = tensor(F32, &[1.5, -f32::from_bits(0x3dcc_cccd)].map(|x| Float(x.into())));
    suite.once("to odd", &[F64], odd, |v, x| v.convert_rounding(x[0], F32, Round::Odd));

    let (program, kernel) = suite.check();
    let toolchain = Toolchain::of(Llvm::from_environment()).unwrap();
    let assembly = Executable::new(&kernel, &program, &[]).assembly(&toolchain).unwrap();
    assert!(assembly.contains("vfncvt.rod") && !assembly.contains("cvt.rtz"));
}

#[test]
fn comparisons_masks_and_reductions() {
    use Comparison::*;
    let mut suite = Suite::default();
    for dtype in [I8, U32, F32] {
        let types = (&[dtype; 3][..], dtype);
        for op in [Eq, Ne, Lt, Le, Gt, Ge] {
            let model = |x: &[Scalar]| if compare(op, x[0], x[1]) { x[1] } else { x[2] };
            suite.elementwise((&format!("{op:?}"), "vx"), types, model, move |v, x, b| {
                let holds = v.code.lanes(VL).compare(op, x[0], b.clone());
                v.select(holds, b, x[2])
            });
        }
        let all = samples(dtype, 1);
        let fold = |masked: bool, combine: &dyn Fn(Scalar, Scalar) -> Scalar| {
            let active = all[..VL].iter().zip(MASK).filter(|&(_, bit)| bit == 1 || !masked);
            tensor(dtype, &[active.fold(Int(5).cast(dtype), |total, (&x, _)| combine(total, x).cast(dtype))])
        };
        let sum = |a, b| if dtype.is_float() { Float(float(a) + float(b)) } else { Int((int(a) + int(b)) as i64) };
        let extreme = |wins| move |a, b| if compare(wins, a, b) { a } else { b };
        suite.once("sum", &[dtype; 2], fold(false, &sum), |v, x| v.reduce_sum(x[1], 5));
        suite.once("min", &[dtype; 2], fold(false, &extreme(Lt)), |v, x| v.reduce_min(x[1], 5));
        suite.once("max", &[dtype; 2], fold(true, &extreme(Gt)), move |v, x| {
            let initial = v.scalar(Type::new(dtype, Lmul::M1), 5);
            let greatest = v.masked(x[2], initial).reduce_max(x[1], initial);
            let greatest = v.code.first(greatest);
            v.splat(x[1].ty, greatest)
        });
    }
    let ints = |values: &[i64]| tensor(I8, &values.iter().copied().map(Int).collect::<Vec<_>>());
    suite.once("and", &[I8], ints(&[0]), |v, x| v.reduce_and(x[0], -1));
    suite.once("or", &[I8], ints(&[-1]), |v, x| v.reduce_or(x[0], 0));
    suite.once("xor", &[I8], ints(&[77 ^ -102 ^ 6]), |v, x| v.reduce_xor(x[0], 0));

    // The masks are 1011011 and, of the negative elements, 1010010.
    let mut logic = |name, expected: &[i64], op: fn(&mut Lanes, Vector, Vector, Vector) -> Vector| {
        suite.once(name, &[I8], ints(expected), move |v, x| {
            let (negative, zeros) = (v.compare(Lt, x[0], 0), v.splat(x[0].ty, 0));
            let mask = op(v, x[1], negative, x[0]);
            v.select(mask, 1, zeros)
        });
    };
    logic("and", &[1, 0, 1, 0, 0, 1, 0], |v, m, n, _| v.and(m, n));
    logic("or", &[1, 0, 1, 1, 0, 1, 1], |v, m, n, _| v.or(n, m));
    logic("xor", &[0, 0, 0, 1, 0, 0, 1], |v, m, n, _| v.xor(n, m));
    logic("not", &[0, 1, 0, 0, 1, 0, 0], |v, m, _, _| v.not(m));
    logic("masked compare", &[0, 0, 0, 1, 0, 0, 1], |v, m, n, x| v.masked(m, n).compare(Ge, x, 0));
    suite.once("count", &[I8], ints(&[5]), |v, x| {
        let count = v.count(x[1]);
        v.splat(x[0].ty, count)
    });
    suite.check();
}
