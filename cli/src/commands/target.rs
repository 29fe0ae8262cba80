//! `merlin target list` and `merlin target show`. Neither runs a home's code.

use crate::table::{self, Column, printable};
use crate::{files, request};
use anyhow::Result;
use merlin_contracts::{ComputeUnit, Facts, MANIFEST_FILE, NativePlugin};
use merlin_registry::{Home, Origin, PATH_VARIABLE, Package, Registry};
use serde::Serialize;
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Show {
    /// A name from `merlin target list`
    name: String,
    /// Print JSON, with the whole contract
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    origin: &'static str,
    home: Option<String>,
    shadowed: bool,
    trusted: bool,
    /// Whether its folder has no contract, so that the bundled one serves.
    borrows_contract: bool,
    /// Why it won or lost, if another home has its name.
    reason: Option<String>,
}

impl<'a> Entry<'a> {
    fn new(registry: &Registry, home: &'a Home) -> Self {
        let winner = registry.hidden_by(home);
        let rival = || registry.homes().iter().filter(|other| other.name() == home.name()).nth(1);
        let reason = match winner {
            Some(winner) => Some(format!("hidden by an earlier home: {}", precedence(winner, home))),
            None => rival().map(|rival| format!("wins: {}", precedence(home, rival))),
        };
        Self {
            name: home.name(),
            origin: origin(home),
            home: home.origin.folder().map(|folder| folder.display().to_string()),
            shadowed: winner.is_some(),
            trusted: home.is_trusted(),
            borrows_contract: home.borrows_contract(),
            reason,
        }
    }

    fn note(&self) -> String {
        let borrowed = self.borrows_contract.then_some("on the bundled contract");
        let notes = [self.reason.as_deref(), borrowed, (!self.trusted).then_some("not trusted to run code")];
        notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

fn origin(home: &Home) -> &'static str {
    match home.origin {
        Origin::SearchPath(_) => PATH_VARIABLE,
        Origin::Fetched(_) => "fetched",
        Origin::Bundled(_) => "bundled",
    }
}

fn precedence(winner: &Home, loser: &Home) -> String {
    match (&winner.origin, &loser.origin) {
        (Origin::SearchPath(_), Origin::SearchPath(_)) => format!("{PATH_VARIABLE} is read from the left"),
        (Origin::Fetched(_), Origin::Fetched(_)) => "the folder named after the target comes first".into(),
        _ => format!("{} comes before {}", origin(winner), origin(loser)),
    }
}

pub fn list_targets(json: bool) -> Result<ExitCode> {
    let registry = request::registry()?;
    let entries: Vec<_> = registry.homes().iter().map(|home| Entry::new(&registry, home)).collect();
    for broken in registry.broken() {
        tracing::warn!("{}", printable(&broken.problem));
    }
    if json {
        files::print_json(&json!({ "targets": entries }))?;
    } else {
        files::print(table::render(vec![
            Column::text("target", entries.iter().map(|entry| entry.name)),
            Column::text("from", entries.iter().map(|entry| entry.origin)),
            Column::text("home", entries.iter().map(|entry| entry.home.as_deref().unwrap_or_default())),
            Column::text("note", entries.iter().map(Entry::note)),
        ]))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn show_target(arguments: &Show) -> Result<ExitCode> {
    let registry = request::registry()?;
    let home = registry.resolve(&arguments.name)?;
    let (entry, contract, binding) = (Entry::new(&registry, home), &home.contract, registry.bind(home));
    let facts = binding.as_ref().map_or_else(|_| home.facts(), |binding| binding.facts())?;
    let backend = binding.map(|binding| match (&binding.backend.origin, &contract.native_plugin) {
        (Origin::Bundled(_), _) | (_, None) => format!("bundled {}", binding.backend.name()),
        (_, Some(NativePlugin::Library(file))) => format!("library {}", file.display()),
        (_, Some(NativePlugin::Cargo(folder))) => format!("Cargo package {}", folder.display()),
    });
    let package = home.origin.folder().and_then(Package::find);
    let package = package.map(|folder| folder.join(MANIFEST_FILE).display().to_string());
    if arguments.json {
        let mut object = serde_json::to_value(&entry)?;
        object["backend"] = json!(backend.as_ref().ok());
        object["package"] = json!(package);
        object["contract"] = serde_json::to_value(contract)?;
        object["facts"] = json!(facts);
        files::print_json(&object)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut rows = vec![
        ("target", entry.name.to_owned()),
        ("version", contract.version.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("family", contract.family.clone().unwrap_or_default()),
        ("from", entry.origin.into()),
        ("home", entry.home.clone().unwrap_or_default()),
        ("note", entry.note()),
        ("backend", backend.unwrap_or_else(|error| format!("none: {error}"))),
        ("package", package.unwrap_or_default()),
        ("ops", contract.capabilities.as_ref().map(|all| all.ops.join(", ")).unwrap_or_default()),
    ];
    rows.extend(contract.compute_units.iter().map(|unit| ("unit", describe(unit))));
    rows.extend(facts.iter().flat_map(sizes));
    rows.retain(|(_, value)| !value.is_empty());
    files::print(rows.iter().map(|(key, value)| format!("{key:9}{}\n", printable(value))).collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}

fn describe(unit: &ComputeUnit) -> String {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let families: Vec<_> = unit.semantic_capabilities.iter().map(|ability| word(json!(ability.family))).collect();
    let lists = [("ops", &unit.ops), ("families", &families), ("dtypes", &unit.dtypes), ("contains", &unit.contains)];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty());
    let details: String = lists.map(|(label, list)| format!("; {label} {}", list.join(", "))).collect();
    format!("{} ({}){details}", unit.name, word(json!(unit.kind)))
}

fn sizes(facts: &Facts) -> impl Iterator<Item = (&'static str, String)> {
    let arrays = facts.arrays.iter().map(|array| ("array", format!("{}: {} x {}", array.name, array.rows, array.cols)));
    arrays.chain(facts.memories.iter().map(|memory| ("memory", format!("{}: {} bytes", memory.name, memory.bytes))))
}
