//! The driver's front end: logs and progress on standard error.

use crate::table::{printable, with_flags};
use crate::{files, interrupt};
use indicatif::{ProgressBar, ProgressStyle};
use merlin_driver::Frontend;
use merlin_plugin::Host;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use tracing::Level;

/// Work that is done sooner than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// Standard error.
pub struct Terminal {
    level: Level,
    start: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Terminal {
    pub fn new(verbosity: u8) -> Self {
        let level = match verbosity {
            0 => Level::WARN,
            1 => Level::DEBUG,
            _ => Level::TRACE,
        };
        // The logger would report a closed pipe on that same pipe, and panic.
        let log = tracing_subscriber::fmt().log_internal_errors(false);
        log.with_max_level(level).without_time().with_writer(io::stderr).init();
        Self { level, start: Instant::now(), bar: OnceLock::new() }
    }

    /// Messages quote names from the user's files, so control characters other than line breaks are escaped.
    pub fn say(&self, message: impl Display) {
        // What fails after Ctrl-C fails because of it.
        if interrupt::has_come() {
            return;
        }
        let message = with_flags(&message.to_string()).replace("\r\n", "\n").replace('\t', "    ");
        let line = message.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        // There is nowhere left to report a failure to write this.
        let write = || _ = writeln!(io::stderr(), "{line}");
        self.bar.get().map_or_else(write, |bar| bar.suspend(write));
    }

    /// Removes the progress bar for good.
    pub fn clear(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }
}

impl Host for Terminal {
    fn log(&self, level: Level, text: &str) {
        // A linked plugin calls this from inside `tracing`, which would drop a nested event.
        if level <= self.level {
            self.say(format_args!("{level:>5} {text}"));
        }
    }

    fn cancelled(&self) -> bool {
        interrupt::has_come()
    }

    fn progress(&self, done: u64, total: u64, activity: &str) {
        if total == 0 || self.start.elapsed() < PATIENCE {
            return;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{msg:24} {wide_bar} {percent:>3}% {elapsed}");
            ProgressBar::new(total).with_style(style.expect("the template is valid"))
        });
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(activity.to_owned());
    }
}

impl Frontend for Terminal {
    fn note_read(&self, file: &Path) {
        files::note_read(file);
    }
}
