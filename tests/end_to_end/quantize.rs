//! `merlin quantize`, and what the report says of programs in floats.

use crate::support::*;
use serde_json::{Value, json};

/// A sandbox in which `case` is a folder of the corpus.
fn with_case(folder: &str) -> Sandbox {
    Sandbox::with_corpus("case", folder)
}

fn script(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.write("quantize.py", include_str!("../programs/quantize.py"));
    sandbox.run("python3", &format!("quantize.py {words}"))
}

/// Quantises to `int8.onnx`, which must run fully offloaded, and stay within `error` of the float model on
/// onnxruntime. Returns the summary, and what the script found.
#[track_caller]
fn check(sandbox: &Sandbox, model: &str, flags: &str, samples: &str, error: f64) -> (Value, Value) {
    let summary = sandbox.merlin(&format!("quantize {model} {flags} -o int8.onnx --json")).exits(0).json();
    let facts = script(sandbox, &format!("compare {model} int8.onnx {samples}")).exits(0).json();
    assert!(facts["error"].as_f64().unwrap() < error, "{facts}");
    let run = format!("run int8.onnx --target gemmini --input {samples} --require-offload --save out");
    assert!(!sandbox.merlin(&run).exits(0).stdout().contains("merlin quantize"));
    (summary, facts)
}

#[test]
#[ignore = "needs the corpus"]
fn lenet_keeps_its_digits() {
    let sandbox = with_case("models/lenet5_fp32");
    let (summary, _) =
        check(&sandbox, "case/model.onnx", "--calibrate case/calibration_0.npy", "case/set_input_0.npy", 0.03);
    assert_eq!((&summary["products"], &summary["outputs"][0]["top1"]["rows"]), (&json!(5), &json!(100)));
    let (_, labels) = sandbox.read_npy::<i64>("case/set_labels.npy");
    for file in ["out/output_0.npy", "onnxruntime.npy"] {
        let (_, scores) = sandbox.read_npy::<f32>(file);
        let best = |row: &[f32]| (0..10).fold(0, |best, digit| if row[digit] > row[best] { digit } else { best });
        let right = scores.chunks(10).zip(&labels).filter(|&(row, &label)| best(row) as i64 == label).count();
        assert!(right >= 197, "{file} has {right} of 200 right");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn mobilenet_and_a_transformer_quantise() {
    for case in ["mobilenet_small_fp32", "transformer_block_fp32"] {
        let sandbox = with_case(&format!("models/{case}"));
        check(&sandbox, "case/model.onnx", "--calibrate case/set_input_0.npy", "case/set_input_0.npy", 0.08);
    }
}

/// Without equalisation, one scale would round most of this model's channels to zero.
#[test]
#[ignore = "needs onnxruntime"]
fn unequal_channels_survive_and_the_rest_of_the_model_is_kept() {
    let sandbox = Sandbox::new();
    script(&sandbox, "make").exits(0);
    let (_, facts) = check(&sandbox, "model.onnx", "--calibrate samples.npy", "others.npy", 0.04);
    let operators = ["Add", "Conv", "DequantizeLinear", "Flatten", "Gemm", "Mul", "QuantizeLinear", "Relu"];
    assert_eq!((&facts["operators"], &facts["longest_float"]), (&json!(operators), &json!(1)));
    let (_, facts) = check(&sandbox, "model.onnx", "--calibrate x=samples.npy --per-channel", "others.npy", 0.04);
    assert_eq!(facts["longest_float"], 10);
    sandbox.check_error("quantize model.onnx --calibrate nan.npy -o bad.onnx", 1, &["'x' is infinite or NaN"]);
    sandbox.check_error("quantize filled.onnx --calibrate samples.npy -o bad.onnx", 1, &["'fill'", "as one file"]);
}

#[test]
fn mistakes_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.check_error(&format!("quantize {LENET} --calibrate {DIGIT} -o out.onnx"), 1, &["quantised already"]);
    sandbox.check_error(
        &format!("quantize {LENET} --calibrate a.npy -o out.onnx"),
        1,
        &["a.npy", "give an array of that shape"],
    );
    sandbox.check_error("quantize w.npy --calibrate a.npy -o out.onnx", 1, &["w.npy", "not an ONNX model"]);
    sandbox.check_error("quantize w.npy --calibrate a.npy -o ./w.npy", 2, &["this command reads it"]);
}

#[test]
#[ignore = "needs the corpus"]
fn a_float_model_is_told_the_command_that_offloads_it() {
    let outcome = with_case("models/lenet5_fp32").merlin("compile case/model.onnx --target gemmini -o out.elf");
    let command = "merlin quantize case/model.onnx --calibrate samples.npy -o int8.onnx";
    assert_contains(&outcome.exits(0).stdout(), &["Nothing was offloaded to gemmini", command]);
}

#[test]
#[ignore = "needs the corpus"]
fn float_capsules_run_in_every_width() {
    let sandbox = with_case("upstream/capsules");
    let edit = |copy, dtype| sandbox.edit("case/RF1_rope_qkv_bf16/capsule.interface.mlir", copy, "bf16", dtype);
    edit("f16.mlir", "f16");
    edit("f8.mlir", "f8E4M3FN");
    edit("f4.mlir", "f4E2M1FN");
    for program in [
        "case/R4_rmsnorm_fp32",
        "case/RF1_rope_qkv_bf16",
        "f16.mlir",
        "f8.mlir",
        "f4.mlir",
        "case/SY_attention_mxfp4_aligned",
    ] {
        assert_contains(&sandbox.merlin(&format!("run {program} --target gemmini")).exits(0).stdout(), &["verified"]);
    }
}
