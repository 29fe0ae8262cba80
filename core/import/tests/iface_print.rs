//! A program that is printed as `merlin_iface` and read back computes the same.

use merlin_import::iface;
use merlin_upstream::{Document, Program, Step};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[track_caller]
fn check_round_trip(program: &Program) {
    let text = iface::print(program, "npu").unwrap();
    let read = iface::import(Path::new("printed"), &text).unwrap().verify().expect(&text);
    let ([before, after], inputs) = ([program, &read].map(Program::lowered), program.lowered().default_inputs());
    assert_eq!((after.inputs(), after.results()), (before.inputs(), before.results()), "{text}");
    assert_eq!(read.evaluate(&inputs), program.evaluate(&inputs), "{text}");
}

/// A product of `"a 0"` and `w`, with these attributes on its `COMMIT`.
fn product(attributes: Value) -> Program {
    let leaf = |shape: &[usize], dtype| json!({"shape": shape, "dtype": dtype, "role": "input"});
    let buffer = json!({
        "abi_version": "0.1", "target": "npu", "params": {"requant_shift": 1, "stimulus_range": [-9, 9]},
        "tensors": {"a \"0": leaf(&[3, 4], "i8"), "w": leaf(&[4, 2], "i8"), "b": leaf(&[2], "i32")},
        "commands": [
            {"opcode": "MATMUL", "operands": {"lhs": "a \"0", "rhs": "w", "dst": "0"}},
            {"opcode": "COMMIT", "operands": {"src": "0", "dst": "y"}, "attributes": attributes},
        ],
    });
    Document::from_json(&buffer.to_string()).unwrap().verify().unwrap()
}

#[test]
fn upstream_ops_and_our_contractions_keep_their_values() {
    for scale in [2.0, 0.3, 1e-7] {
        let stages = ["bias_add", "requant", "acc_scale", "relu"];
        let program = product(json!({"epilogue": stages, "bias": "b", "acc_scale": scale, "output_dtype": "i8"}));
        check_round_trip(&program);
        check_round_trip(&Document::from(program.lowered().buffer().clone()).verify().unwrap());
    }
}

#[test]
fn what_the_dialect_lacks_is_refused() {
    for (opcode, operands, attributes, what) in [
        ("CONTRACT", json!({"lhs": "x", "rhs": "x", "dst": "y"}), json!({"lhs_zero_point": 1}), "a zero point"),
        ("VECTOR_MAP", json!({"lhs": "x", "rhs": "x", "dst": "y"}), json!({"combine": "identity"}), "VECTOR_MAP"),
        ("VIEW", json!({"src": "x", "dst": "y"}), json!({}), "this view"),
    ] {
        let tensor = |role| json!({"shape": [2, 2], "dtype": "i8", "role": role});
        let buffer = json!({
            "abi_version": "0.2", "target": "npu", "tensors": {"x": tensor("input"), "y": tensor("output")},
            "commands": [{"opcode": opcode, "operands": operands, "attributes": attributes}],
        });
        let program = Document::from_json(&buffer.to_string()).unwrap().verify().unwrap();
        assert_eq!(
            iface::print(&program, "npu").unwrap_err().to_string(),
            format!("y: merlin_iface cannot express {what}")
        );
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn every_iface_capsule_that_we_can_run_is_printed() {
    let shared = PathBuf::from(std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the shared folder"));
    let (mut folders, mut printed) = (vec![shared.join("corpus/upstream")], 0);
    while let Some(folder) = folders.pop() {
        folders.extend(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()));
        let is_iface = |document: &Document| document.steps.iter().all(|step| matches!(step, Step::Upstream(_)));
        // Some capsules are written in linalg.
        let buffer = merlin_import::load(&folder, &Default::default()).ok().filter(is_iface);
        if let Some(program) = buffer.and_then(|buffer| buffer.verify().ok()) {
            let text = iface::print(&program, &program.document().buffer.target);
            if folder.ends_with("SY_attention_mxfp4_aligned") {
                assert_eq!(text.unwrap_err().what, "a block-scaled attention");
                continue;
            }
            let text = text.unwrap();
            let read = iface::import(&folder, &text).unwrap();
            assert_eq!(iface::print(&read.verify().unwrap(), &program.document().buffer.target).unwrap(), text);
            if program.document().instructions().all(|it| program.type_of(&it.dst).unwrap().elements() < 10_000) {
                check_round_trip(&program);
            }
            printed += 1;
        }
    }
    assert!(printed >= 20, "only {printed} capsules were found");
}
