//! `merlin target`.

use super::print_json;
use crate::table::{self, Column};
use crate::{backend, files};
use anyhow::Result;
use merlin_registry::{Origin, PATH_VARIABLE};
use serde::Serialize;
use std::process::ExitCode;

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    origin: &'static str,
    home: Option<String>,
    shadowed: bool,
}

pub fn list_targets(json: bool) -> Result<ExitCode> {
    let registry = backend::registry()?;
    let entries = registry.homes().iter().map(|home| Entry {
        name: home.name(),
        origin: match home.origin {
            Origin::SearchPath(_) => PATH_VARIABLE,
            Origin::Bundled(_) => "bundled",
        },
        home: home.origin.folder().map(|folder| folder.display().to_string()),
        shadowed: registry.is_shadowed(home),
    });
    let entries: Vec<_> = entries.collect();
    if json {
        print_json(&serde_json::json!({ "targets": entries }))?;
    } else {
        let note = |entry: &Entry| if entry.shadowed { "hidden by an earlier home" } else { "" };
        files::print(table::render(vec![
            Column::text("target", entries.iter().map(|entry| entry.name)),
            Column::text("from", entries.iter().map(|entry| entry.origin)),
            Column::text("home", entries.iter().map(|entry| entry.home.as_deref().unwrap_or_default())),
            Column::text("note", entries.iter().map(note)),
        ]))?;
    }
    Ok(ExitCode::SUCCESS)
}
