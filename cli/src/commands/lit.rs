//! `merlin lit`, which runs a home's FileCheck tests.

use crate::files;
use anyhow::{Context, Result, anyhow, ensure};
use merlin_llvm::Llvm;
use merlin_llvm::lit::Suite;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  merlin lit test -D dialect=dialect/build/plugin.so")]
pub struct Lit {
    /// Tests, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Make %NAME stand for a path
    #[arg(short = 'D', long = "define", value_name = "NAME=PATH", value_parser = crate::flags::setting)]
    definitions: Vec<(String, String)>,
}

pub fn lit(arguments: &Lit) -> Result<ExitCode> {
    let mut tests = Vec::new();
    for path in &arguments.paths {
        if path.metadata().with_context(|| path.display().to_string())?.is_file() {
            tests.push(path.clone());
        } else {
            let found = Suite::new(path, Llvm::default()).tests().map_err(|error| anyhow!("{error}"))?;
            tests.extend(found.iter().map(|test| path.join(test)));
        }
    }
    let mut suite = Suite::new("", Llvm::from_environment()).program("merlin", std::env::current_exe()?);
    for (name, path) in &arguments.definitions {
        ensure!(Path::new(path).exists(), "-D {name}: there is no {path}; build it first");
        suite = suite.path(name, path::absolute(path)?);
    }
    let mut failures = 0;
    for test in &tests {
        let outcome = suite.run(test);
        failures += usize::from(outcome.is_err());
        files::print(match outcome {
            Ok(()) => format!("pass  {}\n", test.display()),
            Err(error) => format!("FAIL  {}: {}\n", test.display(), error.to_string().trim_end()),
        })?;
    }
    ensure!(failures == 0, "{failures} of {} tests failed", tests.len());
    files::print(format!("{0} of {0} tests passed\n", tests.len()))?;
    Ok(ExitCode::SUCCESS)
}
