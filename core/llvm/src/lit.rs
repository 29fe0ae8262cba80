//! Runs tests in the manner of LLVM's lit: each file holds its own commands, after `RUN:`.
//!
//! A command runs in `bash` with `pipefail`, in an empty folder, and a trailing `\` continues it on the next `RUN:`
//! line. `%s` is the file, `%S` its folder, `%t` a temporary path and `%%` a percent sign. The real `FileCheck`, `not`,
//! `split-file`, `mlir-opt` and `mlir-translate` are on `PATH` under those names.
//!
//! ```no_run
//! # let dialect = merlin_llvm::Dialect { name: "toy", files: &[] };
//! let suite = merlin_llvm::lit::Suite::new("dialect/test", merlin_llvm::Llvm::from_environment());
//! suite.dialect("dialect", dialect).run_all().unwrap_or_else(|failures| panic!("{failures}"));
//! ```

use crate::{Dialect, Llvm};
use std::error::Error;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use walkdir::WalkDir;

const TOOLS: [&str; 5] = ["FileCheck", "not", "split-file", "mlir-opt", "mlir-translate"];
/// What FileCheck takes after a prefix. A number follows `-COUNT-`.
const DIRECTIVES: [&str; 7] = ["-NEXT", "-SAME", "-EMPTY", "-NOT", "-DAG", "-LABEL", "-COUNT-"];
/// A folder of files that tests read.
const INPUTS: &str = "Inputs";

/// The tests under a folder, which are its `.mlir` files and any other with a `RUN:` line, and what they may use.
#[derive(Clone, Debug)]
pub struct Suite {
    folder: PathBuf,
    llvm: Llvm,
    programs: Vec<(String, PathBuf)>,
    paths: Vec<(String, PathBuf)>,
    dialects: Vec<(String, Dialect)>,
}

impl Suite {
    pub fn new(folder: impl Into<PathBuf>, llvm: Llvm) -> Self {
        Self { folder: folder.into(), llvm, programs: Vec::new(), paths: Vec::new(), dialects: Vec::new() }
    }

    /// Puts a program on `PATH` as `name`.
    pub fn program(mut self, name: &str, program: impl Into<PathBuf>) -> Self {
        self.programs.push((name.into(), program.into()));
        self
    }

    /// Makes `%name` stand for a path.
    pub fn path(mut self, name: &str, path: impl Into<PathBuf>) -> Self {
        self.paths.push((name.into(), path.into()));
        self
    }

    /// Makes `%name` stand for a dialect's plugin, which is built when a test first asks for it.
    pub fn dialect(mut self, name: &str, dialect: Dialect) -> Self {
        self.dialects.push((name.into(), dialect));
        self
    }

    /// The path of each test within the folder, in order. There is at least one.
    pub fn tests(&self) -> Result<Vec<PathBuf>, Box<dyn Error>> {
        let mut tests = Vec::new();
        let entries = WalkDir::new(&self.folder).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_passed_over(entry.file_name())) {
            let path = match entry {
                // An editor's lock is a link that leads nowhere.
                Err(error) if error.path().and_then(Path::file_name).is_some_and(is_passed_over) => continue,
                entry => entry?.into_path(),
            };
            let has_commands = || fs::read(&path).map(|bytes| bytes.windows(4).any(|word| word == b"RUN:"));
            if path.is_file() && (path.extension().is_some_and(|extension| extension == "mlir") || has_commands()?) {
                tests.push(path.strip_prefix(&self.folder)?.to_owned());
            }
        }
        if tests.is_empty() { Err(format!("{} holds no test", self.folder.display()).into()) } else { Ok(tests) }
    }

    /// Runs every test. The error holds the report of each that failed.
    pub fn run_all(&self) -> Result<(), Box<dyn Error>> {
        let report = |test: &PathBuf| self.run(test).err().map(|error| format!("{}: {error}", test.display()));
        let failures: Vec<_> = self.tests()?.iter().filter_map(report).collect();
        if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
    }

    /// Runs one of [`Self::tests`], as far as its first command that fails.
    pub fn run(&self, test: &Path) -> Result<(), Box<dyn Error>> {
        let file = path::absolute(self.folder.join(test))?;
        let text = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
        let commands = commands(&text)?;
        check_labels(&text, &commands)?;
        let scratch = tempfile::tempdir()?;
        let [programs, work] = ["bin", "work"].map(|name| scratch.path().join(name));
        fs::create_dir(&work)?;
        self.link_programs(&programs)?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let search_path = env::join_paths([programs].into_iter().chain(env::split_paths(&inherited)))?;

        let mut paths = self.paths.clone();
        paths.push(("S".into(), file.parent().unwrap_or(&file).into()));
        paths.extend([("s".into(), file), ("t".into(), work.join("temporary"))]);
        for (name, dialect) in &self.dialects {
            if commands.iter().any(|(_, command)| command.contains(&format!("%{name}"))) {
                paths.push((name.clone(), dialect.plugin(&self.llvm)?));
            }
        }
        for (line, command) in commands {
            let command = substitute(&command, &paths);
            let mut shell = Command::new("bash");
            shell.args(["-e", "-o", "pipefail", "-c", &command]).current_dir(&work).env("PATH", &search_path);
            let output = shell.output().map_err(|error| format!("cannot run bash: {error}"))?;
            if !output.status.success() {
                let [printed, messages] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
                return Err(format!("line {line} failed ({})\n$ {command}\n{printed}{messages}", output.status).into());
            }
        }
        Ok(())
    }

    fn link_programs(&self, folder: &Path) -> Result<(), Box<dyn Error>> {
        fs::create_dir(folder)?;
        for name in TOOLS {
            let tool = self.llvm.find(name).map_err(|error| format!("{error}; tests also need llvm-22-tools"))?;
            symlink(tool.path(), folder.join(name))?;
        }
        for (name, program) in &self.programs {
            symlink(path::absolute(program)?, folder.join(name))?;
        }
        Ok(())
    }
}

/// Editors leave hidden files, and copies whose names end in `~`.
fn is_passed_over(name: &OsStr) -> bool {
    name == INPUTS || matches!(name.as_encoded_bytes(), [b'.', ..] | [.., b'~'])
}

/// Each command, with the line on which it starts.
fn commands(text: &str) -> Result<Vec<(usize, String)>, String> {
    let (mut commands, mut unfinished) = (Vec::new(), None);
    for (index, line) in text.lines().enumerate() {
        let Some((_, part)) = line.split_once("RUN:") else { continue };
        let (start, command) = unfinished.take().unwrap_or((index + 1, String::new()));
        match part.trim().strip_suffix('\\') {
            Some(part) => unfinished = Some((start, command + part + " ")),
            None if part.trim().is_empty() => return Err(format!("line {} has no command", index + 1)),
            None => commands.push((start, command + part.trim())),
        }
    }
    match unfinished {
        Some((start, _)) => Err(format!("the command on line {start} ends in \\, but no RUN line follows")),
        None if commands.is_empty() => Err("it has no RUN line".into()),
        None => Ok(commands),
    }
}

/// A mistyped `RUN:` or `CHECK:` is a comment to every tool, and the test would pass without it.
fn check_labels(text: &str, commands: &[(usize, String)]) -> Result<(), String> {
    let is_in_label = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let words: Vec<_> = commands.iter().flat_map(|(_, command)| command.split(|c| !is_in_label(c))).collect();
    let calls = || commands.iter().flat_map(|(_, command)| command.split("FileCheck").skip(1));
    // A script beside the test may call FileCheck too.
    let has_script = calls().next().is_none() && commands.iter().any(|(_, command)| command.contains("%S"));
    let has_default = has_script || calls().any(|arguments| !arguments.contains("check-prefix"));
    let is_prefix = |word: &str| words.contains(&word) || (word == "CHECK" && has_default);
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.contains("RUN:")) {
        let comment = line.trim_start_matches(|c: char| c.is_whitespace() || "/#;\u{feff}".contains(c));
        let (label, rest) = comment.split_at(comment.find(|c| !is_in_label(c)).unwrap_or(comment.len()));
        let uncounted = label.trim_end_matches(|c: char| c.is_ascii_digit());
        let suffixed = DIRECTIVES.iter().find_map(|directive| uncounted.strip_suffix(directive));
        let is_read = rest.starts_with([':', '{']) && (is_prefix(label) || suffixed.is_some_and(is_prefix));
        let head = label.split(['-', '_']).next().unwrap_or_default();
        let is_capitals = !head.contains(|c: char| c.is_ascii_lowercase());
        let is_like = |known| head == known || (rest.starts_with(':') && strsim::osa_distance(head, known) == 1);
        let is_stray =
            is_like("RUN") || is_like("CHECK") || (head.len() > 1 && is_prefix(head) && rest.starts_with(':'));
        if is_capitals && is_stray && !is_read {
            return Err(format!(
                "nothing reads the {label} on line {number}; correct it, or pass its prefix to FileCheck"
            ));
        }
    }
    Ok(())
}

/// Replaces the longest name after each `%` by its path, quoted for the shell.
fn substitute(command: &str, paths: &[(String, PathBuf)]) -> String {
    let expand = |after: &str| {
        let named = paths.iter().filter(|(name, _)| after.starts_with(name)).max_by_key(|(name, _)| name.len());
        named.map_or(format!("%{after}"), |(name, path)| {
            format!("'{}'{}", path.to_string_lossy().replace('\'', r"'\''"), &after[name.len()..])
        })
    };
    let expand_all = |text: &str| {
        let mut parts = text.split('%');
        parts.next().into_iter().map(String::from).chain(parts.map(expand)).collect::<String>()
    };
    command.split("%%").map(expand_all).collect::<Vec<_>>().join("%")
}
