//! Certifies cases: takes each up the ladder of tiers, in parallel, and records what ran.

mod case;
pub mod conformance;
pub mod discover;
pub mod junit;
mod keys;
mod ladder;
mod manifest;
mod policy;
pub mod spelling;
mod stimulus;
mod stored;
pub mod summary;
mod trial;

pub use case::Case;
pub use ladder::Ladder;
pub use trial::Bench;

use crate::interrupt;
use crate::terminal::Terminal;
use merlin_plugin::Host;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// That of a main thread, so that what `merlin run` can do, a worker can.
const STACK_BYTES: usize = 8 << 20;

/// The results are in the order of the cases, however the work was shared.
pub fn run(
    bench: &Bench,
    cases: &[Case],
    jobs: NonZeroUsize,
    terminal: &Terminal,
) -> std::io::Result<Vec<merlin_certification::Case>> {
    let results: Vec<_> = cases.iter().map(|_| OnceLock::new()).collect();
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in turns.take_while(|&at| at < cases.len() && !interrupt::has_come()) {
            results[index].get_or_init(|| bench.judge(&cases[index]));
            terminal.progress(done.fetch_add(1, Ordering::Relaxed) as u64 + 1, cases.len() as u64, "gating");
        }
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).map(drop);
        (0..jobs.get().min(cases.len())).try_for_each(spawn)
    })?;
    interrupt::check()?;
    Ok(results.into_iter().map(|result| result.into_inner().expect("a worker took every case")).collect())
}
