//! Passes within one step: where they run, and how the report shows them.

use crate::support::{Sandbox, assert_contains};

#[test]
#[ignore = "needs the corpus"]
fn one_step_passes_are_reported_and_run_only_on_onnx_without_exact() {
    let sandbox = Sandbox::with_corpus("lenet", "models/lenet5_int8_qdq_default");
    let folded = |words: &str| {
        let report = sandbox.merlin(&format!("run {words} --target gemmini --json")).exits(0).json();
        assert_eq!(report["status"], "verified");
        report["layers"].as_array().unwrap().iter().filter(|layer| layer["inexact"] == "fold-offsets").count()
    };
    assert_eq!(folded("lenet/model.onnx --dump-dir dumps"), 5);
    assert_eq!(folded("lenet/model.onnx --exact"), 0);
    assert_eq!(folded("dumps/00-import.json"), 0);
    let text = sandbox.merlin("compile lenet/model.onnx --target gemmini --emit c").exits(0).stdout();
    assert_contains(&text, &["inexact", "fold-offsets", "--exact"]);
}
