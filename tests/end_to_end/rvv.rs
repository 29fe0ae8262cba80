//! The RVV target: its options, its reports, and the homes that borrow its plugin.

use crate::corpus::with_upstream;
use crate::support::*;
use serde_json::Value;

fn verified_lenet(sandbox: &Sandbox, flags: &str) -> Value {
    let report = sandbox.merlin(&format!("run {LENET} --input {DIGIT} --json {flags}")).exits(0).json();
    assert_eq!(report["status"], "verified");
    report
}

fn cycles(report: &Value) -> u64 {
    report["metrics"]["cycles"].as_u64().unwrap()
}

/// The VLEN that a firmware header asks for.
fn tuned_vlen(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.merlin(&format!("compile matmul.mlir --emit c --prefix m -o sources/ {flags}")).exits(0);
    let header = sandbox.text("sources/m.h");
    header.split("#define M_MIN_VLEN ").nth(1).unwrap().split_whitespace().next().unwrap().into()
}

/// A sandbox with a home `board` that lays this over the bundled one.
fn with_overlay(overlay: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let provider =
        "{schema: merlin.provider.v2, id: board-support, target: board, role: support, extends: {target: rvv}}";
    sandbox.write("board/provider.yaml", provider);
    sandbox.write("board/contracts/overlay.yaml", overlay);
    sandbox.merlin("contract compose board --write").exits(0);
    sandbox.set("MERLIN_TARGET_PATH", "board");
    sandbox
}

#[test]
fn lenet_runs_on_the_vector_unit_and_is_reported() {
    let sandbox = Sandbox::new();
    let report = verified_lenet(&sandbox, "-t rvv --require-offload --csv l.csv --report l.html --trace l.json");
    for layer in report["layers"].as_array().unwrap() {
        assert!(layer["placement"] == "accelerator" && layer["vector_instructions"].as_u64() > Some(0), "{layer}");
        assert!(layer["macs"] == 0 || (0.0..1.0).contains(&layer["utilisation"].as_f64().unwrap()), "{layer}");
    }
    assert_contains(&sandbox.text("l.html"), &["main memory", "node_conv2d_1"]);
    assert_contains(&sandbox.text("l.json"), &["node_conv2d_1"]);

    let plain = verified_lenet(&sandbox, "-t rvv --set kernels=plain");
    assert_eq!(plain["outputs"], report["outputs"]);
    assert!(plain["metrics"]["vector_instructions"].as_u64() > Some(0), "clang vectorised nothing: {plain}");
    assert!(cycles(&plain) > 2 * cycles(&report), "{plain} {report}");
    assert!(cycles(&verified_lenet(&sandbox, "-t rvv --set dlen=64")) > cycles(&report));
}

#[test]
fn the_other_printer_and_the_longest_registers_agree() {
    let sandbox = Sandbox::new();
    let [c, mlir] = ["vlen=1024", "codegen=mlir"]
        .map(|set| verified_lenet(&sandbox, &format!("-t rvv --set {set} --set timing=off")));
    assert_eq!(c["outputs"], mlir["outputs"]);
    assert!(c["metrics"]["cycles"].is_null() && c["metrics"]["instructions"].is_u64(), "{c}");
}

#[test]
fn each_kind_of_source_has_vector_instructions() {
    let sandbox = Sandbox::new();
    for (kind, part) in [("c", "__riscv_vle"), ("asm", "vsetivli"), ("mlir", "llvm.riscv.v"), ("llvm", "llvm.riscv.v")]
    {
        let outcome = sandbox.merlin(&format!("compile matmul.mlir -t rvv --emit {kind} -o -"));
        assert_contains(&outcome.exits(0).stdout(), &[part]);
    }
}

#[test]
fn settings_that_make_no_core_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.check_error("run matmul.mlir -t rvv --set vlen=64", 2, &["128, 256, 512, 1024"]);
    sandbox.check_error("run matmul.mlir -t rvv --set dlen=512", 1, &["dlen=512", "at most 256"]);
    sandbox.check_error("run matmul.mlir -t rvv --set kernels=plain --require-offload", 1, &["kernels=plain"]);
    let parts = ["board/contracts/target_contract.yaml", "vlen_default is 96", "--set vlen"];
    let outcome = with_overlay("vector: {vlen_default: 96}").merlin("run matmul.mlir -t board");
    assert_contains(&outcome.exits(1).stderr(), &parts);
}

#[test]
fn a_home_that_extends_rvv_borrows_its_plugin_and_chooses_the_vlen() {
    let sandbox = with_overlay("vector: {vlen_default: 512}");
    let outcome = sandbox.merlin("run matmul.mlir -t board --require-offload");
    assert_contains(&outcome.exits(0).stderr(), &["using the bundled rvv backend"]);
    let vlens = ["-t rvv", "-t board", "-t board --set vlen=128"].map(|flags| tuned_vlen(&sandbox, flags));
    assert_eq!(vlens, ["256", "512", "128"]);
}

#[test]
fn a_product_that_only_another_unit_claims_stays_scalar() {
    let units = "[{name: v, kind: vector, dtypes: [fp32], ops: [matmul]}, \
                  {name: m, kind: spatial, dtypes: [int8], ops: [matmul]}]";
    let sandbox = with_overlay(&format!("replace: [compute_units]\ncompute_units: {units}"));
    let report = sandbox.merlin("run matmul.mlir -t board --json").exits(0).json();
    assert_eq!(report["layers"][0]["reason"], "the contract claims no i8 contraction");
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_all_that_the_contract_claims() {
    Sandbox::new().merlin("target test rvv").exits(0);
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_rvv_and_iris_work_through_this_plugin() {
    let mut sandbox = with_upstream();
    for name in ["rvv", "iris"] {
        let contract = sandbox.read(&format!("upstream/contracts/{name}/target_contract.yaml"));
        sandbox.write(&format!("homes/{name}/contracts/target_contract.yaml"), contract);
    }
    sandbox.write("homes/iris/provider.yaml", sandbox.read("upstream/contracts/iris/provider.yaml"));
    sandbox.set("MERLIN_TARGET_PATH", "homes");
    for name in ["rvv", "iris"] {
        let report = verified_lenet(&sandbox, &format!("-t {name} --require-offload"));
        assert_eq!(report["target"], name);
        assert!(report["layers"].as_array().unwrap().iter().all(|layer| layer["reason"].is_null()), "{report}");
    }
}
