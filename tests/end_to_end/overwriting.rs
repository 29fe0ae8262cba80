//! No command replaces a file that it reads, a program with a report, or a file of the user's that they did not name.

use crate::support::{GEMMINI_OPT, LENET, Sandbox, assert_contains};
use std::fs;
use std::os::unix::fs::symlink;

const READ: &str = "this command reads it";
const FOREIGN: &str = "Merlin did not write this file";
const PROGRAM: &str = "which a report never replaces";

/// The command fails for this cause, and leaves `file` and the rest of the folder as they were.
#[track_caller]
fn check(sandbox: &Sandbox, words: &str, file: &str, cause: &str) {
    let before = sandbox.read(file);
    sandbox.check_error(words, 2, &[cause]);
    assert!(sandbox.read(file) == before, "{words} changed {file}");
}

/// As NumPy saves three bytes.
fn numpy_file() -> Vec<u8> {
    let header = format!("{:117}\n", "{'descr': '|i1', 'fortran_order': False, 'shape': (3,), }");
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[1, 2, 3]].concat()
}

#[test]
fn nothing_that_a_command_reads_is_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("p.h", sandbox.read("examples/contracts/gemmini_params.h"));
    sandbox.write("capsule/capsule.interface.mlir", sandbox.read("matmul.mlir"));
    sandbox.write("output_0.npy", sandbox.read("w.npy"));
    sandbox.merlin("compile matmul.mlir -t gemmini --emit buffer -o buf.json --dump-dir dumps").exits(0);
    symlink("matmul.mlir", sandbox.path("link.elf")).unwrap();
    for (words, file) in [
        ("gate buf.json -t gemmini --record buf.json", "buf.json"),
        ("compile matmul.mlir -t gemmini --set params=p.h --emit c -o p.c", "p.h"),
        ("compile capsule -t gemmini --emit mlir -o capsule/capsule.interface.mlir", "capsule/capsule.interface.mlir"),
        ("compile matmul.mlir -t gemmini -o link.elf", "matmul.mlir"),
        ("contract facts p.h -o p.h", "p.h"),
        ("run matmul.mlir -t gemmini --input output_0.npy --save .", "output_0.npy"),
        ("run dumps/00-import.json -t gemmini --dump-dir dumps", "dumps/00-import.json"),
    ] {
        check(&sandbox, words, file, READ);
    }
    let before = sandbox.read("matmul.mlir");
    assert_contains(&sandbox.run(GEMMINI_OPT, "matmul.mlir -o matmul.mlir").exits(1).stderr(), &[READ]);
    assert_eq!(sandbox.read("matmul.mlir"), before);
}

#[test]
fn a_models_weight_file_is_among_what_is_read() {
    let field = |tag: u8, contents: &[u8]| [&[tag << 3 | 2, contents.len() as u8], contents].concat();
    let entry = [field(1, b"location"), field(2, b"weights")].concat();
    // One float `w` whose data is external, a node `y = Relu(w)`, and opset 13.
    let tensor = [&[8, 1, 16, 1, 112, 1][..], &field(8, b"w"), &field(13, &entry)].concat();
    let node = [field(1, b"w"), field(2, b"y"), field(4, b"Relu")].concat();
    let graph = [field(1, &node), field(5, &tensor), field(12, &field(1, b"y"))].concat();
    let sandbox = Sandbox::new();
    sandbox.write("m.onnx", [field(7, &graph), field(8, &[16, 13])].concat());
    sandbox.write("weights", 1f32.to_le_bytes());
    check(&sandbox, "compile m.onnx -t gemmini -o weights", "weights", READ);
    check(&sandbox, "run m.onnx -t gemmini --csv weights", "weights", READ);
}

#[test]
fn a_report_never_replaces_a_program() {
    let sandbox = Sandbox::new();
    sandbox.write("a.onnx", sandbox.read(LENET));
    sandbox.merlin("compile matmul.mlir -t gemmini --emit buffer -o buf.json").exits(0);
    sandbox.merlin("compile matmul.mlir -t gemmini -o bare").exits(0);
    for (flag, file) in
        [("gate --junit", "a.onnx"), ("gate --record", "buf.json"), ("run --csv", "bare"), ("run --trace", "w.npy")]
    {
        check(&sandbox, &format!("{flag} {file} matmul.mlir -t gemmini"), file, PROGRAM);
    }
    check(&sandbox, "compile -o a.onnx matmul.mlir -t gemmini", "a.onnx", "a program of another kind");
    sandbox.check_error("gate matmul.mlir -t gemmini --junit r --record r", 2, &["two of this command's outputs"]);
    sandbox.write("old.json", "{\"status\": \"passed\"}");
    sandbox.merlin("gate matmul.mlir -t gemmini --record old.json").exits(0);
    assert_contains(&sandbox.text("old.json"), &["format_version"]);
}

#[test]
fn a_file_that_the_user_did_not_name_is_replaced_only_if_merlin_wrote_it() {
    let sandbox = Sandbox::new();
    for file in ["matmul.c", "main.h", "dumps/00-import.json", "tree/README.md"] {
        sandbox.write(file, "/* My own, which calls merlin_run. */");
    }
    sandbox.write("out/output_0.npy", numpy_file());
    for (words, file) in [
        ("compile matmul.mlir -t gemmini --emit c", "matmul.c"),
        ("compile matmul.mlir -t gemmini --emit lib -o main.a", "main.h"),
        ("run matmul.mlir -t gemmini --save out", "out/output_0.npy"),
        ("run matmul.mlir -t gemmini --dump-dir dumps", "dumps/00-import.json"),
        ("target evidence gemmini tree -o tree/README.md", "tree/README.md"),
    ] {
        check(&sandbox, words, file, FOREIGN);
        fs::remove_file(sandbox.path(file)).unwrap();
        sandbox.merlin(words).exits(0);
        sandbox.merlin(words).exits(0);
    }
    sandbox.write("named.c", "/* My own. */");
    sandbox.merlin("compile matmul.mlir -t gemmini --emit c -o named.c").exits(0);
}

#[test]
fn merlins_own_files_are_replaced_until_someone_edits_them() {
    let mut sandbox = Sandbox::new();
    let compile = |sandbox: &Sandbox, kind: &str, dim: usize| {
        let words = format!("compile matmul.mlir -t gemmini --emit {kind} --set dim={dim} --run builtin");
        sandbox.merlin(&format!("{words} --input w{dim}.npy --save out --dump-dir dumps")).exits(0);
    };
    for dim in [4, 8, 16] {
        sandbox.write_npy(&format!("w{dim}.npy"), &[3, 2], &[dim as i8; 6]);
    }
    for kind in ["elf", "asm", "lib", "c"] {
        [8, 16].into_iter().for_each(|dim| compile(&sandbox, kind, dim));
    }
    let header = sandbox.text("matmul.h");
    sandbox.write("matmul.h", format!("{header}#define MINE 1\n"));
    check(&sandbox, "compile matmul.mlir -t gemmini --emit c", "matmul.h", "or it has been changed since");

    // Another machine has no record of them.
    sandbox.write("matmul.h", header);
    sandbox.set("XDG_STATE_HOME", sandbox.path("elsewhere"));
    ["elf", "lib", "c"].into_iter().for_each(|kind| compile(&sandbox, kind, 4));
}
