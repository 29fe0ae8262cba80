//! The MLIR printer against the C printer: one schedule must give the same bits in about the same time.

use crate::support::*;
use serde_json::Value;

/// The capsules that Merlin refuses before it prints anything.
const REFUSED: [&str; 2] = ["AT4_bf16_scale", "SY_attention_mxfp4_aligned"];

/// A model of the corpus with its inputs, as arguments.
fn model(sandbox: &Sandbox, name: &str) -> String {
    let folder = format!("corpus/models/{name}");
    let word = |file: String| match file.split(['.', '_']).next() {
        Some("model") => format!(" {folder}/{file}"),
        Some("input") => format!(" --input {folder}/{file}"),
        _ => String::new(),
    };
    sandbox.list(&folder).into_iter().map(word).collect()
}

/// Runs a program through both printers, has stock LLVM read both forms of MLIR, and returns the two reports.
fn compare(sandbox: &Sandbox, target: &str, arguments: &str) -> [Value; 2] {
    let [c, mlir] = [("c", "mlir"), ("mlir", "llvm")].map(|(codegen, kind)| {
        let flags = format!("--set codegen={codegen} --emit {kind} -o {kind}.mlir --run builtin --json");
        sandbox.merlin(&format!("compile {arguments} --target {target} {flags}")).exits(0).json()
    });
    assert!(c["outputs"][0]["digest"].is_string() && c["outputs"] == mlir["outputs"], "{arguments}: {c} {mlir}");
    let [expected, cycles] = [&c, &mlir].map(|report| report["metrics"]["cycles"].as_u64().unwrap());
    assert!(cycles.abs_diff(expected) * 20 <= expected, "{arguments}: {cycles} cycles against {expected} through C");
    let dialect = (target == "gemmini").then(|| {
        let plugin = merlin_gemmini_dialect::DIALECT.plugin(&merlin_llvm::Llvm::from_environment()).unwrap();
        format!("--load-dialect-plugin={}", plugin.display())
    });
    let reading = dialect.as_deref().into_iter().chain(["--emit-bytecode", "mlir.mlir"]).collect();
    for (tool, words) in [("mlir-opt", reading), ("mlir-translate", vec!["--mlir-to-llvmir", "llvm.mlir"])] {
        let mut command = sandbox.command(llvm(tool).to_str().unwrap());
        Outcome(command.args(words).args(["-o", "/dev/null"]).output().unwrap()).exits(0);
    }
    [c, mlir]
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_gives_the_same_bits_within_a_twentieth_of_the_cycles() {
    compare_the_corpus("gemmini");
}

#[test]
#[ignore = "needs the corpus"]
fn sweep_of_the_corpus_on_rvv() {
    compare_the_corpus("rvv");
}

fn compare_the_corpus(target: &str) {
    let sandbox = Sandbox::with_corpus("corpus", ".");
    let cases = |folder: &'static str| sandbox.list(folder).into_iter().filter(|name| !name.contains('.'));
    let capsules = cases("corpus/upstream/capsules").filter(|name| !REFUSED.contains(&name.as_str()));
    let capsules = capsules.map(|name| format!("corpus/upstream/capsules/{name}"));
    let programs: Vec<_> = capsules.chain(cases("corpus/models").map(|name| model(&sandbox, &name))).collect();
    assert!(programs.len() > 40, "{programs:?}");
    for program in programs {
        // The C route meets the reference elsewhere.
        compare(&sandbox, target, &format!("{program} --no-verify"));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn lenet_from_linalg_runs_with_and_without_the_hardwares_loops() {
    let sandbox = Sandbox::with_corpus("corpus", ".");
    let lenet = model(&sandbox, "lenet5_linalg_int8");
    let expected = sandbox.read_npy::<f32>("corpus/models/lenet5_linalg_int8/expected_0.npy");
    for (loops, uses_loops) in [("risc", false), ("cisc", true)] {
        for report in compare(&sandbox, "gemmini", &format!("{lenet} --set loops={loops} --require-offload --save out"))
        {
            assert_eq!(report["status"], "verified");
            for layer in report["layers"].as_array().unwrap().iter().filter(|layer| layer["macs"] != 0) {
                assert_eq!(layer["hardware_loops"].is_u64(), uses_loops, "{layer} with loops={loops}");
            }
            assert_eq!(report["metrics"]["hardware_loops"].is_u64(), uses_loops);
        }
        assert_eq!(sandbox.read_npy::<f32>("out/output_0.npy"), expected);
    }
}

#[test]
fn only_the_mlir_route_needs_mlirs_tools() {
    let mut sandbox = Sandbox::new();
    sandbox.corrupt_kernels("");
    sandbox.merlin("run matmul.mlir --target gemmini --set codegen=c").exits(0);
    for flags in ["--set codegen=mlir", "--set codegen=mlir --emit lib", "--set codegen=mlir --emit asm", "--emit llvm"]
    {
        let command = format!("compile matmul.mlir --target gemmini {flags}");
        sandbox.check_error(&command, 1, &["mlir-opt was not found", "mlir-22-tools"]);
    }
}
