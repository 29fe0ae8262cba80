//! Upstream's opcodes: their text, their types and their values.

mod json;
mod programs;
#[path = "../../../buffer/tests/buffer/support.rs"]
mod support;
mod values;
mod verify;

use merlin_upstream::Document;
use serde_json::Value;
use support::*;

fn parse(program: &Value) -> Document {
    Document::from_json(&program.to_string()).unwrap_or_else(|error| panic!("{error}\n{program}"))
}
