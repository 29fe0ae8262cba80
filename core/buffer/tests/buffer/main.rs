//! The buffer through its public interface. Programs are written as JSON, as a bug report would be.

mod checks;
mod json;
mod programs;
mod reference;
mod upstream;
mod verify;

use merlin_buffer::CommandBuffer;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

/// A command whose operands are written `key=name key=name`.
fn command(opcode: &str, operands: &str, attributes: Value) -> Value {
    let operands = operands.split(' ').map(|pair| pair.split_once('=').unwrap());
    json!({"opcode": opcode, "operands": Value::from_iter(operands), "attributes": attributes})
}

fn tensor(dtype: &str, shape: &[usize]) -> Value {
    json!({"dtype": dtype, "shape": shape})
}

fn holding(dtype: &str, shape: &[usize], data: Value) -> Value {
    json!({"dtype": dtype, "shape": shape, "data": data})
}

/// A program whose result is `y`.
fn program(tensors: Value, commands: &[Value]) -> Value {
    json!({"abi_version": "0.2", "target": "any", "tensors": tensors, "commands": commands, "outputs": ["y"]})
}

fn parse(program: &Value) -> CommandBuffer {
    CommandBuffer::from_json(&program.to_string()).unwrap_or_else(|error| panic!("{error}\n{program}"))
}

/// Runs `check` on the same `cases` values every time.
fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
