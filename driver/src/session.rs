//! Opens a target, with the user's settings checked against what it declares.

use crate::bundled;
use crate::error::{Context as _, Error, Result, failure};
use crate::frontend::{Frontend, Supervisor};
use merlin_buffer::passes::{Accuracy, Lowered};
use merlin_buffer::{Verified, one_line};
use merlin_contracts::{CONTRACT_FILE, FACTS_FILE, RESIDUAL_FILE};
use merlin_plugin::{Client, Context, Description, ErrorKind, Execution, Target};
use merlin_registry::{Home, Package, Places, Registry};
use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tracing::Level;

pub(crate) const WITHOUT_PACKAGE: &str = "«backend bundled» compiles without the package";

/// Every home in these places, and the bundled ones.
pub fn registry(places: &Places) -> Result<Registry> {
    Ok(Registry::discover(places, bundled::HOMES)?)
}

/// The default follows the environment, as the command does.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    /// Values for the target's own options, such as `("dim", "8")`.
    pub settings: Vec<(String, String)>,
    pub compiler: Compiler,
    /// For each run of a simulator, and each command of a package.
    pub timeout: Duration,
    /// The folder of LLVM's tools. Without one, they are looked for on `PATH`.
    pub llvm_directory: Option<PathBuf>,
    /// Where homes are looked for.
    pub places: Places,
}

/// Who writes the kernels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Compiler {
    /// The home's champion package if it has one, and else its plugin.
    #[default]
    Home,
    /// The backend that is built in, whatever the home holds.
    Bundled,
    /// The package in this folder.
    Package(PathBuf),
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            settings: Vec::new(),
            compiler: Compiler::Home,
            timeout: Duration::from_secs(600),
            llvm_directory: env::var_os("MERLIN_LLVM_BIN").filter(|path| !path.is_empty()).map(Into::into),
            places: Places::from_environment(),
        }
    }
}

/// Which passes that are not exact may run.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub rounding: bool,
    pub steps: bool,
}

/// A target that is ready for use. Clones share it, and any thread may use one.
#[derive(Clone)]
pub struct Session {
    pub(crate) client: Client,
    pub(crate) home: Arc<Home>,
    pub(crate) options: SessionOptions,
    pub(crate) frontend: Arc<dyn Frontend>,
    description: Arc<Description>,
    target: Arc<Target>,
}

impl Session {
    /// Finds the target's home and loads its plugin, which is first built if it is source.
    ///
    /// ```
    /// use merlin_driver::{ErrorKind, Session, SessionOptions};
    /// use std::sync::Arc;
    ///
    /// let open = |dim: &str| {
    ///     let options = SessionOptions { settings: vec![("dim".into(), dim.into())], ..Default::default() };
    ///     Session::open("gemmini", options, Arc::new(()))
    /// };
    /// assert_eq!(open("8")?.description().artifact, "elf");
    /// assert!(open("7").is_err_and(|error| error.kind == ErrorKind::Usage));
    /// # Ok::<(), merlin_driver::Error>(())
    /// ```
    pub fn open(name: &str, options: SessionOptions, frontend: Arc<dyn Frontend>) -> Result<Self> {
        let registry = registry(&options.places)?;
        let home = registry.resolve(name)?;
        let bundled = (options.compiler == Compiler::Bundled).then(|| registry.bind_bundled(home).ok());
        let binding = bundled.flatten().map_or_else(|| registry.bind(home), Ok)?;
        // With a package, the report says who compiled.
        let has_package = options.compiler.package(home).is_ok_and(|package| package.is_some());
        if let Some(note) = binding.note().filter(|_| !has_package) {
            frontend.log(Level::WARN, &one_line(&note));
        }
        let mut target = Target { llvm_directory: options.llvm_directory.clone(), ..binding.target()? };
        let client = binding.connect()?;
        let description = client.describe(&Context { target: &target, host: &*frontend })?;
        for (key, value) in &options.settings {
            check_setting(&target.name, &description, key, value)?;
            target.options.insert(key.clone(), value.clone());
            // Any setting may be a file that the plugin reads.
            frontend.note_read(Path::new(value));
        }
        let files = home.origin.files();
        [CONTRACT_FILE, RESIDUAL_FILE, FACTS_FILE].iter().for_each(|file| frontend.note_read(&files.path(file)));
        let (home, description, target) = (home.clone().into(), description.into(), target.into());
        Ok(Self { client, home, options, frontend, description, target })
    }

    pub fn name(&self) -> &str {
        &self.target.name
    }

    /// What the target's plugin offers: kinds of output, simulators and options.
    pub fn description(&self) -> &Description {
        &self.description
    }

    pub fn check_simulator(&self, simulator: &str) -> Result<()> {
        let name = simulator.split_once(':').map_or(simulator, |(name, _argument)| name);
        check_choice(self.name(), "simulator", name, &self.description.simulators)
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context { target: &self.target, host: &*self.frontend }
    }

    /// Runs the passes that the plugin wants on the program called `place`.
    pub(crate) fn run_passes(
        &self,
        place: &str,
        program: &Verified,
        allowance: Allowance,
        observe: &mut dyn FnMut(&str, &Verified),
    ) -> Result<Lowered> {
        let allows = |accuracy| match accuracy {
            Accuracy::Exact => true,
            Accuracy::Rounding | Accuracy::Precision => allowance.rounding,
            Accuracy::OneStep => allowance.steps,
        };
        self.client.lower(&self.context(), &self.description, program, &allows, observe).context(place)
    }

    /// Calls a stage that runs the program called `place`, within the time limit.
    pub(crate) fn supervise(
        &self,
        place: &str,
        console: &mut (dyn Write + Send),
        stage: impl FnOnce(&Context) -> merlin_plugin::Result<Execution>,
    ) -> Result<Execution> {
        let limit = self.options.timeout;
        let supervisor = Supervisor::new(&*self.frontend, limit, console);
        let execution = stage(&Context { host: &supervisor, ..self.context() });
        supervisor.finish()?;
        execution.map_err(|error| match error.kind {
            ErrorKind::Cancelled => failure!("{place}: {error}; the time limit is {limit:?}, raise it with «timeout»"),
            _ => failure!("{place}: {error}"),
        })
    }
}

impl Compiler {
    /// The package that was named, or else the home's.
    pub(crate) fn package(&self, home: &Home) -> Result<Option<Package>> {
        match self {
            Self::Bundled => Ok(None),
            Self::Package(folder) => {
                Package::open(folder).map(Some).context("«backend» takes `bundled` or a package's folder")
            }
            Self::Home => {
                let own = home.origin.folder().filter(|folder| Package::find(folder).is_some());
                own.map(Package::open).transpose().map_err(|error| failure!("{error}; {WITHOUT_PACKAGE}"))
            }
        }
    }
}

pub(crate) fn check_choice(target: &str, what: &str, given: &str, choices: &[String]) -> Result<()> {
    if choices.iter().any(|choice| choice == given) {
        return Ok(());
    }
    Err(Error::usage(format!("{target} has no {what} {given:?}; choose from: {}", choices.join(", "))))
}

fn check_setting(target: &str, Description { options, .. }: &Description, key: &str, value: &str) -> Result<()> {
    match options.iter().find(|option| option.name == key) {
        Some(option) if option.choices.is_empty() => Ok(()),
        Some(option) => check_choice(target, key, value, &option.choices),
        None => {
            let help: String = options.iter().map(|option| format!("\n  {}: {}", option.name, option.help)).collect();
            let known = if help.is_empty() { "it takes none" } else { "its options are:" };
            Err(Error::usage(format!("{target} has no option {key:?}; {known}{help}")))
        }
    }
}
