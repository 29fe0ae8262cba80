//! Passes within one step: where they run, and how the report shows them.

use crate::support::{Sandbox, assert_contains};
use std::path::PathBuf;

#[test]
#[ignore = "needs the shared corpus"]
fn one_step_passes_are_reported_and_run_only_on_onnx_without_exact() {
    let sandbox = Sandbox::new();
    let shared = PathBuf::from(std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the corpus"));
    sandbox.copy_folder(&shared.join("corpus/models/lenet5_int8_qdq_default"), "lenet");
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
