//! `merlin compile`.

use super::conclude;
use crate::arguments::{Compile, Usage};
use crate::backend::Backend;
use crate::files;
use crate::pipeline::Pipeline;
use crate::terminal::Terminal;
use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The kind of output that the host makes by itself: the program as it was imported.
const BUFFER: &str = "buffer";

pub fn compile(arguments: &Compile, terminal: &Terminal) -> Result<ExitCode> {
    let common = &arguments.common;
    let backend = Backend::open(common, terminal)?;
    let executable = &backend.description.artifact;
    let kind = arguments.emit.as_ref().unwrap_or(executable);
    let kinds = [&[executable.clone(), BUFFER.into()], &backend.description.emits[..]].concat();
    backend.check_choice("kind of output", kind, &kinds)?;
    arguments.run.iter().try_for_each(|simulator| backend.check_simulator(simulator))?;
    let path = arguments.output.clone().unwrap_or_else(|| default_path(&common.program, kind));
    check_flags(arguments, &path)?;

    let pipeline = Pipeline::prepare(common, &backend)?;
    let needs_executable = arguments.run.is_some() || (kind == BUFFER && common.require_offload);
    let artifact = match kind.as_str() {
        BUFFER => {
            merlin_plugin::Artifact { contents: pipeline.imported.buffer().to_json().into(), ..Default::default() }
        }
        kind => pipeline.compile(kind)?,
    };
    let contents = artifact.contents.clone();
    let artifact = if needs_executable && kind != executable { pipeline.compile(executable)? } else { artifact };
    if path == Path::new("-") {
        files::print(contents)?;
        return Ok(ExitCode::SUCCESS);
    }
    files::write(&path, &contents)?;

    let report = match &arguments.run {
        Some(simulator) => pipeline.run(artifact, simulator, terminal)?,
        None => pipeline.report(&artifact),
    };
    let status = conclude(&report, common.json, terminal)?;
    if !common.json {
        files::print(format!("compiled: {} ({})\n", path.display(), HumanBytes(contents.len() as u64)))?;
    }
    Ok(status)
}

fn check_flags(arguments: &Compile, output: &Path) -> Result<()> {
    let (common, runs) = (&arguments.common, arguments.run.is_some());
    ensure!(runs || common.save.is_none(), Usage("--save needs results; add --run builtin".into()));
    ensure!(
        output != Path::new("-") || !(runs || common.json),
        Usage("-o - leaves no room on standard output for the report of --json or --run; name a file".into())
    );
    let is_output = |input: &Path| input.canonicalize().is_ok_and(|input| output.canonicalize().ok() == Some(input));
    ensure!(
        !is_output(&common.program) && !common.inputs.iter().any(|input| is_output(&input.path)),
        Usage(format!("writing {} would destroy an input; name another file with -o", output.display()))
    );
    Ok(())
}

fn default_path(program: &Path, kind: &str) -> PathBuf {
    let mut name = program.file_stem().unwrap_or("program".as_ref()).to_owned();
    name.push(".");
    name.push(match kind {
        BUFFER => "buffer.json",
        "asm" => "s",
        kind => kind,
    });
    name.into()
}
