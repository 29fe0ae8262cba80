//! The first wrong layer, `--layer`, `--labels` and the table of layers.

use crate::support::*;
use serde_json::{Value, json};

/// The position and the report of LeNet's second convolution.
fn middle_layer(sandbox: &Sandbox) -> (usize, Value) {
    let report = sandbox.merlin(&lenet("--json")).exits(0).json();
    let layers = report["layers"].as_array().unwrap().iter().cloned().enumerate();
    layers.filter(|(_, layer)| layer["op"] == "conv").nth(1).unwrap()
}

#[test]
fn a_mismatch_names_the_first_wrong_layer() {
    let mut sandbox = Sandbox::new();
    let (position, layer) = middle_layer(&sandbox);
    let name = layer["name"].as_str().unwrap();
    sandbox.corrupt_kernels(&format!("/void layer{position}_/,/^}}/s/gemmini_compute_\\w+\\(.*\\);//"));

    let report = sandbox.merlin(&lenet("--json")).exits(1).json();
    let wrong = &report["first_wrong_layer"];
    assert_eq!((&wrong["name"], &wrong["op"], &wrong["sample"]), (&json!(name), &json!("conv"), &json!(0)));
    assert!(wrong["index"].is_array() && wrong["expected"] != wrong["actual"], "{wrong}");
    let error = sandbox.merlin(&lenet("")).exits(1).stderr();
    assert_contains(&error, &[&format!("the first layer that goes wrong is {name} (conv)"), "--layer"]);
}

#[test]
fn the_search_runs_the_sample_that_failed() {
    let mut sandbox = Sandbox::new();
    sandbox.corrupt_kernels("s/0x7b, 3, [45],/0x7b, 3, 7,/");
    // Zeros are right even when nothing is multiplied.
    sandbox.write_npy("a.npy", &[2, 2, 3], &[0i8, 0, 0, 0, 0, 0, 1, 2, 3, -60, -57, -128]);
    let report = sandbox.merlin("run matmul.mlir --target gemmini --input w.npy --input a.npy --json").exits(1).json();
    let wrong = &report["first_wrong_layer"];
    assert_eq!((&wrong["sample"], &wrong["expected"]), (&json!(1), &json!("-4")));
}

#[test]
fn a_fault_that_goes_away_blames_no_layer() {
    let mut sandbox = Sandbox::new();
    // Only a second call goes wrong.
    sandbox.begin_layers_with("static int calls = 1; if (calls++ > 1) return;");
    sandbox.write_npy("a.npy", &[2, 2, 3], &[1i8; 12]);
    let report = sandbox.merlin("run matmul.mlir --target gemmini --input w.npy --input a.npy --json").exits(1).json();
    assert_eq!((&report["status"], report.get("first_wrong_layer")), (&json!("mismatch"), None));
    assert_contains(report["why_no_wrong_layer"].as_str().unwrap(), &["earlier sample"]);
}

#[test]
fn a_layer_alone_gets_its_real_inputs_and_only_its_own_constants() {
    let sandbox = Sandbox::new();
    let whole = sandbox.merlin(&lenet("--json")).exits(0).json();
    let last = whole["layers"].as_array().unwrap().last().unwrap()["name"].as_str().unwrap();
    assert_eq!(sandbox.merlin(&lenet(&format!("--json --layer {last}"))).exits(0).json()["outputs"], whole["outputs"]);

    let (_, layer) = middle_layer(&sandbox);
    let name = layer["name"].as_str().unwrap();
    let alone = sandbox.merlin(&lenet(&format!("--json --layer {name}"))).exits(0).json();
    assert_eq!((&alone["status"], &alone["metrics"]["macs"]), (&json!("verified"), &layer["macs"]));
    assert_eq!(alone["layers"][0]["dram_bytes"], layer["dram_bytes"]);

    let size = |flags: &str| {
        sandbox.merlin(&format!("compile {LENET} --target gemmini -o x.elf {flags}")).exits(0);
        sandbox.read("x.elf").len()
    };
    assert!(2 * size(&format!("--layer {name}")) < size(""));
    sandbox.check_error(&lenet(&format!("--layer {name}x")), 2, &["there is no layer", &format!("are:\n  {name}\n")]);
}

#[test]
fn labels_give_the_top_1_accuracy() {
    let sandbox = Sandbox::new();
    // The rows of scores are [1, 2], [-1, 0], [-4, 8] and [125, -376].
    sandbox.write_npy("a.npy", &[2, 2, 3], &[1i8, 0, 0, 0, 1, 0, 1, 2, 3, -60, -57, -128]);
    let command = "run matmul.mlir --target gemmini --input w.npy --input a.npy --labels labels.npy";
    sandbox.write_npy("labels.npy", &[2, 2], &[1i64, 0, 1, 0]);
    assert_contains(&sandbox.merlin(command).exits(0).stdout(), &["top-1 accuracy: 3 of 4 (75.0%)"]);
    let report = sandbox.merlin(&format!("{command} --json")).exits(0).json();
    assert_eq!(report["accuracy"], json!({"correct": 3, "total": 4, "top1": 0.75}));

    sandbox.check_error(&command.replace("run", "compile"), 2, &["--labels needs results"]);
    sandbox.check_error(&command.replace("run", "gate"), 2, &["--labels"]);
    sandbox.write_npy("labels.npy", &[3], &[1u8, 0, 1]);
    sandbox.check_error(command, 1, &["labels.npy holds 3 labels", "need 4"]);
    sandbox.write_npy("labels.npy", &[4], &[1i32, 0, 2, 0]);
    sandbox.check_error(command, 1, &["label 2 is 2", "0 to 1"]);
    sandbox.write_npy("labels.npy", &[4], &[1f32; 4]);
    sandbox.check_error(command, 1, &["class numbers", "astype"]);
}

#[test]
fn the_table_gives_each_reason_once() {
    let text = Sandbox::new().merlin(&lenet("")).exits(0).stdout();
    assert!(text.matches("CPU [1]").count() > 1, "{text}");
    assert_eq!(text.matches("no instruction for this arithmetic").count(), 1, "{text}");
}
