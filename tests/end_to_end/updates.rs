//! Updates of slices, on the CPUs of real targets.

use crate::support::*;
use serde_json::{Value, json};

/// A computed table of `rows` rows goes through three updates, of which the second leaves its base to be read again.
fn program(rows: usize) -> Value {
    let table = json!({"shape": [rows, 5], "dtype": "i16"});
    let tensors = json!({
        "x": table, "a": table, "b": table, "c": table, "d": table, "y": {"shape": [4, 5], "dtype": "i16"},
        "new": {"shape": [2, 1, 3], "dtype": "i16", "data": [11, 12, 13, 14, 15, 16]},
        "here": {"shape": [2, 2], "dtype": "i32", "data": [-7, 0, 1, 99]},
        "there": {"shape": [2, 1], "dtype": "i64", "data": [2, 3]},
    });
    let update = |base, starts, dst| json!({"opcode": "UPDATE", "operands": {"base": base, "slices": "new", "starts": starts, "dst": dst}});
    let negate = ["%0 = read.i16 in0[d0, d1]", "%1 = neg.i16 %0", "yield %1"];
    let add = ["%0 = read.i16 in0[d0, d1]", "%1 = read.i16 in1[d0, d1]", "%2 = add.i16 %0, %1", "yield %2"];
    let commands = json!([
        {"opcode": "GENERIC", "operands": {"in0": "x", "dst": "a"}, "attributes": {"body": negate}},
        update("a", "here", "b"), update("b", "there", "c"), update("c", "here", "d"),
        {"opcode": "GENERIC", "operands": {"in0": "b", "in1": "d", "dst": "y"}, "attributes": {"body": add}},
    ]);
    json!({"abi_version": "0.2", "target": "", "tensors": tensors, "commands": commands, "outputs": ["y"]})
}

#[test]
fn an_update_costs_its_own_size_unless_its_base_is_needed_again() {
    let sandbox = Sandbox::new();
    sandbox.write("updates.json", program(4000).to_string());
    for flags in ["-t gemmini", "-t rvv --set codegen=mlir"] {
        let report = sandbox.merlin(&format!("run updates.json --json {flags}")).exits(0).json();
        assert_eq!(report["status"], "verified");
        let is_cheap = |layer: usize| report["layers"][layer]["instructions"].as_u64().unwrap() < 500;
        assert_eq!([1, 2, 3].map(is_cheap), [true, false, true], "{}", report["layers"]);
    }
}
