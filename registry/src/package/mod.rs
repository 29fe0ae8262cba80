//! A compiler package: a folder whose `manifest.yaml` says how to build and drive someone's compiler.

mod files;
mod fresh;
mod ignore;
mod manifest;
mod outside;
mod process;
mod selection;
mod tracked;

pub(crate) use files::{Source, sha256};
pub use fresh::FreshCopy;
pub use merlin_contracts::MANIFEST_FILE;
pub use outside::Programs;
pub use selection::Omission;

use crate::Error;
use merlin_contracts::{Manifest, PackageCommand};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

/// Where some repositories keep their package, instead of at the top.
pub(crate) const COMPILER_FOLDER: &str = "compiler";

#[derive(Clone, Debug)]
pub struct Package {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// What a package makes of one program.
pub enum Products {
    Kernel { command_buffer: String, artifact: String },
    Declined { reason: String },
}

impl Package {
    /// The folder of the package that `top` holds, if it holds one.
    pub fn find(top: &Path) -> Option<PathBuf> {
        [top.into(), top.join(COMPILER_FOLDER)].into_iter().find(|folder| folder.join(MANIFEST_FILE).exists())
    }

    /// Reads the manifest of the package that `top` holds, and runs nothing.
    pub fn open(top: &Path) -> Result<Self, Error> {
        let folder = &Self::find(top).unwrap_or_else(|| top.into());
        let path = folder.join(MANIFEST_FILE);
        let text = merlin_contracts::read(&path).map_err(|error| Error::at(&path, error))?;
        let manifest = Manifest::from_yaml(&text).map_err(|error| Error::at(&path, error))?;
        Ok(Self { folder: folder.canonicalize().map_err(|error| Error::at(folder, error))?, manifest })
    }

    pub fn id(&self) -> String {
        let folder = || self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.manifest.package_id.clone().unwrap_or_else(folder)
    }

    /// Builds the tool, unless it was built from these very sources. This runs the package's code.
    pub fn build(&self, limit: Duration) -> Result<(), Error> {
        let Some(build) = &self.manifest.build else {
            let missing = || self.fault("`entrypoints.tool` names no file, and there is no `build` to make it");
            return self.tool()?.is_file().then_some(()).ok_or_else(missing);
        };
        let io = |error| self.fault(error);
        // Others who need the tool wait here. The lock ends with the file.
        let lock = File::open(&self.folder).map_err(io)?;
        lock.lock().map_err(io)?;
        let (tool, stamp) = (self.tool()?, self.folder.join(files::BUILD_FOLDER).join("merlin-built"));
        if tool.is_file() && fs::read_to_string(&stamp).ok() == Some(self.stamp()?) {
            return Ok(());
        }
        files::prepare_build_folder(&self.folder).map_err(io)?;
        for (step, argv) in [("build.configure", &build.configure), ("build.command", &build.command)] {
            if !argv.is_empty() {
                self.run(step, self.expand(argv, &[])?, limit)?;
            }
        }
        if !tool.is_file() {
            return Err(self.fault(format!("its build did not make {}; check `build.tool_output`", tool.display())));
        }
        fs::write(stamp, self.stamp()?).map_err(io)
    }

    /// Runs the manifest's commands on `merlin_iface` text, each within `limit`. Call [`Self::build`] first.
    pub fn compile(&self, interface: &str, limit: Duration) -> Result<Products, Error> {
        let scratch = tempfile::tempdir().map_err(|error| self.fault(error))?;
        let (input, output) = (scratch.path().join("input.mlir"), scratch.path().join("command_buffer.json"));
        fs::write(&input, interface).map_err(|error| self.fault(error))?;
        let run = |name: &str, command: Option<&PackageCommand>| {
            let command = command.ok_or_else(|| self.fault(format!("its manifest has no command `{name}`")))?;
            self.run(name, self.expand(&command.argv, &[("{input_mlir}", &input), ("{output_json}", &output)])?, limit)
        };
        for name in ["parse", "lower_interface_to_target", "emit_command_buffer"] {
            run(name, self.manifest.commands.get(name))?;
        }
        let command_buffer = process::read_output(&output)
            .map_err(|error| self.fault(format!("`emit_command_buffer` left no readable {{output_json}}: {error}")))?;
        let document: serde_json::Value = serde_json::from_str(&command_buffer).unwrap_or_default();
        if !document["declined"].is_null() {
            let reason = document["declined"]["reason"].as_str().unwrap_or("it gives no reason").into();
            return Ok(Products::Declined { reason });
        }
        Ok(Products::Kernel {
            command_buffer,
            artifact: run("lower_target_to_llvm", self.manifest.artifact_command())?,
        })
    }

    /// Build systems record absolute paths, so a package that moved is built again. A build may read ignored files.
    fn stamp(&self) -> Result<String, Error> {
        let sources = self.read(self.walk(|_, _| Ok(true))?)?;
        Ok(format!("{} {}\n", self.digest_of(&sources)?, self.folder.display()))
    }

    fn tool(&self) -> Result<PathBuf, Error> {
        let built = self.manifest.build.as_ref().and_then(|build| build.tool_output.as_ref());
        let tool = built.or(self.manifest.entrypoints.tool.as_ref());
        let tool = tool.ok_or_else(|| self.fault("its manifest has no `entrypoints.tool`"))?;
        if !tool.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(self.fault(format!("its tool {tool:?} is not a path inside the package")));
        }
        Ok(self.folder.join(tool))
    }

    /// Each word stays one word, whatever the paths hold: no shell is involved.
    fn expand(&self, argv: &[String], paths: &[(&str, &Path)]) -> Result<Vec<OsString>, Error> {
        let tool = self.tool()?;
        let paths = [paths, &[("{tool}", &tool), ("{package}", &self.folder)]].concat();
        let is_script =
            self.manifest.language.as_deref() == Some("python") && argv.first().is_some_and(|w| w == "{tool}");
        let interpreter = is_script.then(|| "python3".into());
        Ok(interpreter.into_iter().chain(argv.iter().map(|word| substitute(word, &paths))).collect())
    }

    fn run(&self, step: &str, argv: Vec<OsString>, limit: Duration) -> Result<String, Error> {
        process::run(&argv, &self.folder, limit).map_err(|problem| self.fault(format!("`{step}` {problem}")))
    }

    pub(crate) fn fault(&self, problem: impl ToString) -> Error {
        Error::at(&self.folder, format!("package {}: {}", self.id().escape_debug(), problem.to_string()))
    }
}

fn substitute(word: &str, paths: &[(&str, &Path)]) -> OsString {
    let found = paths.iter().filter_map(|&(key, path)| Some((word.split_once(key)?, path)));
    let Some(((before, after), path)) = found.min_by_key(|((before, _), _)| before.len()) else { return word.into() };
    [before.as_ref(), path.as_os_str(), &substitute(after, paths)].into_iter().collect()
}
