//! Layer norm, softmax and GELU, against their real-valued definitions.

use crate::support::*;
use merlin_gemmini_hardware::Isa;

const ZEROS: u64 = INPUT + 0x4000;
const ROWS: usize = 5;
const COLS: usize = 22;
/// The real value of one step of the input.
const STEP: f64 = 0.01;

fn config_norm(options: u64, ln2: f64, b: f64, c: f64) -> Encoded {
    let word = |value: f64| u64::from(value.round() as i32 as u32);
    (0, word(ln2) << 32 | options | 3, word(c) << 32 | word(b))
}

/// Passes rows through a loop with `activation`, and checks each output against `real`, given its row and its input.
#[track_caller]
fn check(activation: u64, configs: &[Encoded], tolerance: f64, real: impl Fn(Isa, &[f64], f64) -> f64) {
    let sums: Vec<_> =
        (0..ROWS * COLS).map(|index| (index * index * 37 % 900 + index / COLS * 50) as i32 - 450).collect();
    let operands = [(ZEROS, 0), (ZEROS, 0), (INPUT, COLS as u64), (OUTPUT, COLS as u64)];
    let setup = [config_ex(WEIGHT_STATIONARY, 1, 1, 0), config_ld(4 << 16 | 2 << 3, 4 * COLS as u64, 1.0)];
    let matmul = loop_ws(4, [ROWS as u64, COLS as u64, 1], operands, activation << 8 | 1, 0);
    for isa in [Isa::V0_7, Isa::Current] {
        let mut hardware = hardware(4, isa);
        // A row then takes two transfers.
        (hardware.features.normaliser, hardware.dma_bytes) = (true, 16);
        let (_, memory) = run_on(&hardware, &int32(&sums), &[&setup, configs, &matmul].concat()).unwrap();
        for (sums, bytes) in sums.chunks(COLS).zip(memory.read(OUTPUT, ROWS * COLS).unwrap().chunks(COLS)) {
            let row: Vec<_> = sums.iter().map(|&sum| f64::from(sum) * STEP).collect();
            for (&x, &byte) in row.iter().zip(bytes) {
                let (found, expected) = (f64::from(byte as i8), real(isa, &row, x));
                assert!((found - expected).abs() <= tolerance, "{x} gave {found}, not {expected}");
            }
        }
    }
}

#[test]
fn layer_norm_truncates_before_the_scale_in_version_0_7() {
    check(2, &[config_st(2 << 2, 0, 10.0)], 0.6, |isa, row, x| {
        // The mean and the deviation are whole steps.
        let whole = |value: f64| (value / STEP).trunc() * STEP;
        let mean = whole(row.iter().sum::<f64>() / COLS as f64);
        let normalised = (x - mean) / whole((row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / COLS as f64).sqrt());
        10.0 * if isa == Isa::V0_7 { normalised.trunc() } else { normalised }
    });
}

#[test]
fn softmax_sums_to_127() {
    let (ln2, b, c) = (2f64.ln() / STEP, 1.353 / STEP, 0.344 / (0.3585 * STEP * STEP));
    let configs = [config_st(0, 0, 1.0), config_norm(1 << 16, ln2, b, c), config_norm(5 << 16, 65536.0 / ln2, b, c)];
    check(4, &configs, 1.0, |_, row, x| 127.0 * x.exp() / row.iter().map(|x| x.exp()).sum::<f64>());
}

#[test]
fn gelu_follows_its_polynomial() {
    let erf_step = -0.2888 * STEP * STEP / 2.0;
    let scale = (10.0 * STEP * erf_step / 2.0) as f32;
    let configs =
        [config_st(3 << 2, COLS as u64, scale), config_norm(0, 0.0, -1.769 * 2f64.sqrt() / STEP, 1.0 / erf_step)];
    check(3, &configs, 1.0, |_, _, x| 5.0 * x * (1.0 + (0.7979 * (x + 0.044715 * x.powi(3))).tanh()));
}
