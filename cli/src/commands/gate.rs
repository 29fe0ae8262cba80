//! `merlin gate` and `merlin target test`, which differ only in where their cases come from.

use super::print_json;
use crate::arguments::{self, Common, Usage};
use crate::backend::Backend;
use crate::backend::champion::Subject;
use crate::certify::{self, Bench, Case, Ladder, conformance, discover, junit, summary};
use crate::files::{self, Naming};
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use clap::Args;
use merlin_certification::{FORMAT_VERSION, Record, Status, Tier};
use merlin_contracts::Contract;
use serde::Deserialize;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{iter, thread};

/// The flags that come with those of `run`, and that a gate refuses.
const NOT_FOR_GATES: [&str; 5] = ["no_verify", "labels", "csv", "report", "trace"];

#[derive(Args)]
#[command(
    after_help = "Example:\n  merlin gate capsules/ --target gemmini --junit gate.xml",
    mut_arg("program", |arg| arg.index(1).value_name("PATH").help("A case or a folder of cases")),
    mut_args(|arg| if NOT_FOR_GATES.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg })
)]
pub struct Gate {
    #[command(flatten)]
    common: Common,
    /// More of the same
    #[arg(index = 2, value_name = "PATH")]
    more: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args)]
#[command(after_help = "Example:\n  merlin target test gemmini --set dim=8")]
pub struct Test {
    /// A name from `merlin target list`
    name: String,
    /// `bundled` to pass over the home's champion package, or the folder of a package to use instead
    #[arg(long, value_name = "bundled|DIR")]
    backend: Option<PathBuf>,
    /// Set one of the target's options
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = arguments::setting)]
    settings: Vec<(String, String)>,
    /// Print the certification record instead of the tables
    #[arg(long)]
    json: bool,
    /// Stop each run of a simulator after this many seconds
    #[arg(long, value_name = "S", default_value = "600", value_parser = arguments::seconds)]
    timeout: Duration,
    /// Keep the cases there as command buffers, to compile or gate one by one
    #[arg(long, value_name = "DIR")]
    keep_cases: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args)]
struct Flags {
    /// The tiers that must run and pass, such as L0,L1,L2 [default: those that need no outside simulator]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = tier)]
    tiers: Vec<Tier>,
    /// Also run on this simulator, as the tier that the contract gives it, or else as L2
    #[arg(long, value_name = "NAME")]
    sim: Option<String>,
    /// How many seeded full-range samples follow the default inputs
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u16).range(..=1000))]
    samples: u16,
    /// The seed of those samples
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// Take only every n-th case, starting with the i-th, from 1/n to n/n
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
    /// How many cases run at once [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Write JUnit XML there
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the certification record there
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

pub fn gate(Gate { common, more, flags }: &Gate, terminal: &Terminal) -> Result<ExitCode> {
    ensure!(!common.no_verify, Usage("a gate always verifies; use `merlin run --no-verify`".into()));
    ensure!(common.labels.is_none(), Usage("a gate reports no accuracy; give --labels to `merlin run`".into()));
    ensure!(
        [&common.exports.csv, &common.exports.report, &common.exports.trace].iter().all(|file| file.is_none()),
        Usage("a gate writes --record and --junit; give --csv, --report and --trace to `merlin run`".into())
    );
    let quiet = terminal.without_progress();
    let backend = Backend::open(common, &quiet)?;
    let cases = discover::cases(iter::once(&common.program).chain(more), &backend.description.sources)?;
    let record = flags.certify(common, &backend, cases, terminal)?;
    flags.conclude(&record, common.json, terminal)
}

pub fn test(arguments: &Test, terminal: &Terminal) -> Result<ExitCode> {
    let Test { name, backend, settings, json, timeout, keep_cases, flags } = arguments;
    let common = Common {
        target: name.clone(),
        backend: backend.clone(),
        settings: settings.clone(),
        timeout: *timeout,
        json: *json,
        ..Common::default()
    };
    let quiet = terminal.without_progress();
    let backend = Backend::open(&common, &quiet)?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let folder = keep_cases.as_deref().unwrap_or(scratch.path());
    let (cases, selection) = conformance::select(&contract(&backend)?, folder)?;
    ensure!(
        !cases.is_empty(),
        "the {name} contract claims nothing that the suite can test; give its compute_units `ops` and `dtypes`"
    );
    let mut record = flags.certify(&common, &backend, cases, terminal)?;
    selection.annotate(&mut record, folder);
    flags.conclude(&record, *json, terminal)
}

/// The contract as the plugin receives it.
fn contract(backend: &Backend) -> Result<Contract> {
    let target = backend.context().target;
    Contract::deserialize(&target.contract).with_context(|| format!("the {} contract", target.name))
}

impl Flags {
    fn certify(&self, common: &Common, backend: &Backend, cases: Vec<Case>, terminal: &Terminal) -> Result<Record> {
        self.sim.iter().try_for_each(|simulator| backend.check_simulator(simulator))?;
        let contract = contract(backend)?;
        let ladder = Ladder::new(backend, &contract, &self.tiers, self.sim.as_deref())?;
        // A long run should not end in a report that has nowhere to go.
        let reports = || self.junit.iter().chain(&self.record).map(PathBuf::as_path);
        cases.iter().for_each(|case| files::note_read(&case.program));
        files::check(reports().map(|file| (file, Naming::Report)))?;
        reports().filter_map(|file| file.parent()).try_for_each(files::create_folder)?;

        // Only a record can certify, and a fresh copy may take long to build.
        let subject = if self.record.is_some() || common.json { Subject::of(common, backend)? } else { None };
        let arguments = subject.as_ref().map_or_else(|| common.clone(), |subject| subject.arguments(common));
        let (index, count) = self.shard.unwrap_or((1, 1));
        let cases_in_all_shards = self.shard.map(|_| cases.len());
        let cases: Vec<_> = cases.into_iter().skip(index - 1).step_by(count).collect();
        let bench = Bench {
            arguments: &arguments,
            backend,
            contract: &contract,
            ladder: &ladder,
            terminal: &terminal.without_progress(),
            seed: self.seed,
            samples: self.samples.into(),
        };
        let jobs = self.jobs.or(thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let mut cases = certify::run(&bench, &cases, jobs, terminal).context("cannot start a thread; lower --jobs")?;
        if let Some(subject) = &subject {
            let problems = cases.iter_mut().flat_map(|case| &mut case.problems);
            problems.for_each(|problem| *problem = subject.in_users_terms(problem));
        }
        Ok(Record {
            format_version: FORMAT_VERSION,
            merlin_version: env!("CARGO_PKG_VERSION").into(),
            target: common.target.clone(),
            package: subject.as_ref().map(|subject| subject.identity.id.clone()),
            package_sha256: subject.as_ref().map(|subject| subject.identity.sha256.clone()),
            outside_programs: subject.as_ref().map(Subject::outside_programs).transpose()?,
            options: common.settings.iter().cloned().collect(),
            approximate: common.approximate,
            layer: common.layer.clone(),
            status: Status::weakest(&cases),
            tiers: ladder.tiers(),
            seed: self.seed,
            shard: self.shard.map(|(index, count)| format!("{index}/{count}")),
            cases_in_all_shards,
            cases,
            never: Vec::new(),
            not_yet: Vec::new(),
        })
    }

    fn conclude(&self, record: &Record, json: bool, terminal: &Terminal) -> Result<ExitCode> {
        terminal.clear();
        let mut reports = Vec::new();
        if let Some(file) = &self.record {
            reports.push((file.clone(), (serde_json::to_string_pretty(record)? + "\n").into_bytes()));
        }
        if let Some(file) = &self.junit {
            reports.push((file.clone(), junit::render(record)?));
        }
        files::write_as(Naming::Report, &reports)?;
        if json {
            print_json(record)?;
        } else {
            files::print(summary::render(record))?;
        }
        let failures = record.cases.iter().filter(|case| !case.status.is_success()).count();
        ensure!(failures == 0, "{failures} of {} cases did not pass", record.cases.len());
        Ok(ExitCode::SUCCESS)
    }
}

fn tier(text: &str) -> Result<Tier, &'static str> {
    let is_named = |tier: &Tier| tier.to_string().eq_ignore_ascii_case(text.trim());
    Tier::ALL.into_iter().find(is_named).ok_or("expected tiers from L0 to L5")
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers.filter(|&(index, count)| (1..=count).contains(&index)).ok_or("expected I/N, from 1/N to N/N")
}
