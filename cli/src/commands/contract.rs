//! `merlin contract` and `merlin target evidence`. None of them runs a home's code.

use crate::files::Naming;
use crate::table::printable;
use crate::terminal::Terminal;
use crate::{files, request};
use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use merlin_contracts::{self as contracts, CONCEPTS_FILE, CONTRACT_FILE, Concepts, Folder, Kind, Severity};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Subcommand)]
pub enum ContractCommand {
    /// Report every problem of files, homes or packages
    #[command(after_help = "Example:\n  merlin contract validate --strict .")]
    Validate(Validate),
    /// Print the contract that a home's residual and facts make
    #[command(after_help = "Example:\n  merlin contract derive my-npu-mlir --write")]
    Derive(Make),
    /// Print the contract that a home's overlay makes of its base's
    #[command(after_help = "Example:\n  merlin contract compose my-board --check")]
    Compose {
        #[command(flatten)]
        make: Make,
        /// The base's home [default: the one beside HOME, or the target of that name]
        #[arg(long, value_name = "DIR")]
        base: Option<PathBuf>,
    },
    /// Print the facts that a gemmini_params.h gives
    #[command(after_help = "Example:\n  merlin contract facts gemmini_params.h -o facts.json")]
    Facts {
        /// The header that Gemmini's generator wrote
        header: PathBuf,
        /// Write them there instead
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Print the JSON Schema of a kind of file
    #[command(after_help = "Example:\n  merlin contract schema residual")]
    Schema {
        /// The kind of file
        #[arg(default_value = Kind::Contract.name(), value_parser = kind())]
        kind: Kind,
    },
}

#[derive(Args)]
pub struct Validate {
    /// Files, homes, packages, or folders of them
    #[arg(value_name = "PATH", required_unless_present = "bundled")]
    paths: Vec<PathBuf>,
    /// Check the homes that are built into merlin
    #[arg(long)]
    bundled: bool,
    /// Make every warning an error
    #[arg(long)]
    strict: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Add GitHub annotations [default: when GITHUB_ACTIONS is true]
    #[arg(long, conflicts_with = "json")]
    github: bool,
}

#[derive(Args)]
pub struct Make {
    /// A home's folder, or a name from `merlin target list`
    home: PathBuf,
    /// Fail unless the home's contract says the same
    #[arg(long)]
    check: bool,
    /// Replace the home's contract
    #[arg(long, conflicts_with = "check")]
    write: bool,
}

#[derive(Args)]
pub struct Evidence {
    /// A name from `merlin target list`, a home's folder, or a file of concepts
    target: PathBuf,
    /// The hardware's source tree
    source: PathBuf,
    /// Write the report there instead, such as evidence_report.md
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Give JSON instead of Markdown
    #[arg(long)]
    json: bool,
}

fn kind() -> impl TypedValueParser<Value = Kind> {
    let named = |name: String| Kind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such kind");
    PossibleValuesParser::new(Kind::ALL.map(Kind::name)).try_map(named)
}

pub fn contract(command: &ContractCommand, terminal: &Terminal) -> Result<ExitCode> {
    match command {
        ContractCommand::Validate(arguments) => return validate(arguments),
        ContractCommand::Derive(make) => derive(make)?,
        ContractCommand::Compose { make, base } => compose(make, base.as_deref(), terminal)?,
        ContractCommand::Facts { header, output } => {
            files::note_read(header);
            let params = contracts::read(header).and_then(|text| contracts::GemminiParams::from_header(&text));
            let facts = params.with_context(|| header.display().to_string())?.to_facts();
            deliver(output.as_deref(), &format!("{facts:#}\n"))?;
        }
        ContractCommand::Schema { kind } => files::print_json(&kind.schema())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn validate(arguments: &Validate) -> Result<ExitCode> {
    let mut validation = contracts::Validation::default();
    arguments.paths.iter().for_each(|path| validation.path(path, &lookup));
    for home in merlin_driver::HOMES.iter().filter(|_| arguments.bundled) {
        validation.home(&Folder::Embedded(home.files), &lookup);
    }
    if arguments.strict {
        validation.problems.iter_mut().for_each(|problem| problem.severity = Severity::Error);
    }
    let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| validation.count(severity));
    let (checked, problems) = (validation.files.len(), &validation.problems);
    if arguments.json {
        files::print_json(&serde_json::json!({
            "valid": errors == 0, "files": checked, "errors": errors, "warnings": warnings, "problems": problems,
        }))?;
    } else {
        let mut text: String = problems.iter().map(|problem| printable(&problem.to_string()) + "\n").collect();
        if arguments.github || std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
            text.extend(problems.iter().map(|problem| printable(&problem.to_annotation()) + "\n"));
        }
        let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let [checked, errors, warnings] = [count(checked, "file"), count(errors, "error"), count(warnings, "warning")];
        files::print(format!("{text}{checked} checked: {errors}, {warnings}\n"))?;
    }
    Ok(ExitCode::from(u8::from(errors > 0)))
}

fn derive(make: &Make) -> Result<()> {
    let home = open(&make.home)?;
    let contract = contracts::derive(&home, &lookup)?;
    if make.check {
        return compare(&home, &contract, "the residual");
    }
    if make.write {
        return write(&home, &[(CONTRACT_FILE, crate::scaffold::derived_file(&contract)?)]);
    }
    deliver(None, &serde_yaml::to_string(&contract)?)
}

fn compose(make: &Make, base: Option<&Path>, terminal: &Terminal) -> Result<()> {
    let home = open(&make.home)?;
    let composition = contracts::compose(&home, base.map(open).transpose()?, &lookup)?;
    let revision = composition.base.root().and_then(revision);
    if let (Some(pinned), Some(found)) = (&composition.extends.commit, &revision) {
        ensure!(
            found.starts_with(&pinned.to_lowercase()),
            "{}: it extends {} at {pinned}, but {} is at {found}; check that commit out, or change `extends.commit`",
            home.path(contracts::PROVIDER_FILE).display(),
            composition.extends.target,
            composition.base.path("").display(),
        );
    }
    if make.check {
        composition.stale_lock(&home)?.iter().for_each(|change| terminal.say(format_args!("warning: {change}")));
        compare(&home, &composition.contract, "the overlay")
    } else if make.write {
        write(&home, &composition.files(revision.as_deref())?)
    } else {
        deliver(None, &serde_yaml::to_string(&composition.contract)?)
    }
}

/// The commit that a folder is at, if it is the root of a checkout.
fn revision(folder: &Path) -> Option<String> {
    Some(git2::Repository::open(folder).ok()?.head().ok()?.target()?.to_string())
}

fn compare(home: &Folder, made: &serde_yaml::Value, source: &str) -> Result<()> {
    let contract = home.parse(CONTRACT_FILE, contracts::document)?;
    let faults: Vec<_> = contracts::differences(&contract, made).iter().map(|found| found.describe(source)).collect();
    let file = home.path(CONTRACT_FILE);
    ensure!(faults.is_empty(), "{} is out of date; --write replaces it\n  {}", file.display(), faults.join("\n  "));
    deliver(None, &format!("{} is up to date\n", file.display()))
}

fn write(home: &Folder, contents: &[(&str, String)]) -> Result<()> {
    let root = home.root().context("a bundled home cannot be changed; name a home's folder")?.canonicalize()?;
    for (file, _) in contents {
        let path = home.path(file);
        let inside = path.ancestors().find_map(|path| path.canonicalize().ok()).is_none_or(|to| to.starts_with(&root));
        ensure!(inside, "{} leaves the home through a symbolic link", path.display());
    }
    for (file, text) in contents {
        files::write_as(Naming::Named("yaml"), &[(home.path(file), text)])?;
        deliver(None, &format!("wrote {}\n", home.path(file).display()))?;
    }
    Ok(())
}

pub fn evidence(arguments: &Evidence) -> Result<ExitCode> {
    let Evidence { target, source, output, json } = arguments;
    let concepts = if target.is_file() {
        files::note_read(target);
        contracts::read(target).and_then(|text| Concepts::from_yaml(&text)).context(target.display().to_string())?
    } else {
        // A name comes first, because a hardware checkout is often a folder of the target's name.
        let name = target.to_string_lossy();
        let bundled = request::registry().ok().and_then(|registry| Some(registry.bundled(&name)?.origin.files()));
        let home = [lookup(&name), bundled].into_iter().flatten().find(|home| home.has(CONCEPTS_FILE));
        home.map_or_else(|| open(target), Ok)?.parse(CONCEPTS_FILE, Concepts::from_yaml)?
    };
    let evidence = concepts.search(source)?;
    let report = if *json { serde_json::to_string_pretty(&evidence)? + "\n" } else { evidence.to_markdown() };
    let is_searched = |file: &&PathBuf| {
        file.canonicalize().is_ok_and(|file| source.canonicalize().is_ok_and(|it| file.starts_with(it)))
    };
    match output.as_ref().filter(is_searched) {
        // The search read whatever is there, so only an earlier report may go.
        Some(file) => files::write(file, report.as_bytes())?,
        None => deliver(output.as_deref(), &report)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn deliver(output: Option<&Path>, text: &str) -> Result<()> {
    match output.filter(|&path| path != Path::new("-")) {
        Some(path) => files::write_as(Naming::Report, &[(path.into(), text)]),
        None => Ok(files::print(text)?),
    }
}

fn open(home: &Path) -> Result<Folder> {
    if home.is_dir() {
        return Ok(Folder::at(home));
    }
    let Some(folder) = lookup(&home.to_string_lossy()) else {
        bail!("{} is neither a home's folder nor a name from `merlin target list`", home.display());
    };
    Ok(folder)
}

fn lookup(name: &str) -> Option<Folder> {
    Some(request::registry().ok()?.resolve(name).ok()?.origin.files())
}
