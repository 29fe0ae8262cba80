//! One RVV program on cores of several widths, on our simulator and on others.

use crate::support::*;
use serde_json::{Value, json};

const SIMULATORS: [&str; 2] = ["builtin", "qemu"];
const TOO_NARROW: &str = "ERROR this program needs a vector unit with VLEN 256 or more, and this core has VLEN 128\n";

fn compile_lenet(sandbox: &Sandbox, flags: &str) {
    sandbox.merlin(&format!("compile {LENET} --target rvv {flags}")).exits(0);
}

fn run_elf(sandbox: &Sandbox, vlen: usize, simulator: &str) -> Outcome {
    sandbox.merlin(&format!("run model.elf --target rvv --set vlen={vlen} --sim {simulator}"))
}

/// A simulator that runs the ELF in `$1` on a QEMU that counts no instructions.
fn plain_qemu(cpu: &str) -> String {
    format!(r#"exec qemu-system-riscv64 -machine spike -cpu {cpu} -nographic -bios none -kernel "$1""#)
}

#[test]
fn wider_cores_give_the_same_bits() {
    let sandbox = Sandbox::new();
    let flags = format!("--set vlen=128 --input {DIGIT}");
    sandbox.merlin(&format!("run {LENET} --target rvv {flags} --save gated")).exits(0);
    let scores = sandbox.read_npy::<f32>("gated/output_0.npy").1;
    let printed: String = scores.iter().map(|score| format!(" {}", score.to_bits())).collect();
    compile_lenet(&sandbox, &format!("{flags} -o model.elf"));
    for simulator in SIMULATORS {
        for vlen in [128, 256, 1024] {
            let console = run_elf(&sandbox, vlen, simulator).exits(0).stdout();
            assert_contains(&console, &[&format!(" 1 10{printed}\n"), "\nDONE\n"]);
        }
    }
}

#[test]
fn a_narrower_core_stops_with_a_message() {
    let sandbox = Sandbox::new();
    for codegen in ["c", "mlir"] {
        compile_lenet(&sandbox, &format!("--set vlen=256 --set codegen={codegen} -o model.elf"));
        for simulator in SIMULATORS {
            let run = format!("run model.elf --target rvv --set vlen=128 --sim {simulator}");
            sandbox.check_error(&run, 1, &["model.elf", "compiled for RVV with vlen=256, but this run has vlen=128"]);
        }
        // Where Merlin cannot know the core, the program checks it.
        sandbox.write_script("sim", &plain_qemu("rv64,v=true,vlen=128"));
        let outcome = sandbox.run_with(MERLIN, ["run", "model.elf", "--target", "rvv", "--sim", "cmd:./sim {elf}"]);
        assert_eq!(outcome.exits(98).stdout(), TOO_NARROW);
    }
    sandbox.check_error("run model.elf --target gemmini", 1, &["compiled for RVV, not for Gemmini", "--target"]);
}

#[test]
fn a_library_stops_on_a_narrower_core() {
    let sandbox = Sandbox::new();
    sandbox.write("firmware.c", include_str!("../programs/vector_firmware.c"));
    sandbox.write("link.ld", include_str!("../../core/codegen/runtime/link.ld"));
    let flags = "--target=riscv64-unknown-elf -fuse-ld=lld -march=rv64gcv -mcmodel=medany -O2 -ffreestanding -nostdlib \
                 -T link.ld -o model.elf firmware.c";
    for (emit, files) in [
        ("lib -o matmul.a", "matmul.a"),
        ("lib --set codegen=mlir -o matmul.a", "matmul.a"),
        ("c -o matmul.c", "matmul.c matmul_constants.c"),
    ] {
        sandbox.merlin(&format!("compile matmul.mlir --target rvv --set vlen=512 --emit {emit}")).exits(0);
        sandbox.run(llvm("clang").to_str().unwrap(), &format!("{flags} {files}")).exits(0);
        run_elf(&sandbox, 512, "builtin").exits(0);
        run_elf(&sandbox, 1024, "qemu").exits(0);
        assert_contains(&run_elf(&sandbox, 256, "builtin").exits(1).stderr(), &["(needs_vlen_512+", "ebreak"]);
    }
}

#[test]
fn qemu_counts_the_instructions_that_we_count_and_no_cycles() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| sandbox.merlin(&format!("run {LENET} --target rvv --input {DIGIT} --json {flags}"));
    let report = run("--sim qemu").exits(0).json();
    assert_eq!(report["status"], "verified");
    assert_eq!(report["oracle"], json!({"kind": "qemu", "derived_from_rtl": false}));
    assert_eq!(report["metrics"]["cycles"], Value::Null);
    compile_lenet(&sandbox, &format!("--input {DIGIT} -o model.elf"));
    let count = format!("METRIC instructions {}\n", report["metrics"]["instructions"]);
    assert_contains(&run_elf(&sandbox, 256, "builtin").exits(0).stdout(), &[&count]);
}

#[test]
fn a_command_reports_no_false_count_and_passes_on_a_complaint() {
    let sandbox = Sandbox::new();
    let run = |cpu: &str| {
        sandbox.write_script("sim", &plain_qemu(cpu));
        sandbox.run_with(MERLIN, ["run", "matmul.mlir", "--target", "rvv", "--json", "--sim", "cmd:./sim {elf}"])
    };
    let report = run("rv64,v=true,vlen=512").exits(0).json();
    assert_eq!((&report["status"], &report["metrics"]["instructions"]), (&json!("verified"), &Value::Null));
    assert_contains(&run("rv64,v=true,vlen=128").exits(1).stderr(), &[TOO_NARROW.trim()]);
    assert_contains(&run("rv64,v=false").exits(1).stderr(), &["this core has none"]);
}

#[test]
fn spike_is_told_the_vlen_and_a_missing_simulator_says_what_to_install() {
    let mut sandbox = Sandbox::new();
    let run = "run matmul.mlir --target rvv --set vlen=512 --sim";
    let checks = r#"test "$1" = --isa=rv64gcv_zicntr_zvfh_zvl512b; shift"#;
    sandbox.write_script("spike", &format!("{checks}\n{}", plain_qemu("rv64,v=true,vlen=512")));
    sandbox.set("MERLIN_RVV_SPIKE", "./spike");
    assert_eq!(sandbox.merlin(&format!("{run} spike --json")).exits(0).json()["oracle"]["kind"], "spike");
    sandbox.set("MERLIN_RVV_QEMU", "./absent");
    sandbox.check_error(&format!("{run} qemu"), 1, &["cannot start ./absent", "apt-get install qemu-system-misc"]);
}

#[test]
fn the_time_limit_ends_qemu() {
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with(r#"for (;;) __asm__ volatile("nop");"#);
    sandbox.check_error("run matmul.mlir --target rvv --sim qemu --timeout 3", 1, &["--timeout"]);
}
