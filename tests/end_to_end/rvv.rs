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
fn each_core_and_matrix_unit_gives_the_same_scores() {
    let sandbox = Sandbox::new();
    let settings =
        ["core=x60", "core=saturn", "matrix=ime", "matrix=opu", "matrix=opu --set vlen=128 --set codegen=mlir"];
    let reports = settings.map(|setting| verified_lenet(&sandbox, &format!("-t rvv --set {setting}")));
    assert!(reports.iter().all(|report| report["outputs"] == reports[0]["outputs"]));
    assert_eq!(
        reports.each_ref().map(|it| it["peaks"]["macs_per_cycle"].as_f64().unwrap()),
        [8.0, 4.0, 128.0, 256.0, 64.0]
    );
    let [x60, saturn, ime, opu, _] = reports.each_ref().map(cycles);
    assert!(ime < x60 && x60 < saturn && opu < saturn, "{x60} {saturn} {ime} {opu}");
}

#[test]
fn code_for_a_matrix_unit_runs_only_where_it_is_right() {
    let sandbox = Sandbox::new();
    sandbox.check_error(
        "run matmul.mlir -t rvv --set matrix=ime --set vlen=512",
        1,
        &["VLEN of 256", "--set vlen=256"],
    );
    sandbox.check_error("run matmul.mlir -t rvv --set matrix=ime --sim qemu", 1, &["qemu has no matrix unit"]);
    sandbox.merlin(&format!("compile {LENET} -t rvv --set matrix=opu --set vlen=128 -o opu.elf")).exits(0);
    for (flags, difference) in
        [("", "matrix=opu"), ("--set matrix=ime", "matrix=opu"), ("--set matrix=opu", "matrix_vlen=128")]
    {
        sandbox.check_error(&format!("run opu.elf -t rvv {flags}"), 1, &[difference]);
    }
    sandbox.merlin("run opu.elf -t rvv --set matrix=opu --set vlen=128").exits(0);
    sandbox.merlin("compile matmul.mlir -t rvv -o plain.elf").exits(0);
    sandbox.merlin("run plain.elf -t rvv --set matrix=ime").exits(0);
}

#[test]
fn a_contract_declares_its_matrix_unit() {
    let sandbox = with_overlay("vector: {matrix: ime}");
    let peak = |flags| verified_lenet(&sandbox, &format!("-t board {flags}"))["peaks"]["macs_per_cycle"].clone();
    assert_eq!([peak(""), peak("--set matrix=none")], [128.0, 8.0]);
    let outcome = with_overlay("vector: {matrix: amx}").merlin("run matmul.mlir -t board");
    assert_contains(&outcome.exits(1).stderr(), &["target_contract.yaml", "vector.matrix is \"amx\"", "\"ime\""]);
}

#[test]
fn only_a_program_with_f16_needs_zvfh() {
    let sandbox = Sandbox::new();
    sandbox.edit("matmul.mlir", "half.mlir", "i8", "f16");
    sandbox.edit("half.mlir", "half.mlir", "i32", "f16");
    for (model, flags, status) in [("matmul", "", 0), ("half", "", 1), ("half", "--set zvfh=off", 0)] {
        sandbox.merlin(&format!("compile {model}.mlir -t rvv {flags} -o model.elf")).exits(0);
        sandbox.merlin("run model.elf -t rvv --set zvfh=off").exits(status);
    }
    sandbox.merlin("run half.mlir -t rvv --sim qemu").exits(0);
}

#[test]
fn a_float_product_that_stays_a_nest_counts_its_macs() {
    let sandbox = Sandbox::new();
    let [a, b, c] = ["3x5", "5x7", "3x7"].map(|shape| format!("tensor<{shape}xf32>"));
    let body = format!("%r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}\nreturn %r : {c}");
    sandbox.write("onto.mlir", format!("func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{\n{body}\n}}"));
    assert_eq!(sandbox.merlin("run onto.mlir -t rvv --json").exits(0).json()["metrics"]["macs"], 3 * 5 * 7);
}

/// The commands are those of `docs/firmware.md`.
#[test]
fn a_library_links_into_a_linux_program_and_a_shared_library() {
    let sandbox = Sandbox::new();
    let words = |file| sandbox.read_npy::<f32>(file).1.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>();
    sandbox.merlin(&format!("run {LENET} -t rvv --input {DIGIT} --save scores")).exits(0);
    sandbox.write("input.bin", words(DIGIT));
    let page = std::fs::read_to_string(repository().join("docs/firmware.md")).unwrap();
    let commands = page.split_once("## On Linux").unwrap().1.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let outcome = sandbox.run_with("sh", ["-ec", &commands.replace("\nmerlin ", &format!("\n'{MERLIN}' "))]);
    assert_contains(&outcome.exits(0).stderr(), &["ms a call"]);
    assert_eq!(sandbox.read("output.bin"), words("scores/output_0.npy"));
    for (codegen, output) in [("c", "-pie examples/linux/time.c"), ("mlir", "-shared -u model_run")] {
        sandbox.merlin(&format!("compile {LENET} -t rvv --set codegen={codegen} --emit lib -o libmodel.a")).exits(0);
        sandbox.run("riscv64-linux-gnu-gcc", &format!("-Wl,-z,text,--fatal-warnings -I. {output} libmodel.a")).exits(0);
    }
}

#[test]
fn gemmini_vectorises_what_its_array_does_not_take() {
    let sandbox = Sandbox::new();
    let [rocket, x60, saturn] = ["cpu=rocket", "cpu=vector", "cpu=vector --set core=saturn"]
        .map(|setting| verified_lenet(&sandbox, &format!("-t gemmini --set {setting}")));
    for vector in [&x60, &saturn] {
        assert_eq!(vector["outputs"], rocket["outputs"]);
        assert!(
            vector["layers"][0]["instructions"].as_u64()
                < rocket["layers"][0]["instructions"].as_u64().map(|it| it / 4)
        );
    }
    assert_ne!(cycles(&x60), cycles(&saturn));
    sandbox.check_error("run matmul.mlir -t gemmini --set core=saturn", 1, &["--set cpu=vector"]);
    sandbox.merlin("compile matmul.mlir -t gemmini --set cpu=vector -o vector.elf").exits(0);
    sandbox.check_error("run vector.elf -t gemmini", 1, &["cpu=vector", "cpu=rocket"]);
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
