//! Runs one command of a package within limits of time and output.

use merlin_plugin::external::process::Job;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const LINES_SHOWN: usize = 20;

/// Returns the standard output. An error completes a sentence that begins with the command's name.
pub(super) fn run(argv: &[OsString], folder: &Path, limit: Duration) -> Result<String, String> {
    let (program, arguments) = argv.split_first().ok_or("has an empty `argv`")?;
    let cannot_start = |error: io::Error| format!("cannot start {}: {error}", program.display());
    // Files, since a pipe would stay open for as long as any daemon that the command left behind.
    let scratch = tempfile::tempdir().map_err(cannot_start)?;
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.path().join(name));
    let mut command = Command::new(program);
    // Python's caches would count as local edits of a fetched home.
    command.args(arguments).current_dir(folder).env("PYTHONDONTWRITEBYTECODE", "1").stdin(Stdio::null());
    command.envs(super::fresh::search_path(folder).map(|path| ("PATH", path)));
    command.stdout(File::create(&stdout).map_err(cannot_start)?).stderr(File::create(&stderr).map_err(cannot_start)?);
    tracing::debug!(?command, "running the package");

    let status = wait(Job::start(&mut command).map_err(cannot_start)?, limit, [&stdout, &stderr])?;
    if !status.success() {
        let said = [&stderr, &stdout].map(|file| last_lines(file)).into_iter().find(|text| !text.is_empty());
        return Err(format!("failed ({status}){}", said.unwrap_or_default()));
    }
    read_output(&stdout).map_err(|error| format!("printed what cannot be read: {error}"))
}

pub(super) fn read_output(file: &Path) -> io::Result<String> {
    if fs::metadata(file)?.len() > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {MAX_OUTPUT_BYTES} bytes")));
    }
    Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned())
}

fn wait(mut job: Job, limit: Duration, outputs: [&Path; 2]) -> Result<ExitStatus, String> {
    let start = Instant::now();
    loop {
        if let Some(status) = job.try_wait().map_err(|error| format!("was lost: {error}"))? {
            return Ok(status);
        }
        if start.elapsed() > limit {
            return Err(format!("was stopped at its time limit of {limit:?}"));
        }
        if outputs.iter().any(|file| fs::metadata(file).is_ok_and(|file| file.len() > MAX_OUTPUT_BYTES)) {
            return Err(format!("was stopped after printing {MAX_OUTPUT_BYTES} bytes"));
        }
        sleep(Duration::from_millis(3));
    }
}

fn last_lines(file: &Path) -> String {
    let text = read_output(file).unwrap_or_default();
    let lines: Vec<_> = text.lines().rev().take(LINES_SHOWN).collect();
    let printable = |line: &str| line.chars().filter(|c| !c.is_control()).take(300).collect::<String>();
    lines.iter().rev().map(|line| format!("\n  {}", printable(line))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_command_leaves_running_ends_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let script = "exec 3>lock; flock 3; sleep 600 & echo done";
        let printed = run(&["sh", "-c", script].map(Into::into), folder.path(), Duration::from_secs(60));
        assert_eq!(printed.as_deref(), Ok("done\n"));
        // The lock is held for as long as `sleep` lives.
        let locked = Command::new("flock").args(["-w", "60", "lock", "true"]).current_dir(folder.path()).status();
        assert!(locked.unwrap().success());
    }
}
