//! The safe trait that a plugin written in Rust implements.

use crate::message::*;
use crate::{Error, OwnPass, Result, console, gate};
use tracing::Level;

/// The stages of a target. They keep no state: all that they need arrives in their arguments.
///
/// [`export!`](crate::export!) makes a library of it. There a panic becomes an error, and `tracing` events reach the
/// host's log.
///
/// ```
/// use merlin_plugin::{Artifact, Context, Description, Error, Execution, Job, Plugin, Result, Run};
///
/// struct Abacus;
///
/// impl Plugin for Abacus {
///     fn describe(_: &Context) -> Result<Description> {
///         Ok(Description { artifact: "beads".into(), ..Description::default() })
///     }
///
///     fn compile(_: &Context, _: Job) -> Result<Artifact> {
///         Err(Error::refused("an abacus has too few beads for this program"))
///     }
///
///     fn run(context: &Context, run: Run) -> Result<Execution> {
///         context.host.console(&run.artifact.contents);
///         Ok(Execution::default())
///     }
/// }
///
/// let target = merlin_plugin::Target::default();
/// assert_eq!(Abacus::describe(&Context { target: &target, host: &() })?.artifact, "beads");
/// # Ok::<(), Error>(())
/// ```
pub trait Plugin {
    /// The plugin's own passes, in order. They run after [`Description::passes`], and the host checks them likewise.
    const PASSES: &[OwnPass] = &[];

    /// Says what the plugin makes, reads and runs on, and which options and passes it wants.
    fn describe(context: &Context) -> Result<Description>;

    /// Reads a source of a kind in [`Description::sources`].
    fn import(context: &Context, _source: Source) -> Result<Imported> {
        Err(Error::no_stage(context, "import"))
    }

    /// Makes a file of a kind in [`Description::emits`].
    fn emit(context: &Context, _request: Emit) -> Result<Artifact> {
        Err(Error::no_stage(context, "emit"))
    }

    /// Turns a lowered program and its samples into an artifact that [`Plugin::run`] takes.
    fn compile(context: &Context, job: Job) -> Result<Artifact>;

    /// Runs an artifact, and passes what it prints to [`Host::console`].
    fn run(context: &Context, run: Run) -> Result<Execution>;

    /// Finds the results in what a run printed. By default, reads `OUT`, `OUTSUM`, `METRIC` and `DONE` lines.
    fn parse(_context: &Context, transcript: Transcript) -> Result<Readings> {
        console::parse(&transcript)
    }

    /// Judges the results. The host also compares for itself, so a plugin can be stricter but never more lenient.
    fn gate(_context: &Context, comparison: Comparison) -> Result<Verdict> {
        Ok(gate::judge(&comparison))
    }

    /// Looks at a source of a kind in [`Description::claims`]. This should be quick, and need no tool.
    fn claim(_context: &Context, _source: Source) -> Result<Claim> {
        Ok(Claim::default())
    }

    /// Makes a file straight from a claimed source. Errors name the source's file and line.
    fn translate(context: &Context, _request: Translation) -> Result<Artifact> {
        Err(Error::no_stage(context, "translate"))
    }

    /// Runs a whole program in the way that [`Claim::reference`] names, and passes what it prints to [`Host::console`].
    fn reference(context: &Context, _source: Source) -> Result<Execution> {
        Err(Error::no_stage(context, "reference"))
    }
}

/// What a stage has besides its request.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The home and the user's settings.
    pub target: &'a Target,
    /// Where logs, progress and the console go.
    pub host: &'a dyn Host,
}

/// What the host does for a running stage. `()` is a host that does nothing.
///
/// A plugin's tests can keep what a run prints:
///
/// ```
/// use merlin_plugin::{Context, Host, Target};
/// use std::sync::Mutex;
///
/// #[derive(Default)]
/// struct Recorder(Mutex<Vec<u8>>);
///
/// impl Host for Recorder {
///     fn console(&self, text: &[u8]) {
///         self.0.lock().unwrap().extend(text);
///     }
/// }
///
/// let recorder = Recorder::default();
/// let context = Context { target: &Target::default(), host: &recorder };
/// context.host.console(b"DONE\n");
/// assert_eq!(*recorder.0.lock().unwrap(), b"DONE\n");
/// ```
pub trait Host: Sync {
    /// Writes a line to the user's log. `tracing` events on the stage's own thread arrive here by themselves.
    fn log(&self, _level: Level, _text: &str) {}

    /// Shows how far a long stage has come. `total` is 0 when it is unknown.
    fn progress(&self, _done: u64, _total: u64, _activity: &str) {}

    /// Long stages poll this, and return [`crate::ErrorKind::Cancelled`] soon after it turns true.
    fn cancelled(&self) -> bool {
        false
    }

    /// Takes what the running program prints.
    fn console(&self, _text: &[u8]) {}
}

impl Host for () {}

/// Log levels in the order of their codes, which start at 1.
pub(crate) const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
