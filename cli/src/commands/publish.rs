//! `merlin target publish`, which is also `merlin-target-publish`.

use crate::flags::seconds;
use crate::table::{self, Column};
use crate::terminal::Terminal;
use crate::{files, request};
use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use merlin_contracts::{CONTRACT_FILE, FACTS_FILE};
use merlin_registry::publish::{Candidate, Certificate, Destination, Index, Outcome, Release, Shelf};
use merlin_registry::{Omission, Package, Places};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const DRY_RUN: &str = "dry run: nothing was written; add --execute";

#[derive(Args)]
#[command(
    after_help = "Example:\n  merlin-target-publish publish --target gemmini --remote ../gemmini-mlir.git --execute"
)]
pub struct Publish {
    #[arg(value_enum, default_value = "publish")]
    action: Action,
    /// The target whose packages these are
    #[arg(short, long, value_name = "NAME")]
    target: String,
    /// The package [default: the first that `inspect` lists]
    #[arg(long, value_name = "ID")]
    champion: Option<String>,
    /// The repository to push to [default: MERLIN_PUBLISH_REMOTE_<TARGET>, then the config]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// The branch to write [default: `baseline` or `stable/<ID>`; for `index`, `main`]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Defaults for each target [default: publish.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder that holds targets/<TARGET>/<ID> [default: out/artifacts]
    #[arg(long, value_name = "DIR")]
    artifacts_root: Option<PathBuf>,
    /// For `record-cert`: a record from `merlin gate`; one for each shard
    #[arg(long = "record", value_name = "FILE", required_if_eq("action", "record-cert"))]
    records: Vec<PathBuf>,
    /// For `materialize`: the package to install
    #[arg(long, value_name = "DIR", required_if_eq("action", "materialize"))]
    source: Option<PathBuf>,
    /// Accept a package that is not certified; it is published as unverified
    #[arg(long)]
    no_gate: bool,
    /// Do not build a fresh copy before pushing
    #[arg(long)]
    no_verify_build: bool,
    /// Stop each step of that build after this many seconds
    #[arg(long, value_name = "S", default_value = "1800", value_parser = seconds)]
    build_timeout: Duration,
    /// Really write; without this, only say what would be done
    #[arg(long)]
    execute: bool,
    /// The default
    #[arg(long, conflicts_with = "execute")]
    dry_run: bool,
    /// The fingerprint that a dry run printed; a remote that is not local needs it
    #[arg(long, value_name = "FINGERPRINT")]
    confirm_push: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Push the champion as a branch and a tag
    Publish,
    /// Flag one package as the champion
    Promote,
    /// Write what `merlin gate` found into a package's manifest
    RecordCert,
    /// Install a package among the target's others
    Materialize,
    /// Write the page that lists the remote's champions
    Index,
    /// Rank the packages
    Inspect,
}

pub fn publish(arguments: &Publish, terminal: &Terminal) -> Result<ExitCode> {
    let artifacts =
        arguments.artifacts_root.clone().unwrap_or_else(|| Places::from_environment().out.join("artifacts"));
    let shelf = Shelf::new(&artifacts, &arguments.target)?;
    let (name, execute) = (arguments.champion.as_deref(), arguments.execute);
    let done = match arguments.action {
        Action::Inspect => return inspect(&shelf, name),
        Action::Publish => push(arguments, &gated(arguments, &shelf, terminal)?)?,
        Action::Index => index(arguments)?,
        Action::Promote => {
            let mut champion = gated(arguments, &shelf, terminal)?;
            files::print(format!("champion: {}\n", champion.package.id()))?;
            execute.then(|| shelf.promote(&mut champion)).transpose()?.map(|()| "promoted")
        }
        Action::RecordCert => {
            let mut champion = shelf.champion(name)?;
            let certificate = Certificate::read(&champion, &arguments.records)?;
            files::print(format!("{}: {} by {}\n", champion.package.id(), certificate.status, certificate.run))?;
            files::print(
                certificate
                    .caveats()
                    .iter()
                    .map(|caveat| format!("  {}\n", table::with_flags(caveat)))
                    .collect::<String>(),
            )?;
            execute.then(|| certificate.record(&mut champion)).transpose()?.map(|()| "recorded")
        }
        Action::Materialize => {
            let source = arguments.source.clone().unwrap_or_default();
            let left_out = left_out(&Package::open(&source)?)?;
            let folder = shelf.materialize(&source, name, execute)?;
            files::print(format!("folder: {}\n{left_out}", folder.display()))?;
            execute.then_some("installed")
        }
    };
    files::print(format!("{}\n", done.unwrap_or(DRY_RUN)))?;
    Ok(ExitCode::SUCCESS)
}

fn gated(arguments: &Publish, shelf: &Shelf, terminal: &Terminal) -> Result<Candidate> {
    let champion = shelf.champion(arguments.champion.as_deref())?;
    let id = champion.package.id();
    match champion.objection()? {
        Some(why) if arguments.no_gate => terminal.say(format_args!("warning: package {id} is unverified: {why}")),
        Some(why) => {
            bail!("package {id} is not certified: {why}; run `merlin gate` and `record-cert`, or add --no-gate")
        }
        None => {}
    }
    Ok(champion)
}

fn inspect(shelf: &Shelf, name: Option<&str>) -> Result<ExitCode> {
    let ranked = if name.is_some() { vec![shelf.champion(name)?] } else { shelf.ranked()? };
    let gate = |candidate: &Candidate| Ok(candidate.objection()?.unwrap_or("pass".into()));
    let gates = ranked.iter().map(gate).collect::<Result<Vec<_>>>()?;
    let flag = |candidate: &Candidate| candidate.flag().map_or("", |flag| if flag { "yes" } else { "no" });
    files::print(table::render(vec![
        Column::text("package", ranked.iter().map(|candidate| candidate.package.id())),
        Column::text("version", ranked.iter().map(Candidate::version)),
        Column::text("promoted", ranked.iter().map(flag)),
        Column::text("status", ranked.iter().map(Candidate::status)),
        Column::counts("cycles", ranked.iter().map(Candidate::cycles)),
        Column::text("gate", gates.iter()),
    ]))?;
    Ok(ExitCode::SUCCESS)
}

fn push(arguments: &Publish, champion: &Candidate) -> Result<Option<&'static str>> {
    let home = || home_files(&arguments.target).map_err(|error| format!("{error:#}"));
    let branch = arguments.branch.as_deref();
    let release = Release::new(champion, &destination(arguments)?, branch, env!("MERLIN_COMMIT"), home)?;
    let Release { remote, branch, tag, fingerprint, .. } = &release;
    let paths = list(release.paths()) + &left_out(&champion.package)?;
    let id = champion.package.id();
    files::print(format!(
        "package: {id}\nremote: {remote}\nbranch: {branch}\ntag: {tag}\nfingerprint: {fingerprint}\nfiles:\n{paths}"
    ))?;
    let limit = (!arguments.no_verify_build).then_some(arguments.build_timeout);
    let outcome = arguments.execute.then(|| release.publish(arguments.confirm_push.as_deref(), limit));
    Ok(outcome.transpose()?.map(describe))
}

/// Shown so that the user can tell if the package would miss one of them.
fn left_out(package: &Package) -> Result<String> {
    let section = |(omission, paths): (Omission, Vec<PathBuf>)| {
        let reason = match omission {
            Omission::Ignored => "git ignores them",
            Omission::Private => "they look private or temporary",
            Omission::Untracked => "they are not tracked",
        };
        format!("left out, since {reason}:\n{}", list(paths.iter().map(PathBuf::as_path)))
    };
    Ok(package.left_out()?.into_iter().map(section).collect())
}

fn list<'a>(paths: impl Iterator<Item = &'a Path>) -> String {
    paths.map(|path| format!("  {}\n", table::printable(&path.to_string_lossy()))).collect()
}

fn index(arguments: &Publish) -> Result<Option<&'static str>> {
    let index = Index::new(&destination(arguments)?)?;
    let branch = arguments.branch.as_deref().unwrap_or("main");
    files::print(format!(
        "{}\nremote: {}\nbranch: {branch}\nfingerprint: {}\n",
        index.page, index.remote, index.fingerprint
    ))?;
    let outcome = arguments.execute.then(|| index.publish(branch, arguments.confirm_push.as_deref()));
    Ok(outcome.transpose()?.map(describe))
}

fn destination(arguments: &Publish) -> Result<Destination> {
    Ok(Destination::new(&arguments.target, arguments.remote.as_deref(), arguments.config.as_deref())?)
}

fn describe(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pushed => "published",
        Outcome::Unchanged => "unchanged: the remote has this already",
    }
}

/// The contract and facts that the package was used with here. Whoever fetches them gets the bundled plugin.
fn home_files(target: &str) -> Result<Vec<(&'static str, String)>> {
    let registry = request::registry()?;
    let home = registry.resolve(target)?;
    let mut contract = home.contract.clone();
    if contract.native_plugin.take().is_some() && registry.bundled(target).is_none() {
        bail!("{target}'s plugin is not bundled; copy the target's home into the package");
    }
    let mut files = vec![(CONTRACT_FILE, serde_yaml::to_string(&contract)?)];
    let own = home.origin.files();
    if own.root().is_some() && own.has(FACTS_FILE) {
        files.push((FACTS_FILE, own.parse(FACTS_FILE, |text| Ok(text.into()))?));
    }
    Ok(files)
}
