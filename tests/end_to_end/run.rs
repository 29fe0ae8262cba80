//! `merlin run`: results, reports and the gate.

use crate::support::*;
use serde_json::json;

const MATMUL: &str = "run matmul.mlir --target gemmini --input w.npy --input a.npy";

#[test]
fn lenet_reads_its_digit_on_the_accelerator() {
    let sandbox = Sandbox::new();
    let command = format!("run {LENET} --target gemmini --input {DIGIT} --require-offload --save out");
    let text = sandbox.merlin(&command).exits(0).stdout();
    assert_contains(&text, &["runs on", "MACs on gemmini", "(largest at index 8)", "\nverified: "]);

    // onnxruntime's scores, in steps of the output's scale.
    let (shape, scores) = sandbox.read_npy::<f32>("out/output_0.npy");
    assert_eq!(shape, [1, 10]);
    assert_eq!(scores, [-11., -25., -1., 7., -50., 10., -14., -20., 68., -10.].map(|steps| steps * 0.199_264_63));
}

#[test]
fn the_json_report_says_what_ran() {
    let report = Sandbox::new().merlin(&format!("{MATMUL} --json")).exits(0).json();
    assert_eq!(report["status"], "verified");
    assert_eq!(
        report["outputs"],
        json!([{"name": "Y", "shape": [2, 2], "dtype": "i32", "digest": "8d17e11b2d75f77f"}])
    );
    assert_eq!(report["oracle"], json!({"kind": "builtin", "derived_from_rtl": false}));
    let (metrics, layer) = (&report["metrics"], &report["layers"][0]);
    assert_eq!((&metrics["macs"], &metrics["macs_on_accelerator"]), (&json!(12), &json!(12)));
    assert_eq!((&layer["op"], &layer["placement"]), (&json!("matmul"), &json!("accelerator")));
    assert!((1..=metrics["instructions"].as_u64().unwrap()).contains(&layer["instructions"].as_u64().unwrap()));
}

#[test]
fn unnamed_files_take_the_inputs_that_named_ones_leave() {
    let sandbox = Sandbox::new();
    sandbox.write("seed=1/a.npy", sandbox.read("a.npy"));
    sandbox.merlin("run matmul.mlir --target gemmini --input seed=1/a.npy --input W=w.npy --save out").exits(0);
    assert_eq!(sandbox.read_npy::<i32>("out/output_0.npy"), (vec![2, 2], PRODUCT.to_vec()));
}

#[test]
fn a_set_of_samples_stacks_the_outputs_and_shares_other_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("a.npy", &[2, 2, 3], &[1i8, 0, 0, 0, 1, 0, 1, 2, 3, -60, -57, -128]);
    assert_contains(&sandbox.merlin(&format!("{MATMUL} --save out")).exits(0).stdout(), &["sample 1: -4 8 125 -376"]);
    assert_eq!(sandbox.read_npy::<i32>("out/output_0.npy"), (vec![2, 2, 2], [[1, 2, -1, 0], PRODUCT].concat()));
}

#[test]
fn a_long_result_is_gated_by_its_digest_unless_it_is_saved() {
    let sandbox = Sandbox::new();
    let mut buffer = sandbox.merlin("compile matmul.mlir --target gemmini --emit buffer -o -").exits(0).json();
    buffer["params"]["console_value_cap"] = json!(3);
    sandbox.write("capped.json", buffer.to_string());
    let command = MATMUL.replace("matmul.mlir", "capped.json");
    assert_contains(&sandbox.merlin(&command).exits(0).stdout(), &["digest 8d17e11b2d75f77f", "verified"]);
    sandbox.merlin(&format!("{command} --save out")).exits(0);
    assert_eq!(sandbox.read_npy::<i32>("out/output_0.npy").1, PRODUCT);
}

#[test]
fn the_gate_fails_on_corrupted_code() {
    let mut sandbox = Sandbox::new();
    // Turns each compute instruction into a flush.
    sandbox.corrupt_kernels("s/0x7b, 3, [45],/0x7b, 3, 7,/");
    let outcome = sandbox.merlin(MATMUL);
    assert_contains(&outcome.exits(1).stdout(), &["MISMATCH"]);
    assert_contains(&outcome.stderr(), &["Y[0, 0]: expected -4, actual 0 (4 values differ)"]);

    let report = sandbox.merlin(&format!("{MATMUL} --json")).exits(1).json();
    assert_eq!((&report["status"], &report["mismatches"][0]["index"]), (&json!("mismatch"), &json!([0, 0])));
    // With no reference nothing is a mismatch, but storing sums that were never computed is still a hazard.
    assert_eq!(sandbox.merlin(&format!("{MATMUL} --json --no-verify")).exits(1).json()["status"], "hazard");
    assert_eq!(Sandbox::new().merlin(&format!("{MATMUL} --json --no-verify")).exits(0).json()["status"], "ran");
}

#[test]
fn a_kernel_that_never_returns_meets_the_time_limit() {
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with("for (volatile int i = 0;; i++);");
    sandbox.check_error(&format!("{MATMUL} --timeout 0.2"), 1, &["matmul.mlir", "200ms", "--timeout"]);
}

#[test]
fn a_kernel_that_faults_is_stopped_with_its_symbol() {
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with(r#"__asm__ volatile("unimp");"#);
    sandbox.check_error(MATMUL, 1, &["matmul.mlir", "illegal instruction", "(layer0_matmul+"]);
}

#[test]
fn a_float_matmul_runs_on_the_cpu_unless_offload_is_required() {
    let sandbox = Sandbox::new();
    sandbox.edit("matmul.mlir", "float.mlir", "i8", "f32");
    sandbox.edit("float.mlir", "float.mlir", "i32", "f32");
    let report = sandbox.merlin("run float.mlir --target gemmini --json").exits(0).json();
    assert_eq!((&report["status"], &report["layers"][0]["placement"]), (&json!("verified"), &json!("host")));
    assert_eq!(
        (&report["metrics"]["macs_on_accelerator"], &report["generated_inputs"]),
        (&json!(0), &json!(["W", "A"]))
    );
    let reason = report["layers"][0]["reason"].as_str().unwrap();
    sandbox.check_error("compile float.mlir --target gemmini --require-offload", 1, &["would run on the CPU", reason]);
}

#[test]
fn an_option_moves_compiler_and_simulator_together() {
    let sandbox = Sandbox::new();
    let emit =
        |flags| sandbox.merlin(&format!("compile {LENET} --target gemmini --emit c -o - {flags}")).exits(0).stdout();
    assert_ne!(emit(""), emit("--set dim=8"));
    sandbox.merlin(&format!("run {LENET} --target gemmini --input {DIGIT} --set dim=8 --require-offload")).exits(0);
}

#[test]
fn logs_of_host_and_plugin_appear_only_when_asked_for() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.merlin(MATMUL).exits(0).stderr(), "");
    assert_contains(&sandbox.merlin(&format!("{MATMUL} -v")).exits(0).stderr(), &["importing matmul.mlir", "clang"]);
}

#[test]
fn a_program_without_products_has_no_count_of_macs() {
    let sandbox = Sandbox::new();
    let tensor = |role| json!({"shape": [2, 2], "dtype": "i8", "role": role});
    let copy = json!({
        "abi_version": "0.1", "target": "", "tensors": {"x": tensor("input"), "y": tensor("output")},
        "commands": [{"opcode": "MOVEMENT", "operands": {"src": "x", "dst": "y"}}],
    });
    sandbox.write("copy.json", copy.to_string());
    for (command, line) in [("run", " estimated cycles, "), ("compile", "runs on")] {
        let text = sandbox.merlin(&format!("{command} copy.json -t gemmini")).exits(0).stdout();
        assert!(text.contains(line) && !text.contains("MACs") && !text.contains("\n.\n"), "{text}");
    }
}
