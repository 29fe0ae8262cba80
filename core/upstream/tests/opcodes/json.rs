//! Documents print and parse back unchanged, and bad text is refused at its place.

use crate::{command, for_all, parse, program, programs};
use merlin_buffer::CommandBuffer;
use merlin_upstream::Document;
use serde_json::{Value, json};

#[test]
fn documents_and_their_lowered_forms_round_trip() {
    for_all(40, programs::upstream(), |program| {
        let document = parse(&program);
        assert!(document.to_json().contains(r#""abi_version": "0.1""#));
        assert_eq!(Document::from_json(&document.to_json()).as_ref(), Ok(&document));
        let lowered = document.verify().unwrap().into_lowered().into_buffer();
        assert_eq!(CommandBuffer::from_json(&lowered.to_json()), Ok(lowered));
    });
}

#[test]
fn descriptive_keys_are_kept() {
    let document = json!({
        "abi_version": "0.1", "target": "t", "commands": [], "params": {"lane_placement": [{"lane": "host"}]},
        "tensors": {"x": {"shape": [2, 1], "dtype": "i8", "data": [[1], [-2]], "base": 64}},
        "declined": {"reason": "too big"}, "kernel_abi": {"kind": "whole_program"}, "backend": "b",
    });
    assert_eq!(serde_json::from_str::<Value>(&parse(&document).to_json()).unwrap(), document);
    assert!(parse(&document).verify().unwrap_err().to_string().ends_with("declined the program: \"too big\""));
}

#[test]
fn errors_name_the_place_and_the_key() {
    let nchw = json!({"kernel": [1, 1, 1, 1], "layout": "nchw"});
    for (opcode, attributes, expected) in [
        ("PEEK", json!({}), "command 0 (PEEK): `PEEK` is not a known opcode"),
        ("K_CHAIN", json!({}), "command 0 (K_CHAIN): upstream does not define the arithmetic of `K_CHAIN`"),
        ("CONV2D", nchw, "command 0 (CONV2D): `layout` may only be \"nhwc\""),
    ] {
        let text = program(json!({}), &[command(opcode, "ifm=x weight=w dst=y", attributes)]).to_string();
        let message = Document::from_json(&text).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}
