//! Reads a command line in LLVM's manner: one dash or two, and flags in an order that matters.

use crate::expectations::Strictness;
use crate::package::{self, KernelAbi};
use merlin_gemmini_passes::{PASSES, Pass};
use std::ffi::OsString;
use std::path::PathBuf;

pub enum Request {
    Run(Box<Job>),
    Help,
    Version,
    PluginPath,
    Reference,
}

#[derive(Default)]
pub struct Job {
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub settings: Vec<(String, String)>,
    pub steps: Vec<Step>,
    pub split: bool,
    pub verify: Option<Strictness>,
    pub dump_before: Dumps,
    pub dump_after: Dumps,
    /// Flags for every run of `mlir-opt`.
    pub reading: Vec<String>,
    /// Flags for the runs of `mlir-opt` whose text the user sees.
    pub printing: Vec<String>,
    pub kernel_abi: KernelAbi,
    pub command_buffer: Option<PathBuf>,
    pub artifact: bool,
}

pub struct Step {
    pub name: String,
    pub action: Action,
}

pub enum Action {
    ConvertInterface,
    /// One of ours, and its options.
    Own(&'static Pass, String),
    /// A flag of `mlir-opt`.
    Upstream(String),
    /// An entry of `--pass-pipeline`, which `mlir-opt` takes only when no flag names a pass.
    Pipeline(String),
}

/// The passes around which to show the IR.
#[derive(Default)]
pub struct Dumps {
    all: bool,
    names: Vec<String>,
}

impl Dumps {
    pub fn wants(&self, step: &Step) -> bool {
        self.all || self.names.contains(&step.name)
    }
}

/// A mistake on the command line.
#[derive(Debug, thiserror::Error)]
#[error("{0}\nFor more information, try --help.")]
pub struct Usage(pub String);

impl Request {
    pub fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Self, Usage> {
        let mut job = Job::default();
        while let Some(word) = words.next() {
            let Some(flag) = word.to_str().filter(|word| word.starts_with('-') && *word != "-") else {
                if let Some(first) = job.input.replace(word.clone().into()) {
                    return Err(Usage(format!(
                        "{first:?} and {word:?} are both inputs; join a flag to its value by `=`"
                    )));
                }
                continue;
            };
            let flag = flag.strip_prefix("--").unwrap_or(&flag[1..]);
            let (name, joined) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let mut value = || {
                let value = joined.map(OsString::from).or_else(|| words.next()).filter(|value| !value.is_empty());
                value.ok_or_else(|| Usage(format!("{} needs a value", word.display())))
            };
            match name {
                "h" | "help" => return Ok(Self::Help),
                "version" => return Ok(Self::Version),
                "print-dialect-plugin" => return Ok(Self::PluginPath),
                "print-dialect-reference" => return Ok(Self::Reference),
                "o" => job.output = Some(value()?.into()),
                "emit-command-buffer" => job.command_buffer = Some(value()?.into()),
                "set" | "kernel-abi" | "p" | "pass-pipeline" | "mlir-print-ir-before" | "mlir-print-ir-after" => {
                    job.add_valued(name, &value()?.to_string_lossy())?;
                }
                _ => job.add_flag(name, joined, format!("--{flag}"))?,
            }
        }
        job.check().map(|()| Self::Run(job.into()))
    }
}

impl Job {
    /// Whether it asks for what a grader reads, in place of the IR.
    pub fn emits_for_package(&self) -> bool {
        self.artifact || self.command_buffer.is_some()
    }

    fn add_valued(&mut self, name: &str, value: &str) -> Result<(), Usage> {
        let wrong = |expected: &str| Usage(format!("--{name} takes {expected}, not {value:?}"));
        let names = value.split(',').map(String::from);
        match name {
            "set" => {
                let (key, value) = value.split_once('=').ok_or_else(|| wrong("KEY=VALUE"))?;
                self.settings.push((key.into(), value.into()));
            }
            "kernel-abi" => self.kernel_abi = KernelAbi::numbered(value).ok_or_else(|| wrong("1 or 2"))?,
            "mlir-print-ir-before" => self.dump_before.names.extend(names),
            "mlir-print-ir-after" => self.dump_after.names.extend(names),
            _ => {
                let entries = value.trim().strip_prefix("builtin.module(").and_then(|rest| rest.strip_suffix(')'));
                self.steps.extend(pipeline_steps(entries.ok_or_else(|| wrong("builtin.module(PASS,...)"))?));
            }
        }
        Ok(())
    }

    fn add_flag(&mut self, name: &str, value: Option<&str>, whole: String) -> Result<(), Usage> {
        match (name, value) {
            ("split-input-file", None) => self.split = true,
            ("verify-diagnostics", None | Some("all")) => self.verify = Some(Strictness::All),
            ("verify-diagnostics", Some("only-expected")) => self.verify = Some(Strictness::OnlyExpected),
            ("mlir-print-ir-before-all", None) => self.dump_before.all = true,
            ("mlir-print-ir-after-all", None) => self.dump_after.all = true,
            ("emit-target-artifact", None) => self.artifact = true,
            // `mlir-opt` sees only some of the passes, and its output is read as text.
            ("split-input-file" | "verify-diagnostics" | "emit-target-artifact" | "emit-bytecode", _) => {
                return Err(Usage(format!("{whole} is not supported")));
            }
            _ if name.starts_with("mlir-print-ir-") => return Err(Usage(format!("{whole} is not supported"))),
            _ if name.starts_with("mlir-print-") && !name.ends_with("-on-diagnostic") => self.printing.push(whole),
            _ if name.starts_with("mlir-elide-") || name == "mlir-pretty-debuginfo" => self.printing.push(whole),
            _ if ["mlir-", "load-", "allow-unregistered-"].iter().any(|start| name.starts_with(start)) => {
                self.reading.push(whole);
            }
            _ => self.steps.push(Step::new(name, value.unwrap_or_default(), Action::Upstream(whole))),
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Usage> {
        let converts = |step: &Step| matches!(step.action, Action::ConvertInterface);
        let mut dumped = self.dump_before.names.iter().chain(&self.dump_after.names);
        let problem = if let Some(name) = dumped.find(|name| self.steps.iter().all(|step| step.name != **name)) {
            format!("there is no pass {name:?} on the command line to show the IR around")
        } else if self.steps.iter().skip(1).any(converts) {
            format!("--{} must be the first pass", package::CONVERT)
        } else if self.emits_for_package() && (self.split || !self.steps.iter().all(converts)) {
            format!("a command buffer or an artifact is made of one program, by no pass but --{}", package::CONVERT)
        } else {
            return Ok(());
        };
        Err(Usage(problem))
    }
}

impl Step {
    fn new(name: &str, options: &str, upstream: Action) -> Self {
        let action = match PASSES.iter().find(|pass| pass.name == name) {
            Some(pass) => Action::Own(pass, options.into()),
            None if name == package::CONVERT && options.is_empty() => Action::ConvertInterface,
            None => upstream,
        };
        Self { name: name.into(), action }
    }
}

/// Splits `a,b{key=1,2},func.func(c,d)` at its outermost commas.
fn pipeline_steps(entries: &str) -> impl Iterator<Item = Step> {
    let mut depth = 0;
    let is_boundary = move |character| {
        depth += i32::from(matches!(character, '(' | '{')) - i32::from(matches!(character, ')' | '}'));
        character == ',' && depth == 0
    };
    entries.split(is_boundary).map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
        let (name, options) = entry.strip_suffix('}').and_then(|entry| entry.split_once('{')).unwrap_or((entry, ""));
        Step::new(name, options, Action::Pipeline(format!("--pass-pipeline=builtin.module({entry})")))
    })
}
