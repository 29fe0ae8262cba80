//! Opens the target that the user named, with their settings checked against what it declares.

use crate::arguments::{Common, Usage};
use crate::bundled;
use crate::champion;
use crate::table::printable;
use anyhow::Result;
use merlin_plugin::{Client, Context, Description, Host, Target};
use merlin_registry::{Home, Places, Registry};
use std::env;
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
