//! The kernel's entry, which calls each region's function with its memory.

use super::plan::Storage;
use crate::ir::{Address, Argument, Base, Builder, Function, FunctionKind};
use merlin_buffer::Verified;
use std::collections::{BTreeMap, BTreeSet};

/// The time that LLVM takes to allocate registers grows with the square of a function's calls.
const MOST_CALLS: usize = 256;

pub(super) struct Call {
    pub function: String,
    pub arguments: Vec<Storage>,
}

/// The entry comes last. Before it are the functions among which a deep program's calls are divided.
pub(super) fn entry(name: &str, program: &Verified, mut calls: Vec<Call>) -> Vec<Function> {
    let (inputs, mut functions) = (program.inputs().len(), Vec::new());
    while calls.len() > MOST_CALLS {
        let group = |calls: &[Call]| {
            let position = |storage: &Storage| if let Storage::Argument(at) = *storage { Some(at) } else { None };
            let used: BTreeSet<_> = calls.iter().flat_map(|call| &call.arguments).filter_map(position).collect();
            let (function, code) = (format!("layers{}", functions.len()), caller(calls, used.iter().copied(), inputs));
            functions.push(code.finish(&function, FunctionKind::Layer, "Some of the layers, in order."));
            Call { function, arguments: used.into_iter().map(Storage::Argument).collect() }
        };
        calls = calls.chunks(MOST_CALLS).map(group).collect();
    }
    let summary = "Takes the inputs, then the results: dense, row-major and aligned to 64 bytes.";
    let code = caller(&calls, 0..inputs + program.results().len(), inputs);
    functions.push(code.finish(name, FunctionKind::Entry, summary));
    functions
}

/// Its parameters are the kernel's arguments at `positions`. Those below `inputs` are only read.
fn caller(calls: &[Call], positions: impl Iterator<Item = usize>, inputs: usize) -> Builder {
    let mut code = Builder::default();
    let parameter = |at: usize| (at, code.pointer_parameter(if at < inputs { "in" } else { "out" }, at >= inputs));
    let parameters: BTreeMap<_, _> = positions.map(parameter).collect();
    let address = |storage: &Storage| match storage {
        Storage::Argument(position) => parameters[position].clone(),
        Storage::Constant(number) => Address::of(Base::Constant(*number)),
        Storage::Arena(offset) => Address::of(Base::Arena).plus(*offset),
    };
    for Call { function, arguments } in calls {
        code.call(function, arguments.iter().map(address).map(Argument::Address).collect::<Vec<_>>());
    }
    code
}
