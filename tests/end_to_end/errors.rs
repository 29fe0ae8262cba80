//! Each mistake gets one error that names the place and the next step, and leaves no file.

use crate::support::*;

#[track_caller]
fn check_compile(sandbox: &Sandbox, words: &str, parts: &[&str]) {
    sandbox.check_error(&format!("compile --target gemmini -o out.elf {words}"), 1, parts);
}

#[test]
fn truncated_model() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.onnx", &sandbox.read(LENET)[..40_000]);
    check_compile(&sandbox, "cut.onnx", &["cut.onnx: ", "truncated", "export or download it again"]);
}

#[test]
fn unknown_op() {
    let sandbox = Sandbox::new();
    let mut model = sandbox.read(LENET);
    // The tag and length of a node's `op_type` field.
    let at = model.windows(9).position(|window| window == b"\x22\x07MaxPool").unwrap();
    model[at + 2..at + 9].copy_from_slice(b"Mystery");
    sandbox.write("odd.onnx", model);
    check_compile(&sandbox, "odd.onnx", &["odd.onnx: ", "unsupported", "Mystery (at '"]);
}

#[test]
fn wrong_input_shape() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("flat.npy", &[784], &[0f32; 784]);
    check_compile(
        &sandbox,
        &format!("{LENET} --input flat.npy"),
        &["flat.npy: ", "f32[1, 1, 28, 28]", "f32[784]; reshape"],
    );
}

#[test]
fn wrong_input_type() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("short.npy", &[1, 1, 28, 28], &[0i16; 784]);
    check_compile(&sandbox, &format!("{LENET} --input short.npy"), &["short.npy: ", "i16[1, 1, 28, 28]; convert"]);
}

#[test]
fn inputs_that_do_not_bind() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("two.npy", &[2, 3, 2], &[0i8; 12]);
    sandbox.write_npy("one.npy", &[1, 2, 3], &[0i8; 6]);
    for (inputs, message) in [
        ("--input B=a.npy", r#"a.npy: the program has no input named "B"; its inputs are ["W", "A"]"#),
        ("--input A=a.npy --input A=a.npy", r#"the input "A" is given twice"#),
        ("--input w.npy --input a.npy --input a.npy", "a.npy: there are more files than inputs"),
        ("--input two.npy --input one.npy", "one.npy has 1 samples but two.npy has 2"),
        ("--input matmul.mlir", "matmul.mlir: not a .npy file"),
        ("--input absent.npy", "absent.npy: No such file"),
    ] {
        check_compile(&sandbox, &format!("matmul.mlir {inputs}"), &[message]);
    }
}

#[test]
fn malformed_capsule() {
    let sandbox = Sandbox::new();
    sandbox.edit("matmul.mlir", "capsule/capsule.interface.mlir", "matmul %rows", "matmul %ghost");
    check_compile(&sandbox, "capsule", &["capsule.interface.mlir", "line 5", "%ghost"]);
}

#[test]
fn damaged_elf() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.elf", b"\x7fELF\x02\x01");
    sandbox.check_error("run cut.elf --target gemmini", 1, &["cut.elf: ", "ELF"]);
}

#[test]
fn unknown_target() {
    let parts =
        [r#"no target named "gemini""#, "the targets are: aie, atlas, gemmini, radiance, rvv", "MERLIN_TARGET_PATH"];
    Sandbox::new().check_error("compile matmul.mlir --target gemini -o out.elf", 1, &parts);
}

#[test]
fn missing_llvm() {
    let mut sandbox = Sandbox::new();
    sandbox.set("MERLIN_LLVM_BIN", "examples");
    check_compile(&sandbox, "matmul.mlir", &["clang was not found in ", "apt-get install clang-22 lld-22"]);
    sandbox.merlin("compile matmul.mlir --target gemmini --emit c").exits(0);
}

#[test]
fn bad_usage_lists_the_choices() {
    let sandbox = Sandbox::new();
    for (flags, message) in [
        ("--set size=8", "gemmini has no option \"size\"; its options are:\n  dim: "),
        ("--set dim=5", r#"gemmini has no dim "5"; choose from: 4, 8, 16"#),
        ("--emit exe", r#"no kind of output "exe"; choose from: elf, buffer, c, lib, asm"#),
        ("--run abacus", r#"no simulator "abacus"; choose from: builtin"#),
        ("--save out", "add --run builtin"),
        ("--json -o -", "name a file"),
    ] {
        sandbox.check_error(&format!("compile matmul.mlir --target gemmini {flags}"), 2, &[message]);
    }
}
