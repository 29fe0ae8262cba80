//! No integer moves unless the user asks, and then the report says how far the results moved.

use crate::support::{Sandbox, assert_contains};
use serde_json::{Value, json};

/// Two layers. The first has a zero point, which is no whole number of its sums' units.
fn sandbox() -> Sandbox {
    let matrix = |role| json!({"shape": [16, 16], "dtype": "i8", "role": role});
    let mut weights = matrix("constant");
    weights["data"] = (0..256).map(|index| index * 7 % 11 - 5).collect();
    let layer = |lhs, dst, epilogue| json!({"opcode": "CONTRACT", "operands": {"lhs": lhs, "rhs": "w", "dst": dst}, "attributes": {"epilogue": epilogue}});
    let program = json!({
        "abi_version": "0.2", "target": "gemmini", "params": {"stimulus_range": [-9, 9]},
        "tensors": {"x": matrix("input"), "w": weights, "h": matrix("intermediate"), "y": matrix("output")},
        "commands": [layer("x", "h", json!([{"scale": [0.41]}, {"offset": 1}])), layer("h", "y", json!([{"scale": [0.125]}]))],
    });
    let sandbox = Sandbox::new();
    sandbox.write("p.json", program.to_string());
    sandbox
}

fn run(sandbox: &Sandbox, flags: &str) -> (Value, Vec<i8>) {
    let report = sandbox.merlin(&format!("run p.json --target gemmini --json --save out {flags}")).exits(0).json();
    (report, sandbox.read_npy("out/output_0.npy").1)
}

#[test]
fn by_default_no_layer_is_inexact() {
    let sandbox = sandbox();
    let (report, values) = run(&sandbox, "");
    assert_eq!((&report["status"], &report["approximation"]), (&json!("verified"), &Value::Null));
    assert!(report["layers"].as_array().unwrap().iter().all(|layer| layer["inexact"].is_null()));
    assert_eq!(values, run(&sandbox, "--exact").1);
}

#[test]
fn an_approximation_is_measured_from_end_to_end_and_is_not_called_verified() {
    let sandbox = sandbox();
    for layer in ["", "--layer h"] {
        let ((_, exact), (report, moved)) = (run(&sandbox, layer), run(&sandbox, &format!("--approximate {layer}")));
        let distances = || exact.iter().zip(&moved).map(|(exact, moved)| exact.abs_diff(*moved));
        let top1 = |row: &[i8]| row.iter().position(|score| Some(score) == row.iter().max());
        let expected = json!([{
            "name": report["outputs"][0]["name"], "values": 256, "changed": distances().filter(|&it| it > 0).count(),
            "largest_difference": f64::from(distances().max().unwrap()), "rows": 16,
            "top1_changed": exact.chunks(16).zip(moved.chunks(16)).filter(|(a, b)| top1(a) != top1(b)).count(),
        }]);
        assert_eq!((&report["status"], &report["approximation"]), (&json!("approximate"), &expected));
        assert_eq!(report["layers"][0]["inexact"], "fold-offsets");
    }
    let text = sandbox.merlin("run p.json --target gemmini --approximate").exits(0).stdout();
    assert_contains(&text, &["fold-offsets", "approximate: the results on gemmini", "of 256 values, by up to"]);
    assert!(!text.contains("verified"), "{text}");
}

#[test]
fn an_approximation_that_changes_nothing_is_verified() {
    let report = sandbox().merlin("run matmul.mlir --target gemmini --approximate --json").exits(0).json();
    assert_eq!((&report["status"], &report["approximation"][0]["changed"]), (&json!("verified"), &json!(0)));
}

#[test]
#[ignore = "needs the corpus"]
fn gemminis_default_is_exact_on_every_model_of_the_corpus() {
    let sandbox = Sandbox::with_corpus("corpus", "");
    let cases = ["models", "zoo"]
        .map(|set| sandbox.list(&format!("corpus/{set}")).into_iter().map(move |it| format!("{set}/{it}")));
    let mut compared = 0;
    for case in cases.into_iter().flatten().filter(|case| !case.contains("fp32")) {
        if sandbox.path(&format!("corpus/{case}/model.onnx")).exists() {
            let inputs = (0..).map(|index| format!("corpus/{case}/input_{index}.npy"));
            let inputs: String =
                inputs.take_while(|it| sandbox.path(it).exists()).map(|it| format!(" --input {it}")).collect();
            let words = format!("compile corpus/{case}/model.onnx --target gemmini --emit c -o - {inputs}");
            let [default, exact] =
                ["", "--exact"].map(|flag| sandbox.merlin(&format!("{words} {flag}")).exits(0).stdout());
            assert!(default == exact, "{case}");
            compared += 1;
        }
    }
    assert!(compared >= 14, "only {compared} models");
}
