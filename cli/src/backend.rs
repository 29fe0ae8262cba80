//! Opens the target that the user named, with their settings checked against what it declares.

use crate::arguments::{Common, Usage};
use crate::bundled;
use anyhow::Result;
use merlin_plugin::{Client, Context, Description, Host, Target};
use merlin_registry::{PATH_VARIABLE, Registry};
use std::env;

pub fn registry() -> Result<Registry> {
    Ok(Registry::discover(&env::var_os(PATH_VARIABLE).unwrap_or_default(), bundled::HOMES)?)
}

/// A target that is ready for use.
pub struct Backend<'a> {
    pub client: Client,
    pub description: Description,
    target: Target,
    host: &'a dyn Host,
}

impl<'a> Backend<'a> {
    pub fn open(arguments: &Common, host: &'a dyn Host) -> Result<Self> {
        let registry = registry()?;
        let home = registry.resolve(&arguments.target)?;
        let mut target = home.target()?;
        target.llvm_directory = env::var_os("MERLIN_LLVM_BIN").filter(|path| !path.is_empty()).map(Into::into);
        let client = home.connect()?;
        let description = client.describe(&Context { target: &target, host })?;
        let mut backend = Self { client, description, target, host };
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
