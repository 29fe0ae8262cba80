//! Each guarantee of the verifier can fail, and what passes is safe to run.

use crate::programs::{self, edited};
use crate::{command, damage, parse, program, tensor};
use merlin_buffer::{CommandBuffer, reference};
use proptest::prelude::Just;
use serde_json::json;

#[track_caller]
fn check(text: &str, expected: &str) {
    let message = CommandBuffer::from_json(text).unwrap().verify().unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn our_ops_are_checked() {
    for (from, to, expected) in [
        ("[1,4,4,2]", "[1,0,4,2]", "tensor `x`: the shape [1, 0, 4, 2] is empty"),
        ("[1,4,4,2]", "[99999,99999,4,2]", "tensor `x`: the shape [99999, 99999, 4, 2] is over the limit of 268435456"),
        ("[1,4,4,2]", "[1,1,1,1,1,1,1,1,1,1,1,1,1]", "13 axes are over the limit of 12"),
        ("\"u8\"", "\"u8\",\"zero_point\":3", "tensor `x`: Merlin does not know what `zero_point` does"),
        ("\"groups\"", "\"group\":1,\"groups\"", "Merlin does not know what `group` does"),
        ("\"data\"", "\"note\"", "tensor `b`: a constant needs data"),
        ("\"u8\"", "\"u8\",\"role\":\"output\"", "tensor `x`: no command writes this output"),
        ("\"u8\"", "\"u8\",\"scale_of\":\"w\"", "tensor `x`: Merlin does not know what `scale_of` does"),
        ("[\"y\"]", "[\"z\"]", "the result `z` is neither declared nor written"),
        ("[\"y\"]", "[]", "there is no result"),
        ("\"src\":\"pool\"", "\"src\":\"mm\"", "command 2 (view `m`): `mm` is read before it is written"),
        ("\"src\":\"pool\"", "\"src\":\"q\"", "command 2 (view `m`): `q` is not declared"),
        ("\"src\":\"pool\"", "\"src\":\"x\"", "`x` is u8[1, 4, 4, 2], not a reshaped i32[2, 2]"),
        ("\"dst\":\"mm\"", "\"dst\":\"m\"", "command 3 (matmul `m`): `m` is written a second time"),
        ("\"rhs\":\"m\"", "\"rhs\":\"b\"", "cannot multiply `m`, i32[2, 2], by `b`, i32[2]"),
        ("\"u8\"", "\"f32\"", "`x` is f32 and `w` is i8, which are not summed in one type"),
        ("\"groups\":2", "\"groups\":0", "does not suit a [2, 2] window on 2 channels in 0 groups"),
        ("points\":[1,2]", "points\":[1,2,3]", "`w` has 3 zero points for 2 channels"),
        ("\"bias\":\"b\"", "\"bias\":\"w\"", "the bias `w` is i8[2, 2, 1, 2], but the sums need i32[2]"),
        ("[0.1,0.25]", "[]", "there are 0 scales for 2 channels"),
        ("\"shift\":1", "\"shift\":0", "a shift of 0 is not from 1 to 62"),
        ("-100", "0.5", "the bound 0.5 is not a value of type i32"),
        ("\"stride\":[2,2]", "\"stride\":[0,2]", "stride and dilation must be at least 1"),
        ("\"stride\":[2,2]", "\"stride\":[1,2]", "the result has shape [1, 3, 2, 2], but is declared i8[1, 2, 2, 2]"),
        ("\"size\":[1,2]", "\"size\":[1,3]", "a [1, 3] window does not fit a padded 2x2 image"),
        ("\"reduce\":[2]", "\"reduce\":[3]", "%0 of `body`: it reads 0 to 2 on axis 1 of `mm`, which is i32[2, 2]"),
        ("\"reduce\":[2]", "\"reduce\":[2,9999999,9999999]", "more than the limit of 274877906944 steps"),
        ("2*d1", "999999999999*d1", "%1 of `body`: a coordinate is over the limit"),
        ("2*d1", &["d1"; 257].join("+"), "%1 of `body`: 257 terms are over the limit of 256"),
        ("{\"shift\":1}", &["{\"shift\":1}"; 252].join(","), "257 stages are over the limit of 256"),
        ("[d0, d1]", "[d0]", "`mm` is i32[2, 2], but is read at 1 coordinates"),
        ("i64 d1", "i64 d2", "%2 of `body`: there is no loop d2"),
        ("lt.i1 %0", "lt.i1 %4", "%4 of `body`: %4 is not an earlier node"),
        ("lt.i1 %0", "lt.i1 %2", "%2 is i64, but %1 is i32"),
        ("lt.i1", "lt.i8", "it computes i1, but is marked i8"),
        ("i32 %4", "i32 %0", "the condition %0 is not an i1"),
        ("bitcast.f32", "bitcast.f64", "i32 and f64 differ in size"),
        ("max.f32", "xor.f32", "Xor does not take f32"),
        ("acc.f32 0", "acc.f32 1", "there is no such accumulator"),
        ("yield %10", "yield %0", "`body` does not yield the types that `init` does"),
    ] {
        check(&edited(&programs::core(), from, to), expected);
    }
}

#[test]
fn every_problem_is_reported_once() {
    let view = |operands| command("VIEW", operands, json!({}));
    let tensors = json!({"a": tensor("i8", &[1]), "b": tensor("i8", &[1]), "y": tensor("i8", &[2])});
    let commands = [view("src=nothing dst=a"), view("src=a dst=y"), view("src=missing dst=b")];
    let problems = parse(&program(tensors, &commands)).verify().unwrap_err().0;
    assert_eq!(Vec::from_iter(problems.iter().map(|problem| problem.command)), [Some(0), Some(2)]);
}

#[test]
fn a_damaged_program_is_refused_or_runs() {
    for valid in [programs::core(), crate::forms::every_form()] {
        damage(800, Just(valid), |text| {
            let program = CommandBuffer::from_json(text).ok().and_then(|buffer| buffer.verify().ok());
            program.inspect(|program| drop(reference::run(program, &program.default_inputs()))).is_some()
        });
    }
}
