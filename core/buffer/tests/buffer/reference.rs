//! Our own ops give the values that their documentation promises.

use crate::{command, holding, parse, program, programs, tensor};
use merlin_buffer::{DType, Scalar, reference};
use serde_json::{Value, json};

#[track_caller]
fn check(tensors: Value, command: Value, expected: &str) {
    let program = parse(&program(tensors, &[command])).verify().unwrap();
    let result = reference::run(&program, &program.default_inputs()).remove(0);
    assert_eq!(Vec::from_iter(result.values().map(|value| value.to_string())).join(" "), expected);
}

/// Applies `operation`, whose type is that of the result, to constants of type `dtype`.
#[track_caller]
fn check_node(operation: &str, dtype: &str, operands: &[&str], expected: &str) {
    let mut body: Vec<_> = operands.iter().enumerate().map(|(i, x)| format!("%{i} = const.{dtype} {x}")).collect();
    let last = operands.len();
    body.extend([format!("%{last} = {operation} {}", ["%0", "%0, %1"][last - 1]), format!("yield %{last}")]);
    let tensors = json!({"y": tensor(operation.split_once('.').unwrap().1, &[])});
    check(tensors, command("GENERIC", "dst=y", json!({"body": body})), expected);
}

#[test]
fn integers_wrap_and_never_trap() {
    check_node("add.i8", "i8", &["100", "100"], "-56");
    check_node("sub.u8", "u8", &["0", "1"], "255");
    check_node("div.i32", "i32", &["-7", "2"], "-3");
    check_node("div.i64", "i64", &["-9223372036854775808", "-1"], "-9223372036854775808");
    check_node("div.i32", "i32", &["7", "0"], "0");
    check_node("rem.i32", "i32", &["-7", "2"], "-1");
    check_node("shl.i8", "i8", &["1", "71"], "-128");
    check_node("shr.u8", "u8", &["255", "4"], "15");
    check_node("not.i1", "i1", &["1"], "0");
    check_node("cast.i1", "i32", &["2"], "0");
}

#[test]
fn a_fused_product_is_not_rounded() {
    let tensors = |dtype, big: i64| {
        let (a, b) =
            (holding(dtype, &[1, 2], json!([[-big, big + 1]])), holding(dtype, &[2, 1], json!([[big + 2], [big + 1]])));
        json!({"a": a, "b": b, "y": tensor(dtype, &[1, 1])})
    };
    let product = |fused| command("CONTRACT", "lhs=a rhs=b dst=y", json!({"fused_multiply_add": fused}));
    for (dtype, big) in [("f32", 1 << 13), ("f64", 1 << 27)] {
        check(tensors(dtype, big), product(false), "0");
        check(tensors(dtype, big), product(true), "1");
    }
    let marked = parse(&program(tensors("i32", 1), &[product(true)]));
    assert_eq!(merlin_buffer::CommandBuffer::from_json(&marked.to_json()).as_ref(), Ok(&marked));
    assert!(marked.verify().unwrap_err().to_string().contains("convolution of floats has fused multiply-adds"));
}

#[test]
fn floats_round_once_and_nan_wins() {
    check_node("add.f32", "f32", &["16777216", "1"], "16777216");
    check_node("round_even.f32", "f32", &["2.5"], "2");
    check_node("max.f32", "f32", &["NaN", "1"], "NaN");
    check_node("min.f32", "f32", &["1", "NaN"], "NaN");
    check_node("max.f32", "f32", &["0.0", "-0.0"], "-0");
    check_node("ne.i1", "f32", &["NaN", "NaN"], "1");
    check_node("le.i1", "f32", &["NaN", "NaN"], "0");
    check_node("cast.i8", "f32", &["-300.5"], "-128");
    check_node("cast.u8", "f32", &["NaN"], "0");
    check_node("bitcast.u32", "f32", &["1"], "1065353216");
    // Each lies just above a tie, which a first rounding to f32 would land on.
    assert_eq!(Scalar::Float(2049.000000001).cast(DType::F16), Scalar::Float(2050.0));
    assert_eq!(Scalar::Int((257 << 32) + 1).cast(DType::Bf16), Scalar::Float((258i64 << 32) as f64));
    assert_eq!(Scalar::Float(1e300).cast(DType::Bf16), Scalar::Float(f64::INFINITY));
}

#[test]
fn a_reduction_carries_several_accumulators() {
    let init = ["%0 = const.i64 -1", "%1 = const.i8 -128", "yield %0, %1"];
    let argmax = [
        "%0 = acc.i64 0",
        "%1 = acc.i8 1",
        "%2 = index.i64 d1",
        "%3 = read.i8 in0[d0, d1-1] else 2",
        "%4 = gt.i1 %3, %1",
        "%5 = select.i64 %4, %2, %0",
        "%6 = max.i8 %3, %1",
        "yield %5, %6",
    ];
    let tensors = json!({"x": holding("i8", &[2, 3], json!([1, 9, 3, -4, 0, 1])), "y": tensor("i64", &[2])});
    check(tensors, command("GENERIC", "in0=x dst=y", json!({"reduce": [4], "init": init, "body": argmax})), "2 0");
}

#[test]
fn a_lookup_clamps_its_coordinates() {
    let tensors = json!({"t": holding("i8", &[2], json!([5, 6])), "i": holding("i8", &[2], json!([9, -9])), "y": tensor("i8", &[2])});
    let body = ["%0 = read.i8 in0[d0]", "%1 = lookup.i8 in1[%0]", "yield %1"];
    check(tensors, command("GENERIC", "in0=i in1=t dst=y", json!({"body": body})), "6 5");
}

#[test]
fn sums_wrap_and_keep_their_order() {
    let dot = |dtype, a: Value, expected| {
        let tensors = json!({"a": holding(dtype, &[1, 3], a), "b": holding(dtype, &[3, 1], json!([1, 1, 1])), "y": tensor(dtype, &[1, 1])});
        check(tensors, command("CONTRACT", "lhs=a rhs=b dst=y", json!({})), expected);
    };
    dot("i32", json!([i32::MAX, 1, 0]), "-2147483648");
    dot("i8", json!([100, 100, 0]), "127");
    dot("f32", json!([1e8, 1, -1e8]), "0");
    dot("f64", json!([1e8, 1, -1e8]), "1");
}

#[test]
fn a_grouped_convolution_pads_with_its_zero_point() {
    let tensors = json!({
        "x": holding("u8", &[1, 1, 2, 2], json!([11, 12, 13, 14])),
        "w": holding("i8", &[1, 2, 1, 2], json!([2, 4, 3, 6])),
        "y": tensor("i8", &[1, 1, 2, 2]),
    });
    let attributes = json!({"size": [1, 2], "padding": [0, 1, 0, 0], "groups": 2, "lhs_zero_point": 10,
        "rhs_zero_points": [1, 2], "epilogue": [{"scale": [0.5, 1]}, {"offset": -3}, {"clamp": {"max": 16}}]});
    // The sums are 2 8 7 20.
    check(tensors, command("CONVOLVE", "input=x weights=w dst=y", attributes), "-2 5 1 16");
}

#[test]
fn pools_see_their_padding() {
    for (kind, expected) in [("max", "100 101"), ("sum", "105 201")] {
        let tensors = json!({"x": holding("i8", &[1, 2, 1, 1], json!([100, 101])), "y": tensor("i32", &[1, 2, 1, 1])});
        let attributes = json!({"kind": kind, "size": [2, 1], "padding": [1, 0, 0, 0], "pad_value": 5});
        check(tensors, command("POOL", "input=x dst=y", attributes), expected);
    }
}

#[test]
fn an_observer_sees_every_value() {
    let (program, mut seen) = (parse(&programs::core()).verify().unwrap(), Vec::new());
    reference::run_observed(&program, &program.default_inputs(), &mut |command, _, value| {
        assert_eq!(value.ty(), program.type_of(&command.dst));
        seen.push(command.dst.clone());
    });
    assert_eq!(seen, ["conv", "pool", "m", "mm", "y"]);
}
