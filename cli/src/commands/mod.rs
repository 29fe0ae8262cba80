//! One function for each command. Each returns the process's exit status.

mod build;
mod compile;
mod contract;
mod doctor;
mod fetch;
mod gate;
mod lit;
mod manual;
mod new;
mod publish;
mod quantize;
mod run;
mod target;
mod whole;

pub use build::{Build, build_target};
pub use compile::compile;
pub use contract::{ContractCommand, Evidence, contract, derived_file, evidence};
pub use doctor::doctor;
pub use fetch::{Fetch, Trust, fetch_target, trust_target};
pub use gate::{Gate, Test, gate, test};
pub use lit::{Lit, lit};
pub use manual::{completions, man};
pub use new::{New, Sdk, new_target, supply_sdk};
pub use publish::{Publish, publish};
pub use quantize::{Quantize, quantize};
pub use run::run;
pub use target::{Show, list_targets, show_target};

use crate::arguments::Common;
use crate::files;
use crate::report::{Report, Status, exports, view};
use crate::terminal::Terminal;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::process::ExitCode;

/// Exports and prints a report, and fails if it holds a mismatch or a hazard.
fn conclude(report: &Report, arguments: &Common, terminal: &Terminal) -> Result<ExitCode> {
    terminal.clear();
    exports::write(arguments, report)?;
    if arguments.json {
        print_json(report)?;
    } else {
        files::print(report.to_string())?;
    }
    let hazards = view::hazards(&report.hazards);
    ensure!(report.status != Status::Mismatch, view::mismatches(report) + &hazards);
    ensure!(report.status != Status::Hazard, "the program relies on what the hardware does not guarantee{hazards}");
    Ok(ExitCode::SUCCESS)
}

fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(files::print(serde_json::to_string_pretty(value)? + "\n")?)
}
