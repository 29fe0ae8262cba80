//! Capsules and `merlin_iface` text, as `load` reads them.

use merlin_buffer::stimulus;
use merlin_import::{ImportError, Options, load};
use merlin_upstream::Document;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

const PROGRAM: &str = r#"module attributes {merlin_iface.version = "0.1", merlin_iface.target = "t", merlin_iface.abi_version = "0.1"} {
  %x = merlin_iface.tensor {name = "x", role = "input"} : tensor<2x3xi8>
  %w = merlin_iface.tensor {name = "w", role = "weight"} : tensor<3x4xi8>
  %0 = merlin_iface.matmul %x, %w : (tensor<2x3xi8>, tensor<3x4xi8>) -> !merlin_iface.acc<i32>
  %y = merlin_iface.commit %0 {name = "y", epilogue = ["acc_scale"], output_dtype = "i8", acc_scale = 0.5 : f32} : (!merlin_iface.acc<i32>) -> tensor<2x4xi8>
  %z = merlin_iface.movement %y {name = "z"} : (tensor<2x4xi8>) -> tensor<2x4xi8>
}"#;

const GENERIC: &str = r#""builtin.module"() ({
  %7 = "merlin_iface.tensor"() <{name = "x", role = "input"}> : () -> tensor<2x3xi8> loc(#loc)
  %8 = "merlin_iface.tensor"() {name = "w", role = "weight"} : () -> tensor<3x4xi8>
  %0 = "merlin_iface.matmul"(%7, %8) : (tensor<2x3xi8>, tensor<3x4xi8>) -> !merlin_iface.acc<i32>
  %1 = "merlin_iface.commit"(%0) {acc_scale = 0x3F000000 : f32, epilogue = ["acc_scale"], name = "y", output_dtype = "i8"} : (!merlin_iface.acc<i32>) -> tensor<2x4xi8>
  %2 = "merlin_iface.movement"(%1) {name = "z"} : (tensor<2x4xi8>) -> tensor<2x4xi8>
}) {merlin_iface.abi_version = "0.1", merlin_iface.target = "t", merlin_iface.version = "0.1"} : () -> ()
#loc = loc("a.mlir":1:1)"#;

/// Loads `entry` from a folder that holds `files`.
fn load_files(files: &[(&str, &str)], entry: &str) -> Result<Document, ImportError> {
    let folder = tempfile::Builder::new().prefix("cápsula ").tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    load(&folder.path().join(entry), &Options::default())
}

fn load_text(text: &str) -> Result<Document, ImportError> {
    load_files(&[("a.mlir", text)], "a.mlir")
}

#[track_caller]
fn check_error(result: Result<Document, ImportError>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

fn as_value(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn every_spelling_gives_the_same_buffer() {
    let expected = json!({
        "abi_version": "0.1", "target": "t",
        "tensors": {
            "x": {"shape": [2, 3], "dtype": "i8", "role": "input"},
            "w": {"shape": [3, 4], "dtype": "i8", "role": "weight"},
            "z": {"shape": [2, 4], "dtype": "i8", "role": "output"},
        },
        "commands": [
            {"opcode": "MATMUL_RESIDENT", "operands": {"lhs": "x", "rhs": "w", "dst": "0"}},
            {"opcode": "COMMIT", "operands": {"src": "0", "dst": "y"},
             "attributes": {"epilogue": ["acc_scale"], "output_dtype": "i8", "acc_scale": 0.5}},
            {"opcode": "MOVEMENT", "operands": {"src": "y", "dst": "z"}},
        ],
    });
    let wrapped = format!("\u{feff}{}", PROGRAM.replace(' ', " // note\r\n\t"));
    for text in [PROGRAM, GENERIC, &wrapped] {
        assert_eq!(as_value(&load_text(text).unwrap().to_json()), expected);
    }
}

#[test]
fn a_capsule_brings_its_stimulus_range() {
    let manifest = "\u{feff}interface_mlir: p.mlir\r\nstimulus_range:\r\n- -4\r\n- 3\r\n";
    let files = [("capsule.yaml", manifest), ("p.mlir", PROGRAM), ("other.mlir", PROGRAM)];
    let ranges = ["", "capsule.yaml", "p.mlir", "other.mlir"]
        .map(|x| load_files(&files, x).unwrap().buffer.params.stimulus_range);
    assert_eq!(ranges, [Some([-4, 3]), Some([-4, 3]), Some([-4, 3]), None]);
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (from, to, expected) in [
        (
            "\"acc_scale\"",
            "'acc_scale'",
            "line 5 column 56: expected an attribute, found `'acc_scale'],`; strings take",
        ),
        ("\"acc_scale\"", "\"gelu\"", "line 5: merlin_iface.commit: `epilogue`: unknown variant `gelu`"),
        (".version = \"0.1\"", ".version = \"9\"", "line 1: `merlin_iface.version` is \"9\""),
        ("merlin_iface.target", "target", "line 1: the module needs the string attribute `merlin_iface.target`"),
        (".movement", ".shuffle", "line 6: merlin_iface.shuffle: this op is not known"),
        (".movement", ".bias_add", "line 6: merlin_iface.bias_add: expected 2 operands, found 1"),
        ("%x, %w", "%x, %w, %x, %w, %x, %w, %x, %w, %x", "no op of this dialect has so many operands"),
        ("%x, %w", "%x, %v", "line 4: merlin_iface.matmul: %v is not defined above"),
        ("%z =", "%x =", "line 6: merlin_iface.movement: %x is defined twice"),
        ("\"w\"", "\"x\"", "line 3: merlin_iface.tensor: the name `x` is already taken"),
        ("<2x3x", "<?x3x", "line 2: merlin_iface.tensor: every extent must be fixed"),
    ] {
        check_error(load_text(&PROGRAM.replace(from, to)), expected);
    }
}

#[test]
fn other_files_are_refused() {
    check_error(load_text("func.func @forward() { return }"), "returns nothing and writes to none");
    check_error(load_files(&[("a.bin", "")], "a.bin"), "a.bin: this kind of file is not known; give an .onnx");
    check_error(load_files(&[("a.json", "{\n\"a\"")], "a.json"), "a.json: line 2 column 3: this is not valid JSON");
    let sized = Options { dimensions: vec![("n".into(), 1)], ..Options::default() };
    check_error(load(Path::new("."), &sized), "«dim» names the sizes of ONNX and TFLite models only");
    check_error(load_files(&[], ""), "the folder has no capsule.interface.mlir");
    check_error(load_files(&[("capsule.yaml", "interface_mlir: ../p.mlir")], ""), "in the capsule's own folder");
}

fn upstream() -> PathBuf {
    Path::new(&std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the shared folder"))
        .join("corpus/upstream")
}

fn load_shared(path: &str) -> Result<Document, ImportError> {
    load(&upstream().join(path), &Options::default())
}

/// The `OUTSUM` lines of a capsule, which lowering must not change.
fn digests(capsule: &str) -> String {
    let program = load_shared(&format!("capsules/{capsule}")).unwrap().verify().unwrap();
    let (inputs, names) = (program.lowered().default_inputs(), program.lowered().results());
    let results = program.evaluate(&inputs);
    assert_eq!(merlin_buffer::reference::run(program.lowered(), &inputs), results);
    let lines = names.iter().zip(results).map(|(name, value)| {
        let (rows, columns) = value.ty().as_matrix();
        format!("{capsule} OUTSUM {name} {rows} {columns} {:016x}\n", stimulus::digest(&value))
    });
    lines.collect()
}

#[test]
#[ignore = "needs the shared corpus"]
fn capsules_give_their_digests() {
    let expected = fs::read_to_string(upstream().join("capsules/expected.txt")).unwrap();
    let mut capsules: Vec<_> = expected.lines().map(|line| line.split(' ').next().unwrap()).collect();
    capsules.dedup();
    assert_eq!(capsules.into_iter().map(digests).collect::<String>(), expected);
    for float in ["R4_rmsnorm_fp32", "RF1_rope_qkv_bf16", "SY_rank_contraction_batched"] {
        assert!(digests(float).contains("OUTSUM Y0"));
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn unsupported_capsules_are_refused_by_name() {
    check_error(load_shared("capsules/AT4_bf16_scale"), "line 6 column 61: expected an attribute, found `'acc_scale'");
}

#[test]
#[ignore = "needs the shared corpus"]
fn buffers_print_as_upstream_prints_them() {
    let text = |name: &str| fs::read_to_string(upstream().join("command_buffers").join(name)).unwrap();
    let printed = |name: &str| load_shared(&format!("command_buffers/{name}")).unwrap().to_json();
    assert_eq!(printed("g0_matmul.interface.mlir"), text("expected_command_buffer_g0.json"));
    assert_eq!(
        as_value(&printed("GS0_matmul_spec.command_buffer.json")),
        as_value(&text("GS0_matmul_spec.command_buffer.json"))
    );
}
