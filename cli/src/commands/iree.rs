//! `merlin iree`.

use crate::flags::{self, Images, InputFile};
use crate::report::{self, iree::Summary};
use crate::terminal::Terminal;
use crate::{files, request};
use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use merlin_driver::{CompileOptions, Input, RunOptions, Session, SessionOptions};
use merlin_iree::{Hook, Options};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

#[derive(Subcommand)]
pub enum IreeCommand {
    /// Compile a model with stock iree-compile, taking the dispatches that the target accelerates
    #[command(after_help = "Example:\n  merlin iree compile model.onnx --target gemmini -o model.vmfb")]
    Compile {
        #[command(flatten)]
        job: Job,
        /// Where to write the module [default: named after the model, in this folder]
        #[arg(short, long, value_name = "FILE.vmfb")]
        output: Option<PathBuf>,
    },
    /// Run a model on IREE's runtime, with the accelerator's dispatches on our simulator, and check the results
    #[command(after_help = "Example:\n  merlin iree run model.onnx --target gemmini --input cat.npy")]
    Run(Run),
    /// Replace the hal.executable on standard input, or echo it: the command that iree-compile can call
    #[command(after_help = "Example:\n  merlin iree hook --target gemmini --log hook.log < executable.mlir")]
    Hook {
        #[command(flatten)]
        target: Target,
        /// Add a line there that says what became of it, since IREE hides a hook's messages
        #[arg(long, value_name = "FILE")]
        log: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Target {
    /// A name from `merlin target list`
    #[arg(short, long, value_name = "NAME")]
    target: String,
    /// Set one of the target's options
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = flags::setting)]
    settings: Vec<(String, String)>,
    /// Let the target round floats in its own way, as `merlin compile` does without --exact
    #[arg(long)]
    inexact: bool,
    /// Write each dispatch there, as it arrives and after every pass
    #[arg(long, value_name = "DIR")]
    dump_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct Job {
    /// An .onnx or .mlir file, or a folder with a model
    model: PathBuf,
    #[command(flatten)]
    target: Target,
    /// Keep IREE's own dispatches, even where Merlin could take the whole model as one
    #[arg(long)]
    keep_dispatches: bool,
    /// Print one JSON object instead of the tables
    #[arg(long)]
    json: bool,
    /// Flags for iree-compile
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    job: Job,
    /// Values for an input, as `merlin run` takes them
    #[arg(long = "input", value_name = "[NAME=]FILE", value_parser = flags::input)]
    inputs: Vec<InputFile>,
    #[command(flatten)]
    images: Images,
    /// Write the results there as output_0.npy, output_1.npy and so on
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The simulator
    #[arg(long, value_name = "NAME", default_value = "builtin")]
    sim: String,
    /// Do not compare the results with the reference
    #[arg(long)]
    no_verify: bool,
    /// Stop the simulator after this many seconds of one dispatch
    #[arg(long, value_name = "S", default_value = "600", value_parser = flags::seconds)]
    timeout: Duration,
}

pub fn iree(command: &IreeCommand, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    match command {
        IreeCommand::Compile { job, output } => compile(job, output.clone(), terminal),
        IreeCommand::Run(arguments) => run(arguments, terminal),
        IreeCommand::Hook { target, log } => hook(target, log.as_ref(), terminal),
    }?;
    Ok(ExitCode::SUCCESS)
}

impl Target {
    fn open(&self, options: SessionOptions, terminal: &Arc<Terminal>) -> Result<Hook> {
        let options = SessionOptions { settings: self.settings.clone(), ..options };
        let (session, dumps) =
            (Session::open(&self.target, options, terminal.clone())?, self.dump_dir.clone().map(request::dumps_in));
        Hook::new(session, CompileOptions { exact: !self.inexact, dumps, ..CompileOptions::default() })
    }
}

impl Job {
    fn file(&self) -> PathBuf {
        let file = merlin_driver::model_in(&self.model).unwrap_or(self.model.clone());
        files::note_read(&file);
        file
    }

    fn options(&self) -> Options {
        Options { flags: self.flags.clone(), keep_dispatches: self.keep_dispatches }
    }
}

fn compile(job: &Job, output: Option<PathBuf>, terminal: &Arc<Terminal>) -> Result<()> {
    let (file, hook) = (job.file(), job.target.open(SessionOptions::default(), terminal)?);
    let output = output.unwrap_or_else(|| file.with_extension("vmfb").file_name().unwrap_or_default().into());
    let naming = files::Naming::Named("vmfb");
    files::check([(output.as_path(), naming)])?;
    let module = merlin_iree::compile(&hook, &file, &job.options())?;
    files::write_as(naming, &[(output.clone(), &module.contents)])?;
    terminal.clear();
    Summary::compiled(&job.target.target, &module).print(job.json)?;
    if !job.json {
        files::print(super::compile::list(&[(output, module.contents.len())]))?;
    }
    Ok(())
}

fn run(arguments: &Run, terminal: &Arc<Terminal>) -> Result<()> {
    let Run { job, timeout, .. } = arguments;
    let (file, hook) =
        (job.file(), job.target.open(SessionOptions { timeout: *timeout, ..Default::default() }, terminal)?);
    let stored = Input::files_in(&job.model).into_iter().map(|path| InputFile { name: None, path });
    let given = if arguments.inputs.is_empty() { stored.collect() } else { arguments.inputs.clone() };
    let inputs = request::read_inputs(&given, &arguments.images)?;
    let simulation = RunOptions { simulator: arguments.sim.clone(), verify: !arguments.no_verify, timeline: false };
    let outcome = merlin_iree::run(&hook, &file, inputs, &job.options(), &simulation)?;
    terminal.clear();
    arguments.save.iter().try_for_each(|folder| report::save(folder, &outcome.outputs))?;
    Summary::ran(&job.target.target, &outcome).print(job.json)?;
    report::iree::check(&outcome)
}

fn hook(target: &Target, log: Option<&PathBuf>, terminal: &Arc<Terminal>) -> Result<()> {
    let (hook, mut input) = (target.open(SessionOptions::default(), terminal)?, Vec::new());
    std::io::stdin().read_to_end(&mut input)?;
    let offer = hook.offer(str::from_utf8(&input).unwrap_or_default());
    let fate = offer.declined.as_ref().map_or("taken".into(), |cause| format!("declined: {cause}"));
    let line = crate::table::printable(&format!("{}: {fate}", offer.name));
    match log {
        // IREE runs several hooks at once, and one write to the end of a file stays whole.
        Some(path) => (std::fs::File::options().create(true).append(true).open(path))
            .and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
            .with_context(|| path.display().to_string())?,
        None => terminal.say(line),
    }
    Ok(files::print(offer.replacement.map_or(input, String::into_bytes))?)
}
