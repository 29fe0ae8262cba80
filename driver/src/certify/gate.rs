//! Runs the cases of one gate side by side, and makes its record.

use super::case::Case;
use super::ladder::{self, Ladder};
use super::options::GateOptions;
use super::trial::Bench;
use crate::champion::Subject;
use crate::error::{Context, Error, Result, ensure};
use crate::frontend::{Frontend, WithoutProgress};
use crate::session::Session;
use merlin_registry::certification::{self as record, FORMAT_VERSION, Record, Status};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

/// That of a main thread, so that what one run can do, a worker can.
const STACK_BYTES: usize = 8 << 20;

/// A case that fails is no error, but an entry of the record.
pub fn gate(session: &Session, cases: Vec<Case>, options: &GateOptions) -> Result<Record> {
    options.simulator.iter().try_for_each(|simulator| session.check_simulator(simulator))?;
    let (index, count) = options.shard.unwrap_or((1, 1));
    if !(1..=count).contains(&index) {
        return Err(Error::usage(format!("there is no shard {index} of {count}")));
    }
    let contract = ladder::contract(session)?;
    let ladder = Ladder::new(session, &contract, &options.tiers, options.simulator.as_deref())?;
    let subject = if options.certifies { Subject::of(session)? } else { None };
    let mut worker = session.clone();
    worker.frontend = Arc::new(WithoutProgress(session.frontend.clone()));
    if let Some(compiler) = subject.as_ref().and_then(Subject::compiler) {
        worker.options.compiler = compiler;
    }

    let cases_in_all_shards = options.shard.map(|_| cases.len());
    let cases: Vec<_> = cases.into_iter().skip(index - 1).step_by(count).collect();
    let bench = Bench { session: &worker, options, contract: &contract, ladder: &ladder };
    let mut cases = in_parallel(&bench, &cases, &*session.frontend)?;
    if let Some(subject) = &subject {
        let problems = cases.iter_mut().flat_map(|case| &mut case.problems);
        problems.for_each(|problem| *problem = subject.in_users_terms(problem));
    }
    Ok(Record {
        format_version: FORMAT_VERSION,
        merlin_version: env!("CARGO_PKG_VERSION").into(),
        target: session.name().into(),
        package: subject.as_ref().map(|subject| subject.identity.id.clone()),
        package_sha256: subject.as_ref().map(|subject| subject.identity.sha256.clone()),
        outside_programs: subject.as_ref().map(Subject::outside_programs).transpose()?,
        options: session.options.settings.iter().cloned().collect(),
        approximate: options.compile.approximate,
        layer: options.layer.clone(),
        status: Status::weakest(&cases),
        tiers: ladder.tiers(),
        seed: options.seed,
        shard: options.shard.map(|(index, count)| format!("{index}/{count}")),
        cases_in_all_shards,
        cases,
        never: Vec::new(),
        not_yet: Vec::new(),
    })
}

/// The results are in the order of the cases, however the work was shared.
fn in_parallel(bench: &Bench, cases: &[Case], frontend: &dyn Frontend) -> Result<Vec<record::Case>> {
    let jobs = bench.options.jobs.or(thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
    let results: Vec<_> = cases.iter().map(|_| OnceLock::new()).collect();
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in turns.take_while(|&at| at < cases.len() && !frontend.cancelled()) {
            results[index].get_or_init(|| bench.judge(&cases[index]));
            frontend.progress(done.fetch_add(1, Ordering::Relaxed) as u64 + 1, cases.len() as u64, "gating");
        }
    };
    let started = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).map(drop);
        (0..jobs.get().min(cases.len())).try_for_each(spawn)
    });
    started.context("cannot start a thread; lower «jobs»")?;
    // What a stopped tool caused is never taken for a result.
    ensure!(!frontend.cancelled(), "interrupted");
    Ok(results.into_iter().map(|result| result.into_inner().expect("a worker took every case")).collect())
}
