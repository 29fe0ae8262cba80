//! The schedules stay within their budgets of estimated cycles, which do not depend on the machine that tests.

use crate::support::*;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

/// The cycles of a corpus model in all, and those of its first layer, which quantises the input.
fn cycles(model: &str) -> (u64, u64) {
    let shared = PathBuf::from(std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the corpus's parent"));
    let sandbox = Sandbox::new();
    symlink(shared.join("corpus/models").join(model).canonicalize().unwrap(), sandbox.path("case")).unwrap();
    let report = sandbox.merlin("run case/model.onnx --target gemmini --input case/input_0.npy --json").exits(0).json();
    (report["metrics"]["cycles"].as_u64().unwrap(), report["layers"][0]["cycles"].as_u64().unwrap())
}

#[test]
#[ignore = "needs the corpus"]
fn zero_points_and_channel_scales_cost_lenet_little() {
    let [symmetric, asymmetric, per_channel] =
        ["symmetric", "default", "per_channel"].map(|form| cycles(&format!("lenet5_int8_qdq_{form}")).0);
    assert!(symmetric <= 35_000, "{symmetric}");
    assert!(asymmetric <= symmetric * 12 / 10, "{asymmetric} against {symmetric}");
    assert!(per_channel <= symmetric * 15 / 10, "{per_channel} against {symmetric}");
}

#[test]
#[ignore = "needs the corpus"]
fn resnet18_stays_near_the_limit_of_the_array() {
    let (all, quantising) = cycles("resnet18_int8_qdq_symmetric");
    assert!(all <= 11_500_000 && all - quantising <= 9_000_000, "{all}, of which {quantising} to quantise");
}
