//! `merlin compile`, and running what it writes.

use crate::support::*;
use std::os::unix::fs::symlink;

const MATMUL: &str = "compile matmul.mlir --target gemmini";

#[test]
fn the_elf_holds_its_inputs_and_runs_by_itself() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.merlin(&format!("{MATMUL} --input w.npy --input a.npy --json")).exits(0).json()["status"],
        "compiled"
    );
    sandbox.write("no-extension", sandbox.read("matmul.elf"));
    for file in ["matmul.elf", "no-extension"] {
        let console = sandbox.merlin(&format!("run {file} --target gemmini")).exits(0).stdout();
        assert!(console.starts_with("OUT Y 2 2 -4 8 125 -376\nMETRIC ") && console.ends_with("\nDONE\n"), "{console}");
    }
    sandbox.check_error("run matmul.elf --target gemmini --input a.npy", 2, &["matmul.elf is already compiled"]);
}

#[test]
fn the_exit_status_of_an_elf_is_ours() {
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with("void merlin_exit(int); merlin_exit(7);");
    sandbox.merlin(MATMUL).exits(0);
    sandbox.merlin("run matmul.elf --target gemmini").exits(7);
    sandbox.check_error("run matmul.mlir --target gemmini", 1, &["exited with status 7"]);
}

#[test]
fn each_kind_goes_to_a_file_or_to_standard_output() {
    let sandbox = Sandbox::new();
    for (kind, file, mark) in [
        ("buffer", "matmul.buffer.json", "RES_PACK"),
        ("c", "matmul.c", ".insn"),
        ("asm", "matmul.s", ".insn"),
        ("mlir", "matmul.kernel.mlir", "gemmini.mvin"),
        ("llvm", "matmul.llvm.mlir", ".insn"),
    ] {
        sandbox.merlin(&format!("{MATMUL} --emit {kind}")).exits(0);
        let text = sandbox.merlin(&format!("{MATMUL} --emit {kind} -o -")).exits(0).stdout();
        assert_contains(&text, &[mark]);
        assert_eq!(text.as_bytes(), sandbox.read(file));
    }
}

#[test]
fn compile_goes_on_to_run() {
    let sandbox = Sandbox::new();
    let command = format!("{MATMUL} --input w.npy --input a.npy --emit c --run builtin --save out --json");
    assert_eq!(sandbox.merlin(&command).exits(0).json()["status"], "verified");
    assert!(sandbox.path("matmul.c").exists());
    assert_eq!(sandbox.read_npy::<i32>("out/output_0.npy").1, PRODUCT);
}

#[test]
fn the_buffer_after_each_pass_is_a_program_with_the_same_results() {
    let sandbox = Sandbox::new();
    sandbox.merlin(&format!("compile {LENET} --target gemmini --emit c --dump-dir dumps")).exits(0);
    let dumps = sandbox.list("dumps");
    assert!(dumps.len() > 2 && dumps.contains("00-import.json"), "{dumps:?}");
    let run =
        |file: &str| sandbox.merlin(&format!("run {file} --target gemmini --input {DIGIT} --json")).exits(0).json();
    assert_eq!(run(&format!("dumps/{}", dumps.last().unwrap()))["outputs"], run(LENET)["outputs"]);
}

#[test]
fn writing_follows_a_link_and_never_destroys_the_program() {
    let sandbox = Sandbox::new();
    sandbox.write("real.c", "old");
    symlink("real.c", sandbox.path("link.c")).unwrap();
    sandbox.merlin(&format!("{MATMUL} --emit c -o link.c")).exits(0);
    assert!(sandbox.path("link.c").is_symlink() && sandbox.read("real.c") != b"old");
    sandbox.check_error(&format!("{MATMUL} -o ./matmul.mlir"), 2, &["would destroy an input"]);
    sandbox.check_error(&format!("{MATMUL} -o nowhere/x.elf"), 1, &["cannot write nowhere/x.elf"]);
}

#[test]
fn dim_fixes_a_size_that_the_model_leaves_open() {
    let sandbox = Sandbox::new();
    let mut model = sandbox.read(LENET);
    // The input's first three sizes. The batch gets an empty name in place of its value.
    let at = model.windows(11).position(|window| window == b"\n\x02\x08\x01\n\x02\x08\x01\n\x02\x08").unwrap();
    model[at + 2..at + 4].copy_from_slice(b"\x12\x00");
    sandbox.write("open.onnx", model);
    let compile = |words: &str| format!("compile {words} --target gemmini --emit buffer -o -");
    sandbox.check_error(&compile("open.onnx"), 1, &["is not fixed", "--dim input:0=N"]);
    let [fixed, original] = ["open.onnx --dim input:0=1", LENET].map(|words| sandbox.merlin(&compile(words)));
    assert!(fixed.exits(0).stdout() == original.exits(0).stdout());
}
