//! Compares a run's results with the reference's.
//!
//! Integers and digests must be equal. A float may differ from the expected value by [`tolerance`]
//! times the larger of that value's magnitude and the mean magnitude of its tensor, so that sums
//! which cancel are judged by the size of their neighbours. A NaN or an infinity passes only where
//! the reference has the same.

use crate::{Comparison, FinalBuffer, Mismatch, Reading, Verdict};
use merlin_buffer::{DType, Scalar, Tensor, stimulus};
use std::fmt;

/// Finds the first wrong value of each result of each sample.
///
/// ```
/// use merlin_buffer::{DType, Tensor, TensorType};
/// use merlin_plugin::{Comparison, Reading, gate};
///
/// let bytes = |values: [u8; 2]| Tensor::from_bytes(TensorType::new([2], DType::U8), values.to_vec()).unwrap();
/// let verdict = gate::judge(&Comparison {
///     names: vec!["y".into()],
///     expected: vec![vec![bytes([1, 2])]],
///     actual: vec![vec![Reading::Values(bytes([1, 3]))]],
/// });
/// assert_eq!(verdict.mismatches[0].to_string(), "y[1]: expected 2, actual 3");
/// ```
pub fn judge(comparison: &Comparison) -> Verdict {
    let mut mismatches = Vec::new();
    for (sample, results) in comparison.expected.iter().enumerate() {
        for (position, (name, expected)) in comparison.names.iter().zip(results).enumerate() {
            let actual = comparison.actual.get(sample).and_then(|readings| readings.get(position));
            mismatches.extend(compare(name, sample, expected, actual));
        }
    }
    Verdict { mismatches }
}

/// Compares two runs of a whole program, each as its console and its exit status. They must be equal.
///
/// ```
/// let verdict = merlin_plugin::gate::judge_console((b"42\n", 0), (b"42\n", 1));
/// assert_eq!(verdict.mismatches[0].to_string(), "exit status: expected 0, actual 1");
/// ```
pub fn judge_console(expected: (&[u8], u64), actual: (&[u8], u64)) -> Verdict {
    fn lines(console: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
        console.split_inclusive(|&byte| byte == b'\n').map(Some).chain(std::iter::repeat(None))
    }
    let show = |line: Option<&[u8]>| line.map_or("nothing".into(), |line| format!("\"{}\"", line.escape_ascii()));
    let pairs = lines(expected.0).zip(lines(actual.0)).take_while(|&pair| pair != (None, None));
    let line = pairs.zip(1..).find(|((expected, actual), _)| expected != actual);
    let line =
        line.and_then(|((expected, actual), line)| unequal(&format!("line {line}"), 0, show(expected), show(actual)));
    let status = unequal("exit status", 0, expected.1, actual.1);
    Verdict { mismatches: line.into_iter().chain(status).collect() }
}

/// Compares the buffers that two runs of a whole program left. They must be equal, though any NaN is as good as another.
pub fn judge_buffers(expected: &[FinalBuffer], actual: &[FinalBuffer]) -> Verdict {
    let differ = |expected, actual| match (expected, actual) {
        (Scalar::Float(a), Scalar::Float(b)) => a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan()),
        _ => expected != actual,
    };
    let values = expected.iter().zip(actual).filter_map(|(expected, FinalBuffer { name, values })| {
        unequal(name, 0, expected.values.ty(), values.ty())
            .or_else(|| compare_values(name, 0, &expected.values, values, differ))
    });
    let count = unequal("number of buffers", 0, expected.len(), actual.len());
    Verdict { mismatches: count.into_iter().chain(values).collect() }
}

/// The relative error that a type allows: one step of a 16-bit float, and a few roundings otherwise.
pub fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::Bf16 => 2f64.powi(-7),
        DType::F16 => 2f64.powi(-10),
        DType::F32 => 2f64.powi(-16),
        DType::F64 => 2f64.powi(-40),
        _ => 0.0,
    }
}

fn compare(name: &str, sample: usize, expected: &Tensor, actual: Option<&Reading>) -> Option<Mismatch> {
    let actual = match actual {
        None => return unequal(name, sample, expected.ty(), "nothing"),
        Some(Reading::Digest(actual)) => {
            return unequal(name, sample, format!("digest {}", digest(expected)), format!("digest {actual}"));
        }
        Some(Reading::Values(actual)) if actual.ty() != expected.ty() => {
            return unequal(name, sample, expected.ty(), actual.ty());
        }
        Some(Reading::Values(actual)) => actual,
    };
    if actual == expected {
        return None;
    }
    let (typical, tolerance) = (mean_magnitude(expected), tolerance(expected.dtype()));
    compare_values(name, sample, expected, actual, |expected, actual| match (expected, actual) {
        (Scalar::Float(expected), Scalar::Float(actual)) if expected.is_finite() => {
            actual.is_nan() || (expected - actual).abs() > tolerance * expected.abs().max(typical)
        }
        (Scalar::Float(expected), Scalar::Float(actual)) if expected.is_nan() => !actual.is_nan(),
        (expected, actual) => expected != actual,
    })
}

/// The first pair of values that `differ`, and how many do, in two tensors of one type.
pub fn compare_values(
    name: &str,
    sample: usize,
    expected: &Tensor,
    actual: &Tensor,
    differ: impl Fn(Scalar, Scalar) -> bool,
) -> Option<Mismatch> {
    let mut wrong = (0..expected.ty().elements()).filter(|&at| differ(expected.get(at), actual.get(at)));
    let first = wrong.next()?;
    Some(Mismatch {
        tensor: name.into(),
        sample,
        index: Some(expected.ty().coordinates(first)),
        expected: show(expected, first),
        actual: show(actual, first),
        count: Some(1 + wrong.count()),
    })
}

/// A mismatch of something that is compared whole, as text.
fn unequal(name: &str, sample: usize, expected: impl ToString, actual: impl ToString) -> Option<Mismatch> {
    let (expected, actual) = (expected.to_string(), actual.to_string());
    (expected != actual).then(|| Mismatch { tensor: name.into(), sample, index: None, expected, actual, count: None })
}

fn mean_magnitude(tensor: &Tensor) -> f64 {
    let count = tensor.ty().elements() as f64;
    tensor.values().map(|value| value.as_f64().abs() / count).filter(|share| share.is_finite()).sum()
}

/// One element, with no more digits than its type holds.
pub fn show(tensor: &Tensor, index: usize) -> String {
    match tensor.get(index) {
        Scalar::Float(value) if tensor.dtype() != DType::F64 => (value as f32).to_string(),
        value => value.to_string(),
    }
}

fn digest(tensor: &Tensor) -> String {
    format!("{:016x}", stimulus::digest(tensor))
}

impl Reading {
    /// What an `OUTSUM` line says, or would say, of this result.
    pub fn digest(&self) -> String {
        match self {
            Self::Values(tensor) => digest(tensor),
            Self::Digest(digits) => digits.clone(),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tensor.escape_debug())?;
        if let Some(index) = &self.index {
            write!(f, "{index:?}")?;
        }
        write!(f, ": expected {}, actual {}", self.expected, self.actual)?;
        match self.count {
            Some(count) if count > 1 => write!(f, " ({count} values differ)"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use merlin_buffer::TensorType;

    fn tensor(dtype: DType, values: [f64; 4]) -> Tensor {
        Tensor::from_fn(TensorType::new([2, 2], dtype), |index| Scalar::Float(values[index]))
    }

    fn floats(values: [f64; 4]) -> Tensor {
        tensor(DType::F32, values)
    }

    #[track_caller]
    fn check(expected: Tensor, actual: Reading, message: &str) {
        let comparison =
            Comparison { names: vec!["y".into()], expected: vec![vec![expected]], actual: vec![vec![actual]] };
        let mismatches: Vec<_> = judge(&comparison).mismatches.iter().map(Mismatch::to_string).collect();
        assert_eq!(mismatches.concat(), message);
    }

    #[test]
    fn final_buffers_have_no_tolerance() {
        let left = |values| [FinalBuffer { name: "b".into(), values }];
        let expected = left(floats([0.0, 1.0, f64::NAN, 3.0]));
        let judged =
            |actual: &[FinalBuffer]| judge_buffers(&expected, actual).mismatches.first().map(Mismatch::to_string);
        assert_eq!(judged(&left(floats([0.0, 1.0, -f64::NAN, 3.0]))), None);
        let close = judged(&left(floats([-0.0, 1.0000001, f64::NAN, 3.0])));
        assert_eq!(close.unwrap(), "b[0, 0]: expected 0, actual -0 (2 values differ)");
        assert!(judged(&left(tensor(DType::F64, [0.0, 1.0, f64::NAN, 3.0]))).unwrap().contains("f64"));
        assert_eq!(judged(&[]).unwrap(), "number of buffers: expected 1, actual 0");
    }

    #[test]
    fn integers_must_be_equal() {
        let [expected, actual] = [[1., 2., 3e8, 4.], [1., 2., 3e8 + 1., 5.]].map(|values| tensor(DType::I32, values));
        check(expected.clone(), Reading::Values(expected.clone()), "");
        check(expected, Reading::Values(actual), "y[1, 0]: expected 300000000, actual 300000001 (2 values differ)");
    }

    #[test]
    fn consoles_and_exit_statuses_must_be_equal() {
        for (console, status, message) in [
            ("1\n2\n", 0, ""),
            ("1\n3\n4\n", 0, r#"line 2: expected "2\n", actual "3\n""#),
            ("1\n", 0, r#"line 2: expected "2\n", actual nothing"#),
            ("1\n2\n3", 0, r#"line 3: expected nothing, actual "3""#),
            ("1\n2\n", 7, "exit status: expected 0, actual 7"),
        ] {
            let verdict = judge_console((b"1\n2\n", 0), (console.as_bytes(), status));
            assert_eq!(verdict.mismatches.iter().map(Mismatch::to_string).collect::<String>(), message);
        }
    }

    #[test]
    fn floats_have_a_bound() {
        let expected = floats([0., 1., 1., 2.]);
        check(expected.clone(), Reading::Values(floats([1e-5, 1., 1., 2.00003])), "");
        check(expected.clone(), Reading::Values(floats([2e-5, 1., 1., 2.])), "y[0, 0]: expected 0, actual 0.00002");
        check(expected, Reading::Values(floats([0., 1., 1., 2.00004])), "y[1, 1]: expected 2, actual 2.00004");
    }

    #[test]
    fn special_values_pass_only_where_expected() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        for (actual, message) in [
            ([-nan, infinity, 1., 1.], ""),
            ([0., infinity, 1., 1.], "y[0, 0]: expected NaN, actual 0"),
            ([nan, -infinity, 1., 1.], "y[0, 1]: expected inf, actual -inf"),
            ([nan, infinity, nan, 1.], "y[1, 0]: expected 1, actual NaN"),
            ([nan, infinity, 1., 2.], "y[1, 1]: expected 1, actual 2"),
        ] {
            check(floats([nan, infinity, 1., 1.]), Reading::Values(floats(actual)), message);
        }
    }

    #[test]
    fn digests_and_types_are_compared_whole() {
        let expected = tensor(DType::I8, [1.; 4]);
        let right = digest(&expected);
        check(expected.clone(), Reading::Digest(right.clone()), "");
        check(expected.clone(), Reading::Digest("00".into()), &format!("y: expected digest {right}, actual digest 00"));
        check(expected, Reading::Values(floats([1.; 4])), "y: expected i8[2, 2], actual f32[2, 2]");
    }
}
