//! One function for each command. Each returns the process's exit status.

mod build;
mod compile;
mod contract;
mod doctor;
mod fetch;
mod gate;
mod iree;
mod lit;
mod manual;
mod new;
mod publish;
mod quantize;
mod run;
mod target;
mod whole;

pub use build::{Build, build_target};
pub use compile::{Compile, compile};
pub use contract::{ContractCommand, Evidence, contract, evidence};
pub use doctor::doctor;
pub use fetch::{Fetch, Trust, fetch_target, trust_target};
pub use gate::{Gate, Test, gate, test};
pub use iree::{IreeCommand, iree};
pub use lit::{Lit, lit};
pub use manual::{completions, man};
pub use new::{New, Sdk, new_target, supply_sdk};
pub use publish::{Publish, publish};
pub use quantize::{Quantize, quantize};
pub use run::{Run, run};
pub use target::{Show, list_targets, show_target};
