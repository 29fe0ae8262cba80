//! Options and headers move the compiler and the simulator to another Gemmini together.

use crate::support::*;
use serde_json::Value;

const HEADER: &str = include_str!("../programs/scratchpad_32k.h");
const MATMUL: &str = "run matmul.mlir --target gemmini";

/// A sandbox with `params.h`, in which one piece of the header's text is replaced.
fn with_header(from: &str, to: &str) -> Sandbox {
    assert!(HEADER.contains(from));
    let sandbox = Sandbox::new();
    sandbox.write("params.h", HEADER.replace(from, to));
    sandbox
}

#[track_caller]
fn verified(sandbox: &Sandbox, words: &str) -> Value {
    let report = sandbox.merlin(&format!("{words} --json")).exits(0).json();
    assert_eq!(report["status"], "verified");
    report
}

#[test]
fn a_model_runs_on_each_size() {
    let sandbox = with_header("", "");
    for setting in ["dim=4", "dim=8", "dim=32", "params=params.h", "isa=0.7", "dataflow=ws"] {
        verified(&sandbox, &lenet(&format!("--require-offload --set {setting}")));
    }
}

#[test]
fn sums_of_the_least_byte_do_not_wrap_in_the_largest_array() {
    let sandbox = Sandbox::new();
    for (from, to) in [("3x2x", "64x32x"), ("2x3x", "32x64x"), ("2x2x", "32x32x")] {
        sandbox.edit("matmul.mlir", "matmul.mlir", from, to);
    }
    sandbox.write_npy("w.npy", &[64, 32], &[i8::MIN; 2048]);
    sandbox.write_npy("a.npy", &[32, 64], &[i8::MIN; 2048]);
    verified(&sandbox, &format!("{MATMUL} --set dim=32 --require-offload --input w.npy --input a.npy --save out"));
    assert_eq!(sandbox.read_npy::<i32>("out/output_0.npy").1, [64 * 128 * 128; 1024]);
}

#[test]
fn the_simulator_has_the_headers_memories() {
    let mut sandbox = with_header("", "");
    sandbox.begin_layers_with(r#"__asm__ volatile(".insn r 0x7b, 3, 2, x0, x0, %0" :: "r"(0x1000100000800));"#);
    sandbox.check_error(&format!("{MATMUL} --set params=params.h"), 1, &["there are 2048 rows"]);
}

#[test]
fn an_elf_for_another_gemmini_does_not_start() {
    let sandbox = with_header("", "");
    sandbox.write("whole.mlir", "func.func @main() {\n  gemmini.fence\n  return\n}\n");
    sandbox.write_script("sim", "touch started");
    sandbox.merlin("compile whole.mlir --target gemmini -o whole.elf").exits(0);
    sandbox.merlin("compile matmul.mlir --target gemmini --set isa=current -o model.elf").exits(0);
    for elf in ["model.elf", "whole.elf"] {
        for (setting, compiled_for, found) in [
            ("dim=8", "Gemmini with dim=16", "this run has dim=8"),
            ("params=params.h", "scratchpad_bank_rows=4096", "scratchpad_bank_rows=512"),
            ("isa=0.7", "isa=current", "isa=0.7"),
            ("pooling=off", "pooling=on", "pooling=off"),
        ] {
            let run = format!("run {elf} --target gemmini --set {setting}");
            sandbox.check_error(&run, 1, &[elf, compiled_for, found, "compile it again"]);
            let outcome = sandbox.run_with(MERLIN, run.split(' ').chain(["--sim", "cmd:./sim {elf}"]));
            assert_contains(&outcome.exits(1).stderr(), &[found]);
        }
        assert_eq!(sandbox.merlin(&format!("run {elf} --target gemmini")).exits(0).stderr(), "");
    }
    assert!(!sandbox.path("started").exists());
}

#[test]
fn an_elf_runs_where_the_difference_is_harmless() {
    let sandbox = Sandbox::new();
    sandbox.merlin("compile matmul.mlir --target gemmini -o model.elf").exits(0);
    assert_eq!(sandbox.merlin("run model.elf --target gemmini --set isa=0.7").exits(0).stderr(), "");
    let outcome = sandbox.merlin("run model.elf --target gemmini --set normaliser=on");
    assert_contains(&outcome.exits(0).stderr(), &["normaliser=off, but this run has normaliser=on"]);
}

#[test]
fn a_program_that_outgrows_chipyards_memory_says_so() {
    let mut sandbox = Sandbox::new();
    let compile = "compile matmul.mlir --target gemmini -o model.elf";
    let run = ["run", "model.elf", "--target", "gemmini", "--sim", "cmd:true {elf}"];
    for (megabytes, warns) in [(255, false), (256, true)] {
        sandbox.begin_layers_with(&format!("static volatile char room[{megabytes} << 20]; room[1] = 1;"));
        for outcome in [sandbox.merlin(compile), sandbox.run_with(MERLIN, run)] {
            let said = outcome.exits(0).stderr();
            assert_eq!(said.contains("needs 257 MiB of memory, more than Chipyard's default 256 MB"), warns, "{said}");
        }
    }
    sandbox.edit("matmul.mlir", "tall.mlir", "2x3x", "30000000x3x");
    sandbox.edit("tall.mlir", "tall.mlir", "2x2x", "30000000x2x");
    let library = sandbox.merlin("compile tall.mlir --target gemmini --emit c --set loops=cisc");
    assert_contains(&library.exits(0).stderr(), &["needs 315 MiB"]);
}

#[test]
fn a_header_may_have_a_mark_and_carriage_returns() {
    let sandbox = Sandbox::new();
    sandbox.write("paramètres.h", format!("\u{feff}{}", HEADER.replace('\n', "\r\n")));
    verified(&sandbox, &format!("{MATMUL} --set params=paramètres.h --set dim=16"));
}

#[test]
fn a_layer_that_needs_a_missing_feature_says_so() {
    let report = verified(&with_header("#define ACC_READ_FULL_WIDTH", ""), &format!("{MATMUL} --set params=params.h"));
    assert_eq!(report["layers"][0]["placement"], "host");
    assert_contains(&report["layers"][0]["reason"].to_string(), &["ACC_READ_FULL_WIDTH"]);
}

#[test]
fn headers_that_we_cannot_honour_are_refused_by_name() {
    for (from, to, cause) in [
        ("int8_t elem_t", "float elem_t", "f32 (elem_t)"),
        ("int8_t elem_t", "int16_t elem_t", "i16 (elem_t)"),
        ("int32_t acc_t", "int16_t acc_t", "i16 (acc_t)"),
        ("float acc_scale_t", "int32_t acc_scale_t", "i32 (acc_scale_t)"),
        ("typedef float acc_scale_t;", "", "no acc_scale_t"),
        ("float scale_t", "int32_t scale_t", "i32 (scale_t)"),
        ("HAS_MVIN_SCALE", "HAS_MVIN_ACC_SCALE", "HAS_MVIN_ACC_SCALE"),
        ("ACC_READ_", "NO_", "without ACC_READ_SMALL_WIDTH or ACC_READ_FULL_WIDTH"),
        ("DIM 16", "DIM 12", "12 by 12 (DIM)"),
        ("#define DIM 16", "", "does not define DIM"),
        ("XCUSTOM_ACC 3", "XCUSTOM_ACC 2", "0x5b (XCUSTOM_ACC)"),
        ("ADDR_LEN 32", "ADDR_LEN 16", "ADDR_LEN is 16"),
        ("MAX_BYTES 64", "MAX_BYTES 8", "8 bytes (MAX_BYTES)"),
        ("BANK_ROWS 512", "BANK_ROWS 8", "BANK_ROWS"),
        ("ACC_ROWS 256", "ACC_ROWS 8", "ACC_ROWS"),
    ] {
        with_header(from, to).check_error(&format!("{MATMUL} --set params=params.h"), 1, &["params.h", cause]);
    }
}

#[test]
fn settings_that_we_cannot_honour_are_refused() {
    let sandbox = with_header("", "");
    for (settings, cause) in [
        ("params=absent.h", "absent.h: No such file"),
        ("params=params.h --set dim=8", "DIM is 16, but --set dim says 8"),
        ("dataflow=os", "weight-stationary"),
    ] {
        sandbox.check_error(&format!("{MATMUL} --set {settings}"), 1, &[cause]);
    }
}
