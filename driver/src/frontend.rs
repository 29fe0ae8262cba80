//! What the driver asks of whoever drives it.

use crate::error::{Error, ErrorKind, Result};
use merlin_plugin::Host;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tracing::Level;

/// Takes logs and progress, and says when to stop. `()` is a front end that ignores everything.
pub trait Frontend: Host + Send {
    /// Hears of each of the user's files that the work depends on, so that it can keep from replacing one.
    fn note_read(&self, _file: &Path) {}
}

impl Frontend for () {}

/// Takes the program after each step of a compile, under a relative file name.
pub type Dumps = Arc<dyn Fn(&Path, &[u8]) -> Result<()> + Send + Sync>;

/// For work that runs beside other work, whose progress would make one bar jump about.
pub(crate) struct WithoutProgress(pub Arc<dyn Frontend>);

impl Host for WithoutProgress {
    fn log(&self, level: Level, text: &str) {
        self.0.log(level, text);
    }

    fn cancelled(&self) -> bool {
        self.0.cancelled()
    }
}

impl Frontend for WithoutProgress {
    fn note_read(&self, file: &Path) {
        self.0.note_read(file);
    }
}

/// The host of one run of a simulator.
pub(crate) struct Supervisor<'a> {
    frontend: &'a dyn Frontend,
    start: Instant,
    limit: Duration,
    console: Mutex<&'a mut (dyn Write + Send)>,
    failure: OnceLock<io::Error>,
}

impl<'a> Supervisor<'a> {
    pub fn new(frontend: &'a dyn Frontend, limit: Duration, console: &'a mut (dyn Write + Send)) -> Self {
        Self { frontend, start: Instant::now(), limit, console: console.into(), failure: OnceLock::new() }
    }

    /// Fails if the console could not be written, which also cancels the run.
    pub fn finish(self) -> Result<()> {
        match self.failure.into_inner() {
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Err(Error::new(ErrorKind::ConsoleClosed, error))
            }
            failure => failure.map_or(Ok(()), |error| Err(error.into())),
        }
    }
}

impl Host for Supervisor<'_> {
    fn log(&self, level: Level, text: &str) {
        self.frontend.log(level, text);
    }

    fn progress(&self, done: u64, total: u64, activity: &str) {
        self.frontend.progress(done, total, activity);
    }

    fn cancelled(&self) -> bool {
        self.frontend.cancelled() || self.failure.get().is_some() || self.start.elapsed() > self.limit
    }

    fn console(&self, text: &[u8]) {
        if let Ok(Err(error)) = self.console.lock().map(|mut console| console.write_all(text)) {
            _ = self.failure.set(error);
        }
    }
}
