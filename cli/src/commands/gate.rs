//! `merlin gate` and `merlin target test`, which differ only in where their cases come from.

use crate::files::{self, Naming};
use crate::flags::{self, Common};
use crate::report::{self, junit, summary};
use crate::table::with_flags;
use crate::terminal::Terminal;
use crate::usage::Usage;
use crate::{request, usage};
use anyhow::{Result, ensure};
use clap::Args;
use merlin_driver::certify::record::{Record, Tier};
use merlin_driver::certify::{self, CaseDumps, CaseResults, GateOptions, Program, Suite};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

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
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = flags::setting)]
    settings: Vec<(String, String)>,
    /// Print the certification record instead of the tables
    #[arg(long)]
    json: bool,
    /// Stop each run of a simulator after this many seconds
    #[arg(long, value_name = "S", default_value = "600", value_parser = flags::seconds)]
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

pub fn gate(Gate { common, more, flags }: &Gate, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    ensure!(!common.no_verify, Usage("a gate always verifies; use `merlin run --no-verify`".into()));
    ensure!(common.labels.is_none(), Usage("a gate reports no accuracy; give --labels to `merlin run`".into()));
    ensure!(
        [&common.exports.csv, &common.exports.report, &common.exports.trace].iter().all(|file| file.is_none()),
        Usage("a gate writes --record and --junit; give --csv, --report and --trace to `merlin run`".into())
    );
    let session = common.open(terminal)?;
    let cases = certify::discover(&session, &[std::slice::from_ref(&common.program), more].concat())?;
    let record = certify::gate(&session, cases, &flags.options(common)?)?;
    flags.conclude(record, common.json, terminal)
}

pub fn test(arguments: &Test, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let Test { name, backend, settings, json, timeout, keep_cases, flags } = arguments;
    let common = Common {
        target: name.clone(),
        backend: backend.clone(),
        settings: settings.clone(),
        timeout: *timeout,
        json: *json,
        ..Common::default()
    };
    let session = common.open(terminal)?;
    let suite = Suite::of(&session)?;
    for (folder, case) in keep_cases.iter().flat_map(|folder| suite.cases().iter().map(move |case| (folder, case))) {
        if let Program::Buffer(buffer) = &case.program {
            let keep = request::dumps_in(folder.clone());
            keep(format!("{}.json", case.name).as_ref(), buffer.to_json().as_bytes())?;
        }
    }
    flags.conclude(suite.run(&session, &flags.options(&common)?)?, *json, terminal)
}

impl Flags {
    fn options(&self, common: &Common) -> Result<GateOptions> {
        // A long run should not end in a report that has nowhere to go.
        let reports = || self.junit.iter().chain(&self.record).map(PathBuf::as_path);
        files::check(reports().map(|file| (file, Naming::Report)))?;
        reports().filter_map(|file| file.parent()).try_for_each(files::create_folder)?;
        let dumps = |folder: PathBuf| -> CaseDumps { Box::new(move |case| request::dumps_in(folder.join(case))) };
        let results = |folder: PathBuf| -> CaseResults {
            Box::new(move |case, results| report::save(&folder.join(case), &results.outputs).map_err(usage::to_driver))
        };
        Ok(GateOptions {
            tiers: self.tiers.clone(),
            simulator: self.sim.clone(),
            samples: self.samples.into(),
            seed: self.seed,
            shard: self.shard,
            jobs: self.jobs,
            certifies: self.record.is_some() || common.json,
            inputs: request::read_inputs(&common.inputs, &common.images)?,
            dimensions: common.dimensions.clone(),
            layer: common.layer.clone(),
            compile: common.compile_options(),
            dumps: common.dump_dir.clone().map(dumps),
            results: common.save.clone().map(results),
        })
    }

    fn conclude(&self, mut record: Record, json: bool, terminal: &Terminal) -> Result<ExitCode> {
        terminal.clear();
        let problems = record.cases.iter_mut().flat_map(|case| &mut case.problems);
        problems.chain(record.not_yet.iter_mut().map(|it| &mut it.reason)).for_each(|text| *text = with_flags(text));
        let record = &record;
        let mut reports = Vec::new();
        if let Some(file) = &self.record {
            reports.push((file.clone(), (serde_json::to_string_pretty(record)? + "\n").into_bytes()));
        }
        if let Some(file) = &self.junit {
            reports.push((file.clone(), junit::render(record)?));
        }
        files::write_as(Naming::Report, &reports)?;
        if json {
            files::print_json(record)?;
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
