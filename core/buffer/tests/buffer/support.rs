//! Programs written as JSON, as a bug report would be. The tests of upstream's opcodes share this.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use std::cell::Cell;

/// A command whose operands are written `key=name key=name`.
pub fn command(opcode: &str, operands: &str, attributes: Value) -> Value {
    let operands = operands.split(' ').map(|pair| pair.split_once('=').unwrap());
    json!({"opcode": opcode, "operands": Value::from_iter(operands), "attributes": attributes})
}

pub fn tensor(dtype: &str, shape: &[usize]) -> Value {
    json!({"dtype": dtype, "shape": shape})
}

pub fn holding(dtype: &str, shape: &[usize], data: Value) -> Value {
    json!({"dtype": dtype, "shape": shape, "data": data})
}

/// A program whose result is `y`.
pub fn program(tensors: Value, commands: &[Value]) -> Value {
    json!({"abi_version": "0.2", "target": "any", "tensors": tensors, "commands": commands, "outputs": ["y"]})
}

/// Runs `check` on the same `cases` values every time.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Replaces one number of each program, or one word by another from the same text. `runs` is false for a refusal.
pub fn damage(cases: u32, programs: impl Strategy<Value = Value>, runs: impl Fn(&str) -> bool) {
    let (ran, refused) = (Cell::new(0), Cell::new(0));
    let numbers = select(vec!["0", "1", "2", "3", "-1", "0.5", "4294967296", "18446744073709551615"]);
    for_all(cases, (programs, any::<(Index, Index, bool)>(), numbers), |(program, (place, other, renames), number)| {
        let text = program.to_string();
        let mut pieces: Vec<_> = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_chosen = |c: char| if renames { c.is_alphabetic() } else { c.is_ascii_digit() };
        let chosen: Vec<_> = (0..pieces.len()).filter(|&index| pieces[index].starts_with(is_chosen)).collect();
        let (old, word) = (pieces[*place.get(&chosen)], pieces[*other.get(&chosen)]);
        let new = format!("{}{}", if renames { &word[..word.len() - 1] } else { number }, &old[old.len() - 1..]);
        pieces[*place.get(&chosen)] = &new;
        let count = if runs(&pieces.concat()) { &ran } else { &refused };
        count.set(count.get() + 1);
    });
    assert!(ran.get() > 50 && refused.get() > 50, "{ran:?} ran and {refused:?} were refused");
}
