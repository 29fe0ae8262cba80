//! Opens the target that the user named, with their settings checked against what it declares.

pub mod champion;
mod claimed;

pub use claimed::Claimed;

use crate::arguments::{Common, Usage};
use crate::bundled;
use crate::table::printable;
use crate::terminal::{Supervisor, Terminal};
use anyhow::{Result, anyhow};
use merlin_plugin::{Client, Context, Description, ErrorKind, Execution, Host, Run, Target};
use merlin_registry::{Home, Places, Registry};
use std::env;
use std::io::Write;
use tracing::Level;

pub fn registry() -> Result<Registry> {
    Ok(Registry::discover(&Places::from_environment(), bundled::HOMES)?)
}

/// A target that is ready for use.
pub struct Backend<'a> {
    pub client: Client,
    pub description: Description,
    pub home: Home,
    target: Target,
    host: &'a dyn Host,
}

impl<'a> Backend<'a> {
    pub fn open(arguments: &Common, host: &'a dyn Host) -> Result<Self> {
        let registry = registry()?;
        let home = registry.resolve(&arguments.target)?;
        let bundled = champion::wants_bundled(arguments).then(|| registry.bind_bundled(home).ok());
        let binding = bundled.flatten().map_or_else(|| registry.bind(home), Ok)?;
        // With a package, the pipeline says who compiles.
        let has_package = champion::package(arguments, home).is_ok_and(|package| package.is_some());
        if let Some(note) = binding.note().filter(|_| !has_package) {
            host.log(Level::WARN, &printable(&note));
        }
        let mut target = binding.target()?;
        target.llvm_directory = env::var_os("MERLIN_LLVM_BIN").filter(|path| !path.is_empty()).map(Into::into);
        let client = binding.connect()?;
        let description = client.describe(&Context { target: &target, host })?;
        let mut backend = Self { client, description, home: home.clone(), target, host };
        for (key, value) in &arguments.settings {
            backend.check_setting(key, value)?;
            backend.target.options.insert(key.clone(), value.clone());
        }
        Ok(backend)
    }

    pub fn context(&self) -> Context<'_> {
        Context { target: &self.target, host: self.host }
    }

    /// Runs an artifact within the user's time limit.
    pub fn execute(
        &self,
        run: &Run,
        arguments: &Common,
        terminal: &Terminal,
        console: &mut (dyn Write + Send),
    ) -> Result<Execution> {
        tracing::debug!("running on {}", run.simulator);
        self.supervise(arguments, terminal, console, |context| self.client.run(context, run))
    }

    /// Calls a stage that runs the user's program, within their time limit.
    pub fn supervise(
        &self,
        arguments: &Common,
        terminal: &Terminal,
        console: &mut (dyn Write + Send),
        stage: impl FnOnce(&Context) -> merlin_plugin::Result<Execution>,
    ) -> Result<Execution> {
        let supervisor = Supervisor::new(terminal, arguments.timeout, console);
        let execution = stage(&Context { host: &supervisor, ..self.context() });
        supervisor.finish()?;
        let file = arguments.program.display();
        execution.map_err(|error| match error.kind {
            ErrorKind::Cancelled => {
                anyhow!("{file}: {error}; the time limit is {:?}, raise it with --timeout", arguments.timeout)
            }
            _ => anyhow!("{file}: {error}"),
        })
    }

    pub fn check_simulator(&self, simulator: &str) -> Result<(), Usage> {
        let name = simulator.split_once(':').map_or(simulator, |(name, _argument)| name);
        self.check_choice("simulator", name, &self.description.simulators)
    }

    pub fn check_choice(&self, what: &str, given: &str, choices: &[String]) -> Result<(), Usage> {
        if choices.iter().any(|choice| choice == given) {
            return Ok(());
        }
        Err(Usage(format!("{} has no {what} {given:?}; choose from: {}", self.target.name, choices.join(", "))))
    }

    fn check_setting(&self, key: &str, value: &str) -> Result<(), Usage> {
        let options = &self.description.options;
        match options.iter().find(|option| option.name == key) {
            Some(option) if option.choices.is_empty() => Ok(()),
            Some(option) => self.check_choice(key, value, &option.choices),
            None => {
                let help: String =
                    options.iter().map(|option| format!("\n  {}: {}", option.name, option.help)).collect();
                let known = if help.is_empty() { "it takes none" } else { "its options are:" };
                Err(Usage(format!("{} has no option {key:?}; {known}{help}", self.target.name)))
            }
        }
    }
}
