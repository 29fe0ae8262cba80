//! Input past a limit of `docs/limits.md` is refused, with little memory.

use crate::support::*;
use serde_json::json;
use std::fs::File;
use std::os::unix::fs::symlink;

/// Runs a program in 2 GB of address space, with an endless standard input.
#[track_caller]
fn check(sandbox: &Sandbox, program: &str, words: &str, parts: &[&str]) {
    let mut command = sandbox.command("sh");
    command.args(["-c", r#"ulimit -v 2000000 && exec "$@" </dev/zero"#, "sh", program]).args(words.split(' '));
    let outcome = Outcome(command.output().unwrap());
    assert_contains(&(outcome.exits(1).stderr() + &outcome.stdout()), parts);
}

/// Each kind of file, a command that reads it, and its limit in MiB.
const READERS: [(&str, &str, &str, u64); 11] = [
    ("x.onnx", MERLIN, "compile x.onnx -t rvv", 2048),
    ("x.onnx", MERLIN, "quantize x.onnx --calibrate a.npy -o q.onnx", 2048),
    ("x.npy", MERLIN, "run matmul.mlir -t rvv --input x.npy", 2048),
    ("x.elf", MERLIN, "run x.elf -t rvv", 2048),
    ("x.json", MERLIN, "compile x.json -t rvv", 1024),
    ("x.mlir", MERLIN, "compile x.mlir -t rvv", 1024),
    ("x.mlir", GEMMINI_OPT, "x.mlir", 1024),
    ("x.cpp", MERLIN, "compile x.cpp -t aie", 1024),
    ("x.h", MERLIN, "compile matmul.mlir -t gemmini --set params=x.h", 1),
    ("capsule.yaml", MERLIN, "compile matmul.mlir -t rvv", 1),
    ("manifest.yaml", MERLIN, "compile matmul.mlir -t gemmini --backend .", 1),
];

#[test]
fn large_files() {
    for (file, program, words, limit) in READERS {
        let sandbox = Sandbox::new();
        File::create(sandbox.path(file)).unwrap().set_len((limit << 20) + 1).unwrap();
        check(&sandbox, program, words, &[file, &format!("over the limit of {limit} MiB")]);
    }
}

#[test]
fn files_with_no_end() {
    for (file, program, words, _) in READERS {
        let (device, pipe) = (Sandbox::new(), Sandbox::new());
        symlink("/dev/zero", device.path(file)).unwrap();
        pipe.run("mkfifo", file).exits(0);
        check(&device, program, words, &[file, "not a regular file"]);
        if program == GEMMINI_OPT || file == "x.npy" {
            let mut writer = pipe.command("sh").args(["-c", &format!("exec cat /dev/zero >{file}")]).spawn().unwrap();
            check(&pipe, program, words, &[file, "over the limit of 256 MiB"]);
            writer.wait().unwrap();
        } else {
            check(&pipe, program, words, &[file, "not a regular file"]);
        }
    }
    check(&Sandbox::new(), GEMMINI_OPT, "-", &["<stdin>", "over the limit of 256 MiB"]);
}

#[test]
fn an_input_may_come_through_a_pipe() {
    let sandbox = Sandbox::new();
    let script = r#""$0" run "$1/model.onnx" -t rvv --input <(cat "$1/digit.npy")"#;
    let lenet = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/lenet5");
    let outcome = sandbox.run_with("bash", ["-c", script, MERLIN, lenet]);
    assert_contains(&outcome.exits(0).stdout(), &["largest at index 8"]);
}

#[test]
fn nested_mlir() {
    let sandbox = Sandbox::new();
    for opening in ["scf.execute_region {", "%0 = ub.poison : tuple<", "tuple<"] {
        sandbox.write("x.mlir", format!("func.func @f(%a: f32) {{\n{}", opening.repeat(20_000)));
        check(&sandbox, MERLIN, "compile x.mlir -t rvv", &["x.mlir: line 2: brackets nest deeper"]);
        check(&sandbox, GEMMINI_OPT, "x.mlir", &["x.mlir:2:", "brackets nest deeper than the limit of 64"]);
    }
}

#[test]
fn nested_json() {
    let sandbox = Sandbox::new();
    sandbox.write("x.json", format!(r#"{{"tensors": {}"#, "[".repeat(100_000)));
    check(&sandbox, MERLIN, "compile x.json -t rvv", &["x.json: ", "recursion limit"]);
}

#[test]
fn nested_and_expanding_yaml() {
    let level = |n: usize| format!("k{}: &k{} [{}]\n", n + 1, n + 1, format!("*k{n}, ").repeat(10));
    let laughs = format!("k0: &k0 [ha]\n{}", (0..12).map(level).collect::<String>());
    for (text, message) in [(laughs, "with its aliases written out"), ("[".repeat(500_000), "more than 64 deep")] {
        let sandbox = Sandbox::new();
        sandbox.write("case/capsule.interface.mlir", sandbox.read("matmul.mlir"));
        for (file, words) in [
            ("case/capsule.yaml", "compile case -t rvv"),
            ("case/capsule.yaml", "gate case -t rvv"),
            ("home/contracts/target_contract.yaml", "contract validate home"),
        ] {
            sandbox.write(file, &text);
            check(&sandbox, MERLIN, words, &[file, message]);
        }
    }
}

#[test]
fn npy_headers() {
    let sandbox = Sandbox::new();
    let nested = [&b"\x93NUMPY\x01\x00\x00\x20"[..], &[b'['; 0x2000]].concat();
    for (file, message) in [(&b"\x93NUMPY\x02\x00\xff\xff\xff\xff"[..], "limit of 10000 bytes"), (&nested, "nested")] {
        sandbox.write("x.npy", file);
        check(&sandbox, MERLIN, "run matmul.mlir -t rvv --input x.npy", &["x.npy: ", message]);
    }
}

/// Three products of `side` by `side` sums, of which `outputs` are results.
fn squares(side: usize, outputs: &[&str]) -> String {
    let (square, thin) =
        (json!({"shape": [side, side], "dtype": "i32"}), |shape| json!({"shape": shape, "dtype": "i8"}));
    let tensors = json!({"x": thin([side, 1]), "w": thin([1, side]), "a": square, "b": square, "c": square});
    let commands =
        ["a", "b", "c"].map(|dst| json!({"opcode": "CONTRACT", "operands": {"lhs": "x", "rhs": "w", "dst": dst}}));
    json!({"abi_version": "0.2", "target": "any", "tensors": tensors, "commands": commands, "outputs": outputs})
        .to_string()
}

#[test]
fn tensors_and_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("wide.json", squares(1 << 15, &["a"]));
    sandbox.write("many.json", squares(1 << 14, &["a", "b", "c"]));
    for target in ["gemmini", "rvv", "aie"] {
        check(&sandbox, MERLIN, &format!("run wide.json -t {target}"), &["over the limit of 268435456 elements"]);
        check(&sandbox, MERLIN, &format!("run many.json -t {target}"), &["many.json: ", "3073 MiB", "2048 MiB"]);
    }
    // Together these are over the limit too, but two of them are never live at once.
    sandbox.write("apart.json", squares(15_000, &["c"]));
    sandbox.merlin("compile apart.json -t rvv --emit buffer -o lowered.json").exits(0);
}

#[test]
fn simulated_memory() {
    let sandbox = Sandbox::new();
    for target in ["gemmini", "rvv"] {
        sandbox.merlin(&format!("compile matmul.mlir -t {target} -o x.elf")).exits(0);
        let mut elf = sandbox.read("x.elf");
        for (size, message) in [(3u64 << 30, "segment"), (2 << 30, "needs 2048 MiB of simulated memory")] {
            // `p_memsz` of the first segment, whose header follows the file's.
            elf[64 + 40..][..8].copy_from_slice(&size.to_le_bytes());
            sandbox.write("x.elf", &elf);
            check(&sandbox, MERLIN, &format!("run x.elf -t {target}"), &["x.elf: ", message]);
        }
    }
}

#[test]
fn memory_that_the_machine_refuses_is_an_error() {
    let sandbox = Sandbox::new();
    // Within the limits, but its sums do not fit the address space while the reference holds them.
    let tensors = r#""a": {"shape": [16384, 1], "dtype": "i8"}, "b": {"shape": [1, 16384], "dtype": "i8"},
                     "y": {"shape": [16384, 16384], "dtype": "i8", "role": "output"}"#;
    let product = r#"{"opcode": "CONTRACT", "operands": {"lhs": "a", "rhs": "b", "dst": "y"}}"#;
    sandbox.write(
        "x.json",
        format!(r#"{{"abi_version": "0.2", "target": "", "tensors": {{{tensors}}}, "commands": [{product}]}}"#),
    );
    check(&sandbox, MERLIN, "run x.json -t rvv", &["x.json: the reference needs about", "which the machine refuses"]);
}

#[test]
fn listed_weights_that_the_machine_refuses_are_an_error() {
    // Each zero of `int64_data`, or of an attribute's `ints`, is one byte in the file and eight in memory.
    const ZEROS: u64 = 40 << 20;
    let field = |inner: Vec<u8>, tag: &u8| {
        let length = ZEROS + inner.len() as u64;
        let varint = (0..4).map(|at| (length >> (7 * at)) as u8 & 127 | u8::from(at < 3) << 7);
        [tag << 3 | 2].into_iter().chain(varint).chain(inner).collect()
    };
    for tags in [&[7, 5, 7][..], &[7, 1, 5, 8]] {
        let (sandbox, start) = (Sandbox::new(), tags.iter().rfold(Vec::new(), field));
        sandbox.write("x.onnx", &start);
        File::options().write(true).open(sandbox.path("x.onnx")).unwrap().set_len(start.len() as u64 + ZEROS).unwrap();
        let script = r#"ulimit -v 300000 && exec "$0" compile x.onnx -t rvv"#;
        let outcome = sandbox.run_with("sh", ["-c", script, MERLIN]);
        assert_contains(&outcome.exits(1).stderr(), &["x.onnx: out of memory for the weights", "`raw_data`"]);
    }
}

#[test]
fn a_deep_program_has_each_shape_of_code_once() {
    let (sandbox, mut buffer) = (Sandbox::new(), json!({"abi_version": "0.2", "target": "", "outputs": ["t1001"]}));
    let identity: Vec<_> = (0..16).map(|at| u8::from(at % 5 == 0)).collect();
    buffer["tensors"]["w"] = json!({"shape": [4, 4], "dtype": "i8", "role": "constant", "data": identity});
    (0..=1001).for_each(|at| buffer["tensors"][format!("t{at}")] = json!({"shape": [2, 4], "dtype": "i8"}));
    let operands = |at| json!({"lhs": format!("t{at}"), "rhs": "w", "dst": format!("t{}", at + 1)});
    buffer["commands"] = (0..1001).map(|at| json!({"opcode": "CONTRACT", "operands": operands(at)})).collect();
    sandbox.write("deep.json", buffer.to_string());
    let report = sandbox.merlin("compile deep.json -t gemmini --emit c -o deep.c --run builtin --json").exits(0).json();
    assert!(report["status"] == "verified" && report["layers"][1000]["cycles"].as_u64() > Some(0));
    assert!(!String::from_utf8(sandbox.read("deep.c")).unwrap().contains("layer500_"));
}
