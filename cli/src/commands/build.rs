//! `merlin target build`.

use crate::table::printable;
use crate::{files, request};
use anyhow::Result;
use merlin_plugin::{Context, Host};
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
pub struct Build {
    /// The target's name
    name: String,
}

/// Does ahead of time what the first compile would do, and asks the plugin to describe itself as proof.
pub fn build_target(arguments: &Build, host: &dyn Host) -> Result<ExitCode> {
    let registry = request::registry()?;
    let home = registry.resolve(&arguments.name)?;
    let binding = registry.bind(home)?;
    binding.connect()?.describe(&Context { target: &binding.target()?, host })?;
    let state = binding.note().unwrap_or_else(|| match home.origin.folder() {
        Some(folder) => format!("the plugin of {} is built and loads", folder.display()),
        None => "its plugin is part of this merlin".into(),
    });
    files::print(printable(&format!("{} is ready: {state}", home.name())) + "\n")?;
    Ok(ExitCode::SUCCESS)
}
