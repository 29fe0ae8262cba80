//! Buffers print and parse back unchanged, and bad text is refused at its place.

use crate::programs::{self, edited};
use crate::{for_all, parse, program};
use merlin_buffer::generic::{Body, Generic};
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType};
use proptest::prelude::*;
use serde_json::json;

fn check_round_trip(buffer: &CommandBuffer) {
    let text = buffer.to_json();
    let (detached, payloads) = buffer.to_json_detached();
    for parsed in [CommandBuffer::from_json(&text), CommandBuffer::from_json_detached(&detached, payloads)] {
        assert_eq!(parsed.as_ref(), Ok(buffer));
        assert_eq!(parsed.unwrap().to_json(), text);
    }
}

#[test]
fn bytes_that_no_list_can_hold_round_trip() {
    let flags = json!({"flags": {"shape": [1], "dtype": "i1", "data_b64": "EA=="}});
    check_round_trip(&parse(&program(flags, &[])));
}

#[test]
fn our_ops_round_trip_one_node_to_a_line() {
    check_round_trip(&parse(&crate::forms::every_form()));
    let buffer = parse(&programs::core());
    check_round_trip(&buffer);
    let text = buffer.to_json();
    assert!(text.contains(r#""abi_version": "0.2""#));
    assert!(text.lines().any(|line| line.trim() == r#""%1 = read.i32 in0[-1*d0+1, 2*d1-1] else 0","#), "{text}");
    assert_eq!(CommandBuffer::from_json(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), Ok(buffer));
}

#[test]
fn every_bit_of_a_constant_survives() {
    let dtypes = prop::sample::select(vec![DType::I8, DType::I64, DType::F16, DType::Bf16, DType::F32, DType::F64]);
    for_all(500, (dtypes, prop::num::f64::ANY, any::<bool>()), |(dtype, float, is_constant)| {
        let ty = TensorType::new([8 / dtype.size()], dtype);
        let mut declaration = Declaration::constant(Tensor::from_bytes(ty, float.to_le_bytes().to_vec()).unwrap());
        declaration.role = is_constant.then_some(Role::Constant);
        let mut buffer = CommandBuffer { tensors: [("c".into(), declaration)].into(), ..CommandBuffer::default() };
        check_round_trip(&buffer);

        let mut body = Body::default();
        body.constant(DType::F64, Scalar::Float(float));
        buffer.commands.push(Command::new(Op::Generic(Generic::map(body)), "y"));
        let Op::Generic(nest) = CommandBuffer::from_json(&buffer.to_json()).unwrap().commands.remove(0).op else {
            panic!()
        };
        let merlin_buffer::generic::Expr::Const(parsed) = nest.body.nodes[0].expr else { panic!() };
        assert_eq!(parsed.as_f64().to_bits(), float.to_bits());
    });
}

#[test]
fn detached_payloads_are_not_copied() {
    let buffer = parse(&programs::core());
    let (text, payloads) = buffer.to_json_detached();
    let address = |buffer: &CommandBuffer| buffer.tensors["b"].data.as_ref().unwrap().bytes().as_ptr();
    assert_eq!(address(&CommandBuffer::from_json_detached(&text, payloads).unwrap()), address(&buffer));
    assert_eq!(
        CommandBuffer::from_json(&text).unwrap_err().to_string(),
        "tensor `b`: `data_payload`: there is no payload 0"
    );
}

#[track_caller]
fn check_error(text: &str, expected: &str) {
    let message = CommandBuffer::from_json(text).unwrap_err().to_string();
    assert!(message.starts_with(expected), "{message}");
}

#[test]
fn errors_name_the_place_and_the_key() {
    check_error("{\n  \"a\": ", "line 2 column 7: this is not valid JSON: EOF");
    check_error(&"[".repeat(10_000), "line 1 column 128: this is not valid JSON: recursion limit exceeded");
    for (from, to, expected) in [
        ("\"0.2\"", "\"1.0\"", "top level: `abi_version` is \"1.0\""),
        ("\"u8\"", "\"u7\"", "tensor `x`: `dtype`: unknown variant `u7`"),
        ("[7,-7]", "[7]", "tensor `b`: `data`: 1 values are given, but i32[2] has 2"),
        ("[7,-7]", "[7,0.5]", "tensor `b`: `data`: 0.5 is not a value of type i32"),
        ("\"data\":[7,-7]", "\"data_b64\":\"AA==\"", "tensor `b`: `data_b64` holds 1 bytes, but i32[2] takes 8"),
        ("\"groups\":2", "\"groups\":-2", "command 0 (CONVOLVE): `groups`: invalid value"),
        ("\"shift\"", "\"slide\"", "command 0 (CONVOLVE): `epilogue`: `slide` is not a known stage"),
        ("\"src\"", "\"from\"", "command 2 (VIEW): `src` is missing"),
        ("\"src\"", "\"more\":\"m\",\"src\"", "command 2 (VIEW): `more` is not a known operand"),
        ("VIEW", "PEEK", "command 2 (PEEK): `PEEK` is none of CONTRACT,"),
        ("tanh.f32", "tan.f32", "command 4 (GENERIC): `body`: in \"%8 = tan.f32 %6\": no operation `tan` takes 1"),
        ("in1[", "in2[", "command 4 (GENERIC): `body`: in \"%3 = lookup.i32 in2[%2]\": there is no operand `in2`"),
    ] {
        check_error(&edited(&programs::core(), from, to), expected);
    }
}

#[test]
fn the_manual_shows_a_valid_buffer_as_it_prints() {
    let manual = include_str!("../../../../docs/command-buffer.md");
    let example = manual.split_once("```json\n").unwrap().1.split_once("```").unwrap().0;
    assert_eq!(CommandBuffer::from_json(example).unwrap().verify().unwrap().buffer().to_json(), example);
}
