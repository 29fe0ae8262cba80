//! What a program asks of its inputs.

use crate::{command, parse, program, tensor};
use merlin_buffer::{CommandBuffer, Scalar, Tensor, Verified, passes};
use serde_json::{Value, json};

/// `y` is `other`, and `shifted` is `ids` plus two, which only a check needs.
fn checking(checks: Value) -> CommandBuffer {
    let tensors = json!({
        "ids": tensor("i32", &[2, 2]), "other": tensor("i32", &[4]), "real": tensor("f32", &[]),
        "shifted": tensor("i32", &[2, 2]), "y": tensor("i32", &[4]),
    });
    let body = ["%0 = read.i32 in0[d0, d1]", "%1 = const.i32 2", "%2 = add.i32 %0, %1", "yield %2"];
    let shift = command("GENERIC", "in0=ids dst=shifted", json!({"body": body}));
    let mut program = program(tensors, &[shift, command("VIEW", "src=other dst=y", json!({}))]);
    program["checks"] = checks;
    parse(&program)
}

fn inputs(program: &Verified, ids: [i64; 4]) -> Vec<Tensor> {
    let values = |name: &String| Tensor::from_fn(program.type_of(name).clone(), |index| Scalar::Int(ids[index]));
    program.inputs().iter().map(values).collect()
}

#[test]
fn the_first_layer_that_fails_is_named_with_all_its_faults() {
    let buffer = checking(json!([
        {"layer": "embed", "tensor": "ids", "index_range": [-5, 4]},
        {"layer": "embed", "tensor": "shifted", "if_zero": "it divides by zero"},
        {"layer": "later", "tensor": "shifted", "index_range": [0, 5]},
    ]));
    assert_eq!(CommandBuffer::from_json(&buffer.to_json()).unwrap(), buffer);
    let program = buffer.verify().unwrap();
    let outcome = |ids| program.check_inputs(&inputs(&program, ids)).map_err(|violation| violation.to_string());
    assert_eq!(outcome([-1, 0, 1, 3]), Ok(()));
    assert_eq!(outcome([0, 0, 4, 0]).unwrap_err(), "later: the index 6 is outside the range 0 to 5");
    assert_eq!(
        outcome([-2, 0, 5, 9]).unwrap_err(),
        "embed: the index 5 is outside the range -5 to 4, at ids[1, 0], and it divides by zero"
    );
    let lowered = passes::lower(&program, &[], &mut |_, _| {}).unwrap().program;
    assert_eq!((lowered.commands().len(), lowered.buffer().checks.len()), (1, 0));
}

#[test]
fn only_made_up_inputs_that_a_failing_check_needs_are_narrowed() {
    let program = checking(json!([{"layer": "embed", "tensor": "shifted", "index_range": [0, 9]}])).verify().unwrap();
    let wild = inputs(&program, [9, -1000, 3, 1 << 30]);
    let (mut made_up, mut given) = (wild.clone(), wild.clone());
    program.fit_to_checks(&mut made_up, |_| true);
    program.fit_to_checks(&mut given, |name| name != "ids");
    assert_eq!(program.check_inputs(&made_up), Ok(()));
    assert_eq!((made_up[0].get(2), &made_up[1..]), (Scalar::Int(3), &wild[1..]));
    assert_eq!(given, wild);
}

#[test]
fn checks_are_verified() {
    for (check, expected) in [
        (json!({"layer": "a", "tensor": "none", "if_zero": ""}), "the check of `a`: `none` is not declared"),
        (json!({"layer": "a", "tensor": "real", "if_zero": ""}), "only integers can be checked"),
        (json!({"layer": "a", "tensor": "ids", "index_range": [1, 0]}), "`index_range` [1, 0] is empty"),
    ] {
        let message = checking(json!([check])).verify().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
