//! No slip in a case, and no tier left out, turns a gate green.

use crate::c_plugin::on_path;
use crate::support::*;
use serde_json::{Value, json};

/// The matmul as a model, with its inputs and the right output.
fn stored_case(sandbox: &Sandbox) {
    for (file, copy) in [("matmul.mlir", "model.mlir"), ("w.npy", "input_0.npy"), ("a.npy", "input_1.npy")] {
        sandbox.write(&format!("case/{copy}"), sandbox.read(file));
    }
    sandbox.write_npy("case/expected_0.npy", &[2, 2], &PRODUCT);
}

fn capsule(sandbox: &Sandbox, file: &str, manifest: &str) {
    sandbox.write("case/capsule.interface.mlir", sandbox.read("matmul.mlir"));
    sandbox.write(&format!("case/{file}"), manifest);
}

/// The one case of a gate, which must have this status and a first problem that holds `problem`, or none.
#[track_caller]
fn check(sandbox: &Sandbox, words: &str, status: &str, problem: &str) -> Value {
    let record = sandbox.merlin(&format!("gate {words} --json")).exits((!problem.is_empty()).into()).json();
    let case = &record["cases"][0];
    assert_eq!(record["status"], status, "{case}");
    assert_contains(case["problems"][0].as_str().unwrap_or_default(), &[problem]);
    case.clone()
}

#[test]
fn a_case_whose_kernel_did_not_run_is_incomplete_and_skipped_in_junit() {
    let sandbox = Sandbox::new();
    let summary = sandbox.merlin("gate matmul.mlir -t gemmini --tiers L0 --junit gate.xml").exits(0).stdout();
    assert_contains(&summary, &["1 incomplete; no kernel ran"]);
    let skipped = r#"<skipped message="incomplete: L1 did not run"/>"#;
    assert_contains(&sandbox.text("gate.xml"), &[r#"tests="1" failures="0" errors="0" skipped="1""#, skipped]);
}

#[test]
fn a_buffer_with_a_mistyped_key_is_no_note() {
    let sandbox = Sandbox::new();
    sandbox.merlin("compile matmul.mlir -t gemmini --emit buffer -o buffer.json").exits(0);
    sandbox.write("case/note.json", r#"{"command": "make", "comments": [], "target": "gemmini"}"#);
    sandbox.check_error("gate case -t gemmini", 1, &["there is no case here"]);
    for key in ["comands", "Commands", "command", "ops"] {
        sandbox.edit("buffer.json", "case/buffer.json", "\"commands\"", &format!("{key:?}"));
        check(&sandbox, "case -t gemmini", "failed", "buffer.json");
    }
    sandbox.write("case/buffer.json", r#"{"abi_version": "0.1", "target": "gemmini", "tensors": {}, "commands": []}"#);
    check(&sandbox, "case -t gemmini", "failed", "buffer.json");
}

#[test]
fn a_capsules_demands_are_never_dropped() {
    for (file, manifest, status, problem) in [
        ("capsule.yaml", "", "failed", "capsule.yaml: it is empty"),
        ("capsule.yaml", "required_oracle_tier: [L3]", "failed", "did you mean `required_oracle_tiers`?"),
        ("capsule.yml", "required_oracle_tiers: [L3]", "failed", "name it capsule.yaml"),
        ("capsule.yaml", "<<: {required_oracle_tiers: [L3]}", "incomplete", ""),
        ("capsule.yaml", "verilator: required", "incomplete", ""),
        ("capsule.yaml", "verilator: requried", "failed", "verilator: unknown variant"),
        ("capsule.yaml", "expected: {forbidden_classes: [mvout]}", "failed", "forbids mvout"),
    ] {
        let sandbox = Sandbox::new();
        capsule(&sandbox, file, manifest);
        check(&sandbox, "case -t gemmini", status, problem);
    }
}

#[test]
fn instruction_classes_that_nothing_counted_leave_a_case_incomplete() {
    let sandbox = on_path(&[]);
    let contract = "home/contracts/target_contract.yaml";
    sandbox.edit(contract, contract, "\nruntime:", "\nrunner: {tier_sim: {L2: builtin}}\nruntime:");
    capsule(&sandbox, "capsule.yaml", "expected: {instruction_classes: [MVIN]}");
    assert_eq!(check(&sandbox, "case -t plainc --tiers L2", "incomplete", "")["missing_tiers"], json!(["L1"]));
}

#[test]
fn stored_outputs_are_compared_within_the_cases_tolerance() {
    let (sandbox, gate) = (Sandbox::new(), "case -t gemmini");
    stored_case(&sandbox);
    check(&sandbox, gate, "passed", "");
    sandbox.write_npy("case/expected_0.npy", &[2, 2], &[-4i64, 8, 127, -376]);
    let wrong = "L0: sample 0 differs from expected_0.npy: Y[1, 0]: expected 127, actual 125";
    check(&sandbox, gate, "failed", wrong);
    check(&sandbox, "case/model.mlir -t gemmini", "failed", wrong);
    check(&sandbox, &format!("{gate} --input w.npy"), "passed", "");
    for (description, status, problem) in [
        (r#"{"tolerance": {"abs": 2, "steps": 2}}"#, "passed", ""),
        (r#"{"tolerance": {"abs": 1.9}}"#, "failed", wrong),
        (r#"{"tolerance": {"rel": 0.006}}"#, "passed", ""),
        (r#"{"tolerance": {"rel": 0.005}}"#, "failed", "of its length; 0.005 is allowed"),
        (r#"{"tolerance": {"abs": 2, "rle": 0}}"#, "failed", "case.json: tolerance: unknown field `rle`"),
    ] {
        sandbox.write("case/case.json", description);
        check(&sandbox, gate, status, problem);
    }
}

#[test]
fn a_stored_set_is_run_and_compared() {
    let (sandbox, gate) = (Sandbox::new(), "case -t gemmini --samples 1");
    stored_case(&sandbox);
    sandbox.write("case/set_input_0.npy", sandbox.read("w.npy"));
    sandbox.write_npy("case/set_input_1.npy", &[2, 2, 3], &[1i8, 2, 3, -60, -57, -128, 0, 0, 0, 0, 0, 0]);
    sandbox.write_npy("case/set_expected_0.npy", &[2, 2, 2], &[PRODUCT, [0; 4]].concat());
    assert_eq!(check(&sandbox, gate, "passed", "")["samples"], 4);
    sandbox.write_npy("case/set_expected_0.npy", &[2, 2, 2], &[PRODUCT, [0, 0, 0, 1]].concat());
    check(&sandbox, gate, "failed", "sample 2 differs from set_expected_0.npy: Y[1, 1]");
}

#[test]
fn a_stored_file_that_would_go_unread_fails_its_case() {
    for (from, to, problem) in [
        ("expected_0.npy", "expected_1.npy", "expected_1.npy: it is not read"),
        ("expected_0.npy", "expected.npy", "name such files expected_0.npy"),
        ("input_0.npy", "input_2.npy", "input_1.npy: it is not read"),
        ("model.mlir", "modle.mlir", "it has expected outputs, but no model"),
        ("expected_0.npy", "set_expected_0.npy", "add set_input_0.npy"),
    ] {
        let sandbox = Sandbox::new();
        stored_case(&sandbox);
        std::fs::rename(sandbox.path(&format!("case/{from}")), sandbox.path(&format!("case/{to}"))).unwrap();
        check(&sandbox, "case -t gemmini", "failed", problem);
    }
}

#[test]
fn verilator_is_elaborated_rtl() {
    let sandbox =
        on_path(&[(r#"[\"builtin\"]"#, r#"[\"builtin\", \"verilator\"]"#), (r#"rtl\": false"#, r#"rtl\": true"#)]);
    let (contract, tiers) = ("home/contracts/target_contract.yaml", "{L2: spike, L3: elaborated_rtl, L4: firesim}");
    sandbox.edit(contract, contract, "\nruntime:", &format!("\nrunner: {{tier_sim: {tiers}}}\nruntime:"));
    capsule(&sandbox, "capsule.yaml", "{required_oracle_tiers: [L0, L1, L3], verilator: required}");
    check(&sandbox, "case -t plainc", "incomplete", "");
    for flags in ["--sim verilator", "--tiers L1,L3"] {
        assert_eq!(check(&sandbox, &format!("case -t plainc {flags}"), "certified", "")["tiers"][2]["tier"], "L3");
    }
}

#[test]
fn an_approximate_gate_says_how_far_its_results_moved() {
    let sandbox = Sandbox::new();
    // The offset is no whole number of the sums' units.
    let epilogue = json!([{"scale": [0.003]}, {"offset": 1}]);
    let square = |role| json!({"dtype": "i8", "shape": [32, 32], "role": role});
    let product = json!({"opcode": "CONTRACT", "operands": {"lhs": "a", "rhs": "b", "dst": "c"}, "attributes": {"epilogue": epilogue}});
    let tensors = json!({"a": square("input"), "b": square("weight"), "c": square("output")});
    sandbox.write(
        "p.json",
        json!({"abi_version": "0.2", "target": "gemmini", "tensors": tensors, "commands": [product]}).to_string(),
    );
    let gate = "gate p.json -t gemmini --samples 9 --record record.json";
    for (flag, is_approximate) in [("", false), ("--approximate", true)] {
        let summary = sandbox.merlin(&format!("{gate} {flag}")).exits(0).stdout();
        let record: Value = serde_json::from_str(&sandbox.text("record.json")).unwrap();
        let has_moved = record["cases"][0]["approximation"][0]["changed"].as_u64() > Some(0);
        let said = [
            record["approximate"] == true,
            has_moved,
            summary.contains("(--approximate)"),
            summary.contains("by up to"),
        ];
        assert_eq!(said, [is_approximate; 4], "{summary}");
    }
}

#[test]
fn a_lit_line_that_nothing_reads_fails_its_test() {
    let sandbox = Sandbox::new();
    let checked = "// RUN: echo a | FileCheck %s\n// CHECK: a\n";
    sandbox.write("test.mlir", format!("{checked}// CHECK-NOT: b\n// Check that it runs: it does.\n"));
    sandbox.merlin("lit test.mlir").exits(0);
    for (text, label) in [
        (format!("{checked}// CHECK-NXT: b"), "CHECK-NXT on line 3"),
        (format!("{checked}// CHEKC: b"), "CHEKC on line 3"),
        (format!("{checked}// CHECK b"), "CHECK on line 3"),
        (format!("{checked}// RUN : false"), "RUN on line 3"),
        ("// RUN: echo a\n// CHECK: b".into(), "CHECK on line 2"),
        ("// RUN: echo a | FileCheck %s --check-prefix=ONE\n// ONE: a\n// CHECK: b".into(), "CHECK on line 3"),
    ] {
        sandbox.write("test.mlir", text);
        assert_contains(&sandbox.merlin("lit test.mlir").exits(1).stdout(), &[&format!("nothing reads the {label}")]);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_capsules_all_read() {
    for folder in ["upstream", "atlas", "radiance"] {
        let sandbox = Sandbox::with_corpus("cases", folder);
        let record = sandbox.merlin("gate cases -t rvv --tiers L0 --samples 0 --json").json();
        let cases = record["cases"].as_array().unwrap();
        assert!(cases.iter().any(|case| case["missing_tiers"] != json!([])), "{folder}");
        assert!(cases.iter().all(|case| !case["problems"].to_string().contains("capsule.yaml")), "{record}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_models_give_their_stored_outputs() {
    let sandbox = Sandbox::with_corpus("cases", "models");
    let record = sandbox.merlin("gate cases -t rvv --set timing=off --samples 0 --json").exits(0).json();
    assert_eq!(record["status"], "passed");
}
