//! A valid program, and edits of it.

use crate::{command, program, tensor};
use serde_json::{Value, json};

/// One that uses each of our own ops, stages and kinds of node.
pub fn core() -> Value {
    let tensors = json!({
        "x": tensor("u8", &[1, 4, 4, 2]), "w": tensor("i8", &[2, 2, 1, 2]), "conv": tensor("i8", &[1, 2, 2, 2]),
        "b": {"dtype": "i32", "shape": [2], "role": "constant", "data": [7, -7]},
        "pool": tensor("i32", &[1, 2, 1, 2]), "m": tensor("i32", &[2, 2]), "mm": tensor("i32", &[2, 2]), "y": tensor("f32", &[2]),
    });
    let epilogue = json!([
        {"bias": "b"}, {"scale": [0.1, 0.25]}, {"shift": 1}, {"offset": -2}, {"clamp": {"min": -100}},
        {"maxpool": {"size": [2, 2], "stride": [2, 2], "pad_value": 0}},
    ]);
    let body = [
        "%0 = read.i32 in0[d0, d1]",
        "%1 = read.i32 in0[-1*d0+1, 2*d1-1] else 0",
        "%2 = index.i64 d1",
        "%3 = lookup.i32 in1[%2]",
        "%4 = lt.i1 %0, %1",
        "%5 = select.i32 %4, %3, %1",
        "%6 = cast.f32 %5",
        "%7 = bitcast.f32 %0",
        "%8 = tanh.f32 %6",
        "%9 = acc.f32 0",
        "%10 = max.f32 %9, %8",
        "yield %10",
    ];
    let convolve = json!({"layer": "a \"b\"", "size": [2, 2], "padding": [1, 0, 0, 1], "groups": 2,
                          "lhs_zero_point": 128, "rhs_zero_points": [1, 2], "epilogue": epilogue});
    let commands = [
        command("CONVOLVE", "input=x weights=w dst=conv", convolve),
        command("POOL", "input=conv dst=pool", json!({"kind": "sum", "size": [1, 2], "pad_value": 0})),
        command("VIEW", "src=pool dst=m", json!({})),
        command("CONTRACT", "lhs=m rhs=m dst=mm", json!({})),
        command(
            "GENERIC",
            "in0=mm in1=b dst=y",
            json!({"reduce": [2], "init": ["%0 = const.f32 -inf", "yield %0"], "body": body}),
        ),
    ];
    program(tensors, &commands)
}

/// The program with the first `from` in its compact text replaced.
pub fn edited(program: &Value, from: &str, to: &str) -> String {
    let text = program.to_string();
    assert!(text.contains(from), "no {from} in {text}");
    text.replacen(from, to, 1)
}
