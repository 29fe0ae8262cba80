//! The stages of a plugin whose executables also run on simulators that are not ours.

use crate::{Board, SIMULATOR, fit, timing};
use merlin_buffer::passes::forms;
use merlin_codegen::{Record, artifact};
use merlin_plugin::external::{self, COMMAND, Simulator};
use merlin_plugin::{Context, Description, Error, Execution, Result, Run, TargetOption};
use std::ffi::OsString;

/// What a plugin offers if it uses [`compile_for`](crate::compile_for), `artifact::emit` and [`run_on`].
/// `latency` is that of its model of main memory.
pub fn description_with(simulators: &[&str], mut options: Vec<TargetOption>, latency: u32) -> Description {
    options.extend(timing::options(latency));
    options.extend([artifact::codegen_option(), external::rtl_option()]);
    Description {
        emits: artifact::EMITS.map(String::from).into(),
        simulators: [&[SIMULATOR], simulators, &[COMMAND]].concat().into_iter().map(String::from).collect(),
        options,
        links_kernels: true,
        keeps: [forms::UPDATE, forms::SCAN, forms::RESCALE].map(String::from).into(),
        ..crate::description()
    }
}

/// A plugin's whole `run` stage. It refuses an ELF for other hardware, and runs any other on `board`, on a command of
/// the user's, or on the simulator that `named` knows.
pub fn run_on(
    hardware: &Record,
    board: &impl Board,
    context: &Context,
    request: &Run,
    named: impl FnOnce(&str) -> Option<Result<Simulator>>,
) -> Result<Execution> {
    for warning in fit::check_hardware(hardware, &request.artifact.contents)? {
        context.host.log(tracing::Level::WARN, &warning);
    }
    let name = request.simulator.as_str();
    if name == SIMULATOR {
        return crate::run(board, context, request);
    }
    let simulator = match name.split_once(':').unwrap_or((name, "")) {
        (COMMAND, template) => Some(Simulator::from_template(context, template)),
        (name, "") => named(name),
        _ => None,
    };
    let unknown = || Error::refused(format!("there is no simulator {name:?}; only `{COMMAND}:` takes an argument"));
    simulator.ok_or_else(unknown)??.run(context, &request.artifact)
}

/// An environment variable that says where a simulator is. An empty one counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
