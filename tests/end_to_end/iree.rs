//! `merlin iree`, with the programs of IREE's wheels. The hook alone has lit tests.

use crate::support::*;
use serde_json::Value;
use std::path::Path;

fn windows() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("windows.mlir", include_str!("../programs/iree_windows.mlir"));
    sandbox
}

#[track_caller]
fn assert_offloaded(report: &Value) {
    let [macs, offloaded] = ["macs", "macs_on_accelerator"].map(|name| report["metrics"][name].as_u64().unwrap());
    assert!(macs > 0 && offloaded * 100 >= macs * 99, "{report}");
}

#[test]
fn a_missing_or_old_iree_and_a_flag_that_skips_the_hook_are_named() {
    let mut sandbox = Sandbox::new();
    let compile = "iree compile matmul.mlir -t gemmini";
    for flag in
        ["--iree-hal-target-backends=vmvx", "-compile-to=flow", "@flags", "--iree-execution-model=inline-static"]
    {
        sandbox.check_error(&format!("{compile} -- {flag}"), 2, &[flag, "would keep dispatches from Merlin"]);
    }
    sandbox.check_error("iree compile matmul.mlir -t aie", 2, &["aie makes no library"]);
    sandbox.set("MERLIN_LLVM_BIN", llvm("clang").parent().unwrap());
    sandbox.set("PATH", sandbox.path("bin"));
    sandbox.check_error(compile, 1, &["iree-compile was not found", "pip install"]);
    sandbox.write_script("bin/iree-compile", "echo '  IREE compiler version 3.9.0rc20251125 @ 0'");
    sandbox.check_error(compile, 1, &["IREE 3.9.0rc20251125 is older than 3.14", "pip install"]);
    assert!(!sandbox.path("matmul.vmfb").exists());
}

#[test]
fn fused_quantisations_give_a_nan_the_limit_that_the_program_says() {
    let sandbox = Sandbox::new();
    let values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.3, -1.0, 1e9, f32::NAN, 2.4];
    sandbox.write_npy("x.npy", &[64], &values.repeat(8));
    for (first, second, of_nan) in [
        ("maxnumf %r, %low", "minnumf %a, %high", -100),
        ("minnumf %r, %high", "maxnumf %a, %low", 90),
        ("maximumf %r, %low", "minnumf %a, %high", 90),
    ] {
        let constant = |name, value| format!("%{name} = arith.constant dense<{value:?}> : !f\n");
        let constants = [constant("step", 0.1), constant("low", -100.0), constant("high", 90.0)].concat();
        sandbox.write(
            "q.mlir",
            format!(
            "!f = tensor<64xf32>\nfunc.func @main(%x: !f) -> tensor<64xi8> {{\n{constants}%d = arith.divf %x, %step : !f
             %r = math.roundeven %d : !f\n%a = arith.{first} : !f\n%b = arith.{second} : !f
             %q = arith.fptosi %b : !f to tensor<64xi8>\nreturn %q : tensor<64xi8>\n}}"
        ),
        );
        for target in ["gemmini", "rvv"] {
            sandbox.merlin(&format!("run q.mlir -t {target} --input x.npy --save out")).exits(0);
            assert_eq!(sandbox.read_npy::<i8>("out/output_0.npy").1[..8], [of_nan, 90, -100, 3, -10, 90, of_nan, 24]);
        }
    }
}

#[test]
#[ignore = "needs IREE"]
fn results_reach_padded_misaligned_and_shared_places() {
    let sandbox = windows();
    for flags in ["-t gemmini", "-t gemmini --keep-dispatches --dump-dir dumps", "-t rvv --keep-dispatches"] {
        let report = sandbox.merlin(&format!("iree run windows.mlir {flags} --json")).exits(0).json();
        assert_eq!((&report["status"], &report["equals"]), (&"verified".into(), &"reference".into()), "{flags}");
        assert_eq!(report["metrics"]["macs_on_accelerator"], 4 * 5 * 33 * 7, "{report}");
    }
    let replacements = sandbox.list("dumps").into_iter().map(|name| format!("dumps/{name}/replacement.mlir"));
    let copies = replacements.filter(|file| sandbox.path(file).exists() && sandbox.text(file).contains("scf.for"));
    assert!(copies.count() >= 2);
}

#[test]
#[ignore = "needs IREE"]
fn a_target_rounds_in_its_own_way_only_if_asked() {
    let sandbox = Sandbox::new();
    let model = "!t = tensor<64x64xf32>\n!h = tensor<64x64xbf16>\nfunc.func @main(%a: !t) -> !t {
        %zeros = arith.constant dense<0.0> : !t\n%x = arith.truncf %a : !t to !h
        %y = linalg.matmul ins(%x, %x : !h, !h) outs(%zeros : !t) -> !t\nreturn %y : !t\n}";
    sandbox.write("float.mlir", model);
    sandbox.write_npy("x.npy", &[64, 64], &Vec::from_iter((0..4096).map(|at| (at % 97) as f32 / 97.0)));
    for (flag, status, macs) in [("", "verified", 0), ("--inexact", "approximate", 64 * 64 * 64)] {
        let report =
            sandbox.merlin(&format!("iree run float.mlir -t atlas --input x.npy --json {flag}")).exits(0).json();
        assert_eq!((&report["status"], &report["metrics"]["macs_on_accelerator"]), (&status.into(), &macs.into()));
    }
}

#[test]
#[ignore = "needs IREE"]
fn a_wrong_kernel_fails_the_run() {
    let mut sandbox = windows();
    let [ar, opt] = ["llvm-ar", "mlir-opt"].map(|tool| (tool, llvm(tool)));
    sandbox.corrupt_kernels("/^ +layer[0-9]+_.*;$/d");
    sandbox.write_script("llvm/clang", &sandbox.text("llvm/clang").replace("sed -i", "test ! -e kernel.c || sed -i"));
    for (tool, path) in [ar, opt] {
        sandbox.write_script(&format!("llvm/{tool}"), &format!("exec '{}' \"$@\"", path.display()));
    }
    let outcome = sandbox.merlin("iree run windows.mlir -t gemmini");
    assert_contains(&(outcome.exits(1).stdout() + &outcome.stderr()), &["MISMATCH", "differ from the reference"]);
}

#[test]
#[ignore = "needs IREE"]
fn modules_are_reproducible_under_any_execution_model_and_what_is_declined_still_runs() {
    let sandbox = windows();
    let module = |file: &str, flags: &str| {
        assert_offloaded(
            &sandbox.merlin(&format!("iree compile {file} -t gemmini -o out.vmfb --json {flags}")).exits(0).json(),
        );
        sandbox.read("out.vmfb")
    };
    sandbox.write("saved.mlir", format!("\u{feff}{}", sandbox.text("windows.mlir").replace('\n', "\r\n")));
    assert!(module("windows.mlir", "") == module("windows.mlir", ""));
    module("saved.mlir", "");
    let inlined = module("windows.mlir", "-- --iree-execution-model=inline-dynamic");
    assert!(inlined.windows(16).any(|bytes| bytes == b".merlin.hardware"));

    sandbox.edit("windows.mlir", "dynamic.mlir", "5x33xi8", "?x33xi8");
    sandbox.write_npy("rows.npy", &[5, 33], &[3i8; 5 * 33]);
    let report = sandbox.merlin("iree run dynamic.mlir -t gemmini --input rows.npy --json").exits(0).json();
    assert_eq!(report["status"], "verified");
}

#[test]
#[ignore = "needs IREE"]
fn iree_calls_the_hook_by_itself_with_the_documented_flags() {
    let mut sandbox = windows();
    sandbox.put_on_path(&[Path::new(MERLIN)]);
    let page = std::fs::read_to_string(repository().join("docs/iree.md")).unwrap();
    let flags = page.split("```text\n").nth(1).and_then(|rest| shlex::split(rest.split("```").next()?)).unwrap();
    sandbox
        .run_with("iree-compile", flags.iter().map(String::as_str).chain(["windows.mlir", "-o", "out.vmfb"]))
        .exits(0);
    assert_contains(&sandbox.text("hook.log"), &[": taken\n", ": declined: "]);
}

#[test]
#[ignore = "needs IREE"]
fn a_dispatch_of_the_elf_that_iree_links_runs_on_the_simulator() {
    let sandbox = Sandbox::new();
    sandbox
        .merlin(&format!("iree compile {LENET} -t gemmini -- --iree-hal-dump-executable-binaries-to=linked"))
        .exits(0);
    sandbox.write("library.bin", sandbox.read(&format!("linked/{}", sandbox.list("linked").pop_first().unwrap())));
    sandbox.merlin(&lenet("--save scores")).exits(0);
    let bytes = |file| Vec::from_iter(sandbox.read_npy::<f32>(file).1.into_iter().flat_map(f32::to_le_bytes));
    sandbox.write("input.bin", bytes(DIGIT));
    sandbox.write("loader.c", include_str!("../programs/iree_dispatch.c"));
    sandbox.write("link.ld", include_str!("../../core/codegen/runtime/link.ld"));
    let symbols = sandbox.run(llvm("llvm-nm").to_str().unwrap(), "--dynamic library.bin").exits(0).stdout();
    let query = symbols.lines().find_map(|line| line.strip_suffix(" T iree_hal_executable_library_query")).unwrap();
    let flags = "--target=riscv64-unknown-elf -march=rv64gc -mcmodel=medany -ffreestanding -nostdlib -fuse-ld=lld -O1";
    for (expected, status) in [(bytes("scores/output_0.npy"), 0), (vec![1; 40], 1)] {
        sandbox.write("expected.bin", expected);
        sandbox
            .run(
                llvm("clang").to_str().unwrap(),
                &format!("{flags} -DQUERY=0x{query} -T link.ld loader.c -o loader.elf"),
            )
            .exits(0);
        assert_eq!(sandbox.merlin("run loader.elf -t gemmini").0.status.code().unwrap().min(1), status);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_compiles_and_runs_with_its_products_on_the_array() {
    // ResNet-18's scores are up to three steps from onnxruntime's.
    for (case, flags, most, most_cycles) in [
        ("linalg_matmul_i8", "", 0.0, 2_500),
        ("lenet5_int8_qdq_symmetric", "", 0.0, 36_000),
        ("lenet5_int8_qdq_symmetric", "--keep-dispatches", 0.0, 200_000),
        ("resnet18_int8_qdq_symmetric", "", 0.5, 11_000_000),
    ] {
        let sandbox = Sandbox::with_corpus("case", &format!("models/{case}"));
        assert_offloaded(&sandbox.merlin(&format!("iree compile case -t gemmini --json {flags}")).exits(0).json());
        let report = sandbox.merlin(&format!("iree run case -t gemmini --save out --json {flags}")).exits(0).json();
        assert_offloaded(&report);
        assert_eq!((&report["status"], &report["equals"]), (&"verified".into(), &"reference".into()), "{case}");
        assert!(report["metrics"]["cycles"].as_u64().unwrap() <= most_cycles, "{case}: {}", report["metrics"]);
        if case.contains("qdq") {
            let [ours, theirs] =
                ["out/output_0.npy", "case/expected_0.npy"].map(|file| sandbox.read_npy::<f32>(file).1);
            assert!(
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= most),
                "{case}"
            );
        }
    }
}
