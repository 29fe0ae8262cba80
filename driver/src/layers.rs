//! Programs cut from a lowered one: a layer alone, or the whole with every layer's result exposed.

use crate::error::{Error, Result};
use merlin_buffer::{Command, CommandBuffer, Declaration, Op, Role, Tensor, Verified, distinct, passes, reference};
use std::collections::{BTreeSet, HashMap, HashSet};

const SUGGESTIONS: usize = 3;

/// The commands that go by `name`. What they read from other layers becomes their inputs.
pub fn alone(program: &Verified, name: &str) -> Result<Verified> {
    if !computing(program).any(|command| command.name() == name) {
        return Err(unknown(program, name));
    }
    let (own, others): (Vec<_>, Vec<_>) = program.commands().iter().partition(|command| command.name() == name);
    let mut wanted: HashSet<_> = others.iter().flat_map(|command| command.op.operands()).collect();
    wanted.extend(program.results().iter().map(String::as_str));

    let (mut buffer, mut outputs) = (CommandBuffer::default(), Vec::new());
    for command in own {
        for operand in command.op.operands() {
            buffer.tensors.entry(operand.into()).or_insert_with(|| match program.constant(operand) {
                Some(value) => Declaration::constant(value.clone()),
                None => Declaration::new(program.type_of(operand).clone(), Role::Input),
            });
        }
        for name in command.results() {
            let role = if wanted.contains(name) { Role::Output } else { Role::Intermediate };
            buffer.tensors.insert(name.into(), Declaration::new(program.type_of(name).clone(), role));
            outputs.extend(wanted.contains(name).then(|| name.into()));
        }
        buffer.commands.push(command.clone());
    }
    buffer.composites = program.buffer().composites.clone();
    buffer.target = program.buffer().target.clone();
    buffer.params.console_value_cap = program.buffer().params.console_value_cap;
    buffer.outputs = Some(outputs);
    // Those of other layers go.
    passes::remove_dead(&mut buffer);
    Ok(buffer.verify()?)
}

/// What the reference gives the inputs of `layer` when it runs the whole `program`.
pub fn inputs_of(layer: &Verified, program: &Verified, inputs: &[Tensor]) -> Vec<Tensor> {
    values_of(layer.inputs(), program, inputs).expect("the layer was cut from this program")
}

/// The reference's values of these tensors; `None` if the program lacks one.
pub fn values_of(names: &[String], program: &Verified, inputs: &[Tensor]) -> Option<Vec<Tensor>> {
    let mut values: HashMap<_, _> = program.inputs().iter().cloned().zip(inputs.iter().cloned()).collect();
    reference::run_observed(program, inputs, &mut |_, name, value| {
        values.extend(names.iter().find(|wanted| *wanted == name).map(|name| (name.clone(), value.clone())));
    });
    names.iter().map(|name| values.get(name).or(program.constant(name)).cloned()).collect()
}

/// The same commands, whose results are now what each layer computes, in order, and then the program's own.
pub fn exposed(program: &Verified) -> Result<Verified> {
    let mut seen = HashSet::new();
    let names = computing(program).flat_map(Command::results).chain(program.results().iter().map(String::as_str));
    let mut buffer = program.buffer().clone();
    buffer.outputs = Some(names.filter(|name| seen.insert(*name)).map(String::from).collect());
    // A digest would not say which value is wrong, nor allow a float its tolerance.
    buffer.params.console_value_cap = None;
    Ok(buffer.verify()?)
}

/// All commands but the views that only rename memory.
fn computing(program: &Verified) -> impl Iterator<Item = &Command> {
    let computes =
        |command: &&Command| !matches!(command.op, Op::View { .. }) || program.results().contains(&command.dst);
    program.commands().iter().filter(computes)
}

fn unknown(program: &Verified, name: &str) -> Error {
    let wanted = name.to_lowercase();
    let rank = |known: &str| {
        let known = known.to_lowercase();
        (!known.contains(&wanted), strsim::osa_distance(&known, &wanted))
    };
    let ranked: BTreeSet<_> = computing(program).map(|command| (rank(command.name()), command.name())).collect();
    let nearest: String = ranked.iter().take(SUGGESTIONS).map(|(_, name)| format!("\n  {}", distinct(name))).collect();
    Error::usage(format!(
        "there is no layer {name:?}. The report without «layer» lists them all; \
         a fused or folded node is not a layer of its own. The nearest names are:{nearest}"
    ))
}
