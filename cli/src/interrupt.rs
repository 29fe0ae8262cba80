//! Ctrl-C, SIGTERM and SIGHUP: stops every process that we started, lets the work unwind, and dies of the signal.
//!
//! Temporary files are removed by their owners, plugins among them, as the failure of a stopped tool passes through.

use merlin_plugin::external::process;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{fs, io, panic, thread};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static UNWOUND: AtomicBool = AtomicBool::new(false);
static POSTPONED: Mutex<()> = Mutex::new(());
static SCRATCH: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Lives as long as the work. After a signal, dropping it waits for the process to die.
pub struct Watch(());

impl Watch {
    pub fn start() -> Self {
        // Without handlers a signal still ends the process, only less tidily.
        _ = listen();
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        UNWOUND.store(true, SeqCst);
        while has_come() {
            thread::park();
        }
    }
}

pub fn has_come() -> bool {
    INTERRUPTED.load(SeqCst)
}

/// Fails after a signal, so that what a stopped tool caused is never taken for a result.
pub fn check() -> io::Result<()> {
    if has_come() { Err(io::Error::other("interrupted")) } else { Ok(()) }
}

/// As [`check`], for a callback that cannot fail. It unwinds without a message.
pub fn checkpoint() {
    if has_come() {
        panic::resume_unwind(Box::new(()));
    }
}

/// The process does not die of a signal while this is held.
pub fn postpone() -> MutexGuard<'static, ()> {
    POSTPONED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names the folder to remove if the work cannot unwind, as when it waits for a server; or takes the name back.
pub fn remove_if_stuck(folder: Option<&Path>) {
    *scratch() = folder.map(Path::to_owned);
}

fn scratch() -> MutexGuard<'static, Option<PathBuf>> {
    SCRATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn listen() -> io::Result<()> {
    let wanted = not_ignored(&[SIGHUP, SIGINT, SIGTERM]);
    process::adopt_orphans();
    let mut signals = Signals::new::<_, i32>([])?;
    let handle = signals.handle();
    thread::Builder::new().spawn(move || signals.forever().next().map(die))?;
    wanted.into_iter().try_for_each(|signal| {
        handle.add_signal(signal)?;
        // Set in the handler itself, since a tool that got the same Ctrl-C may fail before the thread wakes.
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED)).map(drop)
    })
}

/// `nohup`, and a script's `&`, start a program with some signals ignored, and they must stay so.
fn not_ignored(signals: &[i32]) -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signals.iter().copied().filter(|signal| mask.unwrap_or(0) & (1 << (signal - 1)) == 0).collect()
}

fn die(signal: i32) -> io::Result<()> {
    INTERRUPTED.store(true, SeqCst);
    process::stop_all(|| UNWOUND.load(SeqCst));
    // Both are held until the end, so that work which wakes now cannot go on to use the folder.
    let (_writes, scratch) = (postpone(), scratch());
    _ = scratch.as_ref().filter(|_| !UNWOUND.load(SeqCst)).map(fs::remove_dir_all);
    signal_hook::low_level::emulate_default_handler(signal)
}
