//! Atlas's arithmetic against results of its authors' bit-exact models.

use merlin_atlas_hardware::arithmetic::{UNIT_SCALE, pack, pop, widen};
use merlin_atlas_hardware::op::{Binary, Fold, Function, Unit};
use std::path::Path;

const ONE: u8 = 0x38;
const SIXTEENTH: u8 = 0x18;

#[test]
fn each_function_has_its_checksum_over_every_input() {
    use Function::*;
    for (function, expected) in [
        (Relu, 0x4669_8758),
        (Reciprocal, 0x4a1f_6c1e),
        (Sqrt, 0xf4d0_c8cb),
        (Log2, 0x44dd_7eeb),
        (Square, 0x81e1_d1ad),
        (Cube, 0x0e32_e21a),
        (Exp, 0x3fbf_d155),
        (Exp2, 0xaac5_112f),
        (Tanh, 0x60c9_75a5),
        (Sin, 0xbbb4_dee3),
        (Cos, 0x3b50_7cb1_u32),
    ] {
        let is_confirmed = |x: &u16| !matches!(function, Sin | Cos) || x >> 7 & 0xff < 136;
        let results = (0..=u16::MAX).filter(is_confirmed).flat_map(|x| function.apply(x).to_le_bytes());
        assert_eq!(crc32fast::hash(&results.collect::<Vec<_>>()), expected, "{function:?}");
    }
}

#[test]
fn sines_of_any_size_are_those_of_the_software_model() {
    let checksum = |function: Function| {
        crc32fast::hash(&(0..=u16::MAX).flat_map(|x| function.apply(x).to_le_bytes()).collect::<Vec<_>>())
    };
    assert_eq!([Function::Sin, Function::Cos].map(checksum), [0x6c22_adfc, 0xb42f_8748]);
}

fn dots(start: u16, terms: &[(u8, u8)]) -> [u16; 2] {
    let term = |k: usize| terms.get(k).copied().unwrap_or_default();
    let (row, weights) = (std::array::from_fn(|k| term(k).0), std::array::from_fn(|k| term(k).1));
    [Unit::Systolic, Unit::Trees].map(|unit| unit.dot(start, &row, &weights))
}

#[test]
fn the_matrix_units_round_differently() {
    assert_eq!(dots(0, &[(ONE, ONE), (SIXTEENTH, SIXTEENTH), (SIXTEENTH, SIXTEENTH)]), [0x3f80, 0x3f81]);
    assert_eq!(dots(0x8000, &[(0x07, 0x7e)]), [0x8000, 0], "a subnormal factor is zero");
    assert_eq!(dots(0, &[(0xff, ONE)]), [0xc3f0; 2], "NaN multiplies as 480");
    assert_eq!(dots(0xbf80, &[(ONE, ONE)]), [0; 2]);
    assert_eq!(dots(0xff80, &[(ONE, ONE)]), [0xff7f; 2]);
}

#[test]
fn conversions_scale_in_opposite_ways_and_differ_at_480() {
    for (x, scale, popped, packed) in [
        (0x3f80, UNIT_SCALE + 1, 0x40, 0x30),
        (0x3f88, UNIT_SCALE, ONE, ONE),
        (0x3f98, UNIT_SCALE, 0x3a, 0x3a),
        (0xc3f0, UNIT_SCALE, 0xff, 0xfe),
        (0x4400, UNIT_SCALE, 0x7e, 0x7e),
        (0xff80, 0, 0xfe, 0xfe),
        (0xbc00, UNIT_SCALE, 0, 0),
        (0xffc0, UNIT_SCALE, 0, 0),
        (0x0080, 255, 0x40, 0),
    ] {
        assert_eq!([pop(x, scale), pack(x, scale)], [popped, packed], "{x:#x} by {scale}");
    }
    let widened = [(ONE, 128), (0x87, 127), (0xff, 127), (0xb0, 1), (0xfe, 255)].map(|(x, scale)| widen(x, scale));
    assert_eq!(widened, [0x4000, 0x8000, 0x8000, 0x8000, 0xff7f]);
}

#[test]
fn sums_drop_their_low_bits_except_along_a_row() {
    let (one, three_512ths) = (0x3f80, 0x3bc0);
    let term = |at: usize| [one, three_512ths].get(at).copied().unwrap_or_default();
    assert_eq!(Binary::Add.apply(one, three_512ths), 0x3f80);
    assert_eq!(Fold::Sum.column(std::array::from_fn(term)), 0x3f80);
    assert_eq!(Fold::Sum.row(std::array::from_fn(term)), 0x3f81);
    assert_eq!(Binary::Sub.apply(0x7f80, 0x7f80), 0x7fc0);
    assert_eq!([Binary::Min.apply(0, 0x8000), Binary::Max.apply(0x7f80, 0x7fc1)], [0x8000, 0x7fc1]);
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_has_the_same_results() {
    let shared = std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the folder that holds the corpus");
    let mut rows = csv::Reader::from_path(Path::new(&shared).join("corpus/atlas/arithmetic.csv")).unwrap();
    let rows: Vec<_> = rows.records().map(Result::unwrap).collect();
    assert!(rows.len() >= 80);
    for row in rows {
        let [a, b, expected] = [1, 2, 3].map(|at| hex::decode(&row[at]).unwrap());
        let halves = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&it| u16::from_be_bytes(it)).collect::<Vec<_>>();
        let each =
            |op: Binary| halves(&a).into_iter().zip(halves(&b)).flat_map(move |(a, b)| op.apply(a, b).to_be_bytes());
        let dot = |unit: Unit| a.as_chunks().0.iter().zip(b.as_chunks().0).fold(0, |sum, (a, b)| unit.dot(sum, a, b));
        let found: Vec<u8> = match &row[0] {
            "matmul.mxu0" => dot(Unit::Systolic).to_be_bytes().into(),
            "matmul.mxu1" => dot(Unit::Trees).to_be_bytes().into(),
            "vadd" => each(Binary::Add).collect(),
            "vsub" => each(Binary::Sub).collect(),
            "vmul" => each(Binary::Mul).collect(),
            "vmin" => each(Binary::Min).collect(),
            "vmax" => each(Binary::Max).collect(),
            "vredsum.row" => Fold::Sum.row(halves(&a).try_into().unwrap()).to_be_bytes().into(),
            "vpack" => halves(&a).into_iter().map(|x| pack(x, b[0])).collect(),
            "vunpack" => a.iter().flat_map(|&x| widen(x, b[0]).to_be_bytes()).collect(),
            other => panic!("no test knows {other}"),
        };
        assert_eq!(hex::encode(found), hex::encode(expected), "{row:?}");
    }
}
