//! Runs an ELF on a simulator that is another program: Spike, a Verilator model or the user's own command.

mod alarms;
mod group;
pub mod process;

pub use group::{Ending, Group};

use crate::{Artifact, Context, Error, ErrorKind, Execution, Oracle, Result, TargetOption};
use alarms::Alarms;
use group::Printed;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::process::{Command, Stdio};
use tracing::Level;

/// For [`crate::Description::simulators`]; users write `cmd:TEMPLATE`.
pub const COMMAND: &str = "cmd";

/// Stands for the ELF's path in a simulator's arguments.
pub const ELF: &str = "{elf}";

const RTL_OPTION: &str = "rtl";

/// The option by which a user says what their command runs. A target that offers [`COMMAND`] declares it.
pub fn rtl_option() -> TargetOption {
    TargetOption {
        name: RTL_OPTION.into(),
        help: "whether «sim cmd:» runs RTL, so that its cycles count and it can certify".into(),
        choices: vec!["true".into(), "false".into()],
    }
}

/// A program that prints an ELF's console on its standard output, and exits with the ELF's status.
///
/// ```
/// use merlin_plugin::external::Simulator;
/// use merlin_plugin::{Context, Target};
///
/// let context = Context { target: &Target::default(), host: &() };
/// let simulator = Simulator::from_template(&context, "./model '+load={elf}'")?;
/// assert_eq!(simulator.arguments, ["+load={elf}"]);
/// assert!(!simulator.oracle.derived_from_rtl);
/// # Ok::<(), merlin_plugin::Error>(())
/// ```
#[derive(Debug)]
pub struct Simulator {
    /// What the run reports of it.
    pub oracle: Oracle,
    /// A path, or a name on `PATH`.
    pub program: OsString,
    /// [`ELF`] is replaced wherever it stands.
    pub arguments: Vec<String>,
    /// Added to this process's.
    pub environment: Vec<(&'static str, OsString)>,
    /// What to do if the program cannot be started.
    pub advice: String,
}

impl Simulator {
    /// The simulator that `cmd:TEMPLATE` names. The template is split as a shell would, but no shell runs it.
    pub fn from_template(context: &Context, template: &str) -> Result<Self> {
        let refuse = |cause: &str| Error::refused(format!("«sim {COMMAND}:{template}» {cause}"));
        let words = shlex::split(template).ok_or_else(|| refuse("has an unclosed quote"))?;
        let takes_elf = |(_, arguments): &(_, &[String])| arguments.iter().any(|word| word.contains(ELF));
        let (program, arguments) = words.split_first().filter(takes_elf).ok_or_else(|| {
            refuse(&format!("must name a program and pass it {ELF}, as in '{COMMAND}:./simulator {ELF}'"))
        })?;
        let derived_from_rtl = context.target.options.get(RTL_OPTION).is_some_and(|value| value == "true");
        Ok(Self {
            oracle: Oracle { kind: COMMAND.into(), derived_from_rtl },
            program: program.into(),
            arguments: arguments.into(),
            environment: Vec::new(),
            advice: format!("correct the first word after `{COMMAND}:`, and quote it if it has spaces"),
        })
    }

    /// Runs the artifact, and passes what it prints to the host's console.
    ///
    /// An artifact with notes is one that the plugin compiled, and must exit with 0. Any other's status is passed on.
    /// A simulator that reports a failed assertion has failed, even if it exits with 0.
    pub fn run(self, context: &Context, artifact: &Artifact) -> Result<Execution> {
        let name = self.program.display();
        let unwritable = |error| Error::failed(format!("cannot write the ELF for {name}: {error}; check TMPDIR"));
        let mut file = tempfile::Builder::new().prefix("merlin-").suffix(".elf").tempfile().map_err(unwritable)?;
        file.write_all(&artifact.contents).map_err(unwritable)?;
        let elf = file.into_temp_path();

        let mut command = Command::new(&self.program);
        command.args(self.arguments.iter().map(|word| with_path(word, elf.as_os_str()))).envs(self.environment);
        context.host.log(Level::DEBUG, &format!("running {command:?}"));
        let group = Group::start(command, Stdio::null())
            .map_err(|error| Error::failed(format!("cannot start {name}: {error}; {}", self.advice)))?;
        let (mut console, mut errors) = (Alarms::default(), Alarms::default());
        let ending = group.finish_listening(context.host, |printed| match printed {
            Printed::Console(text) => console.hear(text),
            Printed::Error(text) => errors.hear(text),
        });
        let ending = ending.map_err(|error| Error::failed(format!("{name}: {error}")))?;
        console.end_line();
        errors.end_line();
        let mut alarms = [console.simulator, errors.simulator].concat();
        let Some(ending) = ending else {
            let lines: Vec<_> = alarms.iter().chain(&console.program).map(|line| line.trim()).collect();
            let after = if lines.is_empty() { String::new() } else { format!(" after it said `{}`", lines.join(" ")) };
            return Err(Error::new(ErrorKind::Cancelled, format!("{name} was stopped{after}")));
        };

        let (raised_alarm, last_errors) = (!alarms.is_empty(), String::from_utf8_lossy(&ending.last_errors));
        alarms.retain(|line| !last_errors.contains(line.trim()));
        alarms.push(last_errors.trim().into());
        let said = alarms.join("\n");
        let said = if said.is_empty() { said } else { format!("; it said:\n{}", said.trim()) };
        let account = format!("{name} ended with {}{said}", ending.status);
        let is_compiled = !artifact.notes.is_null();
        // A wrapper or a pipe may have lost the status of a simulator that failed.
        let Some(code) = ending.status.code().filter(|&code| if code == 0 { !raised_alarm } else { !is_compiled })
        else {
            let complaint = console.program.map(|line| format!("\nthe program said: {line}")).unwrap_or_default();
            return Err(Error::failed(account + &complaint));
        };
        context.host.log(if is_compiled || said.is_empty() { Level::DEBUG } else { Level::WARN }, &account);
        Ok(Execution { exit_status: code.unsigned_abs().into(), oracle: self.oracle, ..Execution::default() })
    }
}

fn with_path(word: &str, elf: &OsStr) -> OsString {
    word.split(ELF).map(OsStr::new).collect::<Vec<_>>().join(elf)
}
