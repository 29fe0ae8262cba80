//! The buffer through its public interface.

mod checks;
mod composites;
mod forms;
mod json;
mod programs;
mod reference;
mod scaled;
mod support;
mod verify;

use merlin_buffer::CommandBuffer;
use serde_json::Value;
use support::*;

fn parse(program: &Value) -> CommandBuffer {
    CommandBuffer::from_json(&program.to_string()).unwrap_or_else(|error| panic!("{error}\n{program}"))
}
