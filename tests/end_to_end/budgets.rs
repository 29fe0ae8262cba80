//! The schedules stay within their budgets of estimated cycles, which do not depend on the machine that tests.

use crate::support::*;
use serde_json::json;

/// The cycles of a corpus model in all, and those of its first layer, which quantises the input.
fn cycles(model: &str, flags: &str) -> (u64, u64) {
    let sandbox = Sandbox::with_corpus("case", model);
    let report = sandbox.merlin(&format!("run case --json {flags}")).exits(0).json();
    (report["metrics"]["cycles"].as_u64().unwrap(), report["layers"][0]["cycles"].as_u64().unwrap())
}

#[test]
#[ignore = "needs the corpus"]
fn each_lenet_keeps_its_budget() {
    for (form, exact, approximate) in
        [("symmetric", 30_000, 30_000), ("default", 38_000, 31_000), ("per_channel", 64_000, 40_000)]
    {
        let taken = ["", "--approximate"]
            .map(|flag| cycles(&format!("models/lenet5_int8_qdq_{form}"), &format!("-t gemmini {flag}")).0);
        assert!(taken[0] <= exact && taken[1] <= approximate, "{form}: {taken:?}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn resnet18_stays_near_the_limit_of_the_array() {
    for (model, budget) in [("models/resnet18_int8_qdq_symmetric", 8_400_000), ("zoo/resnet18_per_channel", 12_400_000)]
    {
        let (all, quantising) = cycles(model, "-t gemmini");
        assert!(
            quantising <= 1_550_000 && all - quantising <= budget,
            "{model}: {all}, of which {quantising} to quantise"
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_larger_tflite_models_keep_their_budgets() {
    for (model, budget) in [("image_classification", 295_000), ("visual_wake_words", 615_000)] {
        let (all, _) = cycles(&format!("zoo/mlperf_tiny_{model}"), "-t gemmini --require-offload");
        assert!(all <= budget, "{model}: {all}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn small_models_on_rvv_keep_their_budgets_and_take_a_third_of_clangs_time() {
    for (model, budget) in [
        ("lenet5_int8_qdq_default", 130_000),
        ("mobilenet_small_int8_qdq_per_channel", 1_300_000),
        ("transformer_block_int8_qdq_default", 235_000),
    ] {
        let model = format!("models/{model}");
        let [ours, plain] = ["vector", "plain"].map(|kind| cycles(&model, &format!("-t rvv --set kernels={kind}")).0);
        assert!(ours <= budget && 3 * ours <= plain, "{model}: {ours}, against {plain} for the baseline");
    }
}

/// Its baseline takes minutes to simulate, so only `make bench` runs that.
#[test]
#[ignore = "needs the corpus"]
fn whole_networks_on_rvv_keep_their_budgets() {
    for (model, setting, budget) in [
        ("models/resnet18_int8_qdq_symmetric", "matrix=none", 200_000_000),
        ("models/resnet18_int8_qdq_symmetric", "matrix=ime", 42_000_000),
        ("zoo/mobilenetv2", "matrix=ime", 28_000_000),
    ] {
        let (all, _) = cycles(model, &format!("-t rvv --set {setting}"));
        assert!(all <= budget, "{model} with {setting}: {all}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn vectors_beside_gemmini_halve_a_transformers_cycles() {
    for model in ["zoo/minilm_dynamic", "zoo/whisper_encoder"] {
        let [rocket, vector] =
            ["rocket --no-verify", "vector"].map(|cpu| cycles(model, &format!("-t gemmini --set cpu={cpu}")).0);
        assert!(2 * vector <= rocket, "{model}: {vector}, against {rocket} on Rocket");
    }
}

#[test]
fn large_products_on_rvv_keep_their_budgets() {
    let sandbox = Sandbox::new();
    for (operands, sums, flags, budget) in [
        ("i8", "i32", "", 2_600_000),
        ("f32", "f32", "", 5_000_000),
        ("i8", "i32", "--set matrix=opu --set vlen=128 --set dlen=64", 570_000),
    ] {
        let tensor = |dtype, role| json!({"shape": [256, 256], "dtype": dtype, "role": role});
        let buffer = json!({
            "abi_version": "0.2",
            "target": "rvv",
            "tensors": {"x": tensor(operands, "input"), "w": tensor(operands, "input"), "y": tensor(sums, "output")},
            "commands": [{"opcode": "CONTRACT", "operands": {"lhs": "x", "rhs": "w", "dst": "y"}}],
        });
        sandbox.write("product.json", buffer.to_string());
        let layer = &sandbox.merlin(&format!("run product.json -t rvv --json {flags}")).exits(0).json()["layers"][0];
        assert!(layer["cycles"].as_u64().unwrap() <= budget, "{operands} {flags}: {layer}");
    }
}
