//! Builds a plugin that its home holds as source.
//!
//! The package is built as the one dependency of a workspace that we write in the user's cache. So Cargo
//! writes nothing in the home, and heeds no workspace, toolchain or configuration that surrounds it.

mod local;
mod record;

pub use local::supply_crates;

use crate::places::variable;
use crate::{Error, lock, sdk};
use record::Record;
use serde_json::{Value, json};
use std::env::{self, consts::DLL_SUFFIX};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

/// Builds the package in `folder`, unless its sources are unchanged, and returns its shared library.
pub(crate) fn build(folder: &Path) -> Result<PathBuf, Error> {
    let manifest = folder.join("Cargo.toml");
    let build = Build::plan(folder).map_err(|error| Error::at(&manifest, error))?;
    if !build.is_fresh() {
        let _turn = take_turn(&build.cache).map_err(|error| build.cache_fault(error))?;
        // Whoever had the turn before us may have built the same plugin.
        if !build.is_fresh() {
            build.run()?;
        }
    }
    Ok(build.library())
}

struct Build<'a> {
    folder: &'a Path,
    package: String,
    cache: PathBuf,
    sdk: PathBuf,
    /// Holds our manifest, the lock file, the finished library and its record.
    workspace: PathBuf,
    target: PathBuf,
}

impl<'a> Build<'a> {
    fn plan(folder: &'a Path) -> io::Result<Self> {
        let manifest = read_toml(&folder.join("Cargo.toml"))?;
        let package = manifest["package"]["name"].as_str();
        let package = package.ok_or_else(|| io::Error::other("it has no [package]; name the plugin's own folder"))?;
        let cache = cache()?;
        let key = BuildHasherDefault::<DefaultHasher>::default().hash_one((folder, sdk::VERSION));
        Ok(Self {
            folder,
            package: package.into(),
            sdk: sdk::folder(&cache),
            workspace: cache.join(format!("plugins/{key:016x}")),
            target: variable("CARGO_TARGET_DIR").map_or_else(|| Ok(cache.join("target")), path::absolute)?,
            cache,
        })
    }

    fn library(&self) -> PathBuf {
        self.workspace.join(format!("plugin{DLL_SUFFIX}"))
    }

    fn record(&self) -> PathBuf {
        self.workspace.join("record.json")
    }

    fn is_fresh(&self) -> bool {
        Record::holds(&self.record()) && self.library().is_file()
    }

    fn run(&self) -> Result<(), Error> {
        let began = SystemTime::now();
        self.write_workspace().map_err(|error| self.cache_fault(error))?;
        self.cargo(&["update", "--workspace", "--quiet"])?;
        self.settle_patches()?;
        // Cargo names a cdylib after its package alone, so it may take another home's for this one's.
        let package = format!("--package={}", self.package);
        self.cargo(&["clean", "--release", "--quiet", &package])?;
        let output =
            self.cargo(&["build", "--release", "--lib", "--message-format=json-render-diagnostics", &package])?;
        let messages = serde_json::Deserializer::from_slice(&output).into_iter::<Value>().map_while(Result::ok);
        let artifacts: Vec<_> = messages.filter(|message| message["reason"] == "compiler-artifact").collect();
        // The package's own artifact comes after those of its dependencies.
        let files = artifacts.last().and_then(|artifact| artifact["filenames"].as_array());
        let library = files.into_iter().flatten().filter_map(Value::as_str).find(|file| file.ends_with(DLL_SUFFIX));
        let library =
            library.ok_or_else(|| self.fault("the package builds no shared library; set crate-type = [\"cdylib\"]"))?;
        self.keep(Path::new(library), &artifacts, began).map_err(|error| self.cache_fault(error))
    }

    fn write_workspace(&self) -> io::Result<()> {
        fs::create_dir_all(&self.workspace)?;
        fs::write(self.record(), "")?;
        sdk::unpack(&self.sdk)?;
        let at = |folder: &Path| json!({"path": folder.to_string_lossy()});
        let patches: Value = sdk::crates(&self.sdk).map(|(name, folder)| (name, at(&folder))).collect();
        let manifest = json!({
            "package": {"name": "merlin-plugin-workspace", "edition": "2024"},
            "lib": {"path": "unused.rs"},
            "workspace": {},
            "dependencies": {&self.package: at(self.folder)},
            "patch": {"crates-io": patches},
        });
        let pins = self.in_home("Cargo.lock").find(|file| file.is_file());
        let pins = fs::read(pins.unwrap_or_else(|| self.sdk.join("Cargo.lock")))?;
        fs::write(self.workspace.join("Cargo.lock"), pins)?;
        self.write_manifest(&manifest)
    }

    fn write_manifest(&self, manifest: &Value) -> io::Result<()> {
        fs::write(self.workspace.join("Cargo.toml"), toml::to_string(manifest).map_err(io::Error::other)?)
    }

    /// Drops unused patches, of which Cargo would warn. Refuses a crate of ours in another version, for which
    /// Cargo takes whatever a stranger has published under the name.
    fn settle_patches(&self) -> Result<(), Error> {
        let read = |file| read_toml(&self.workspace.join(file)).map_err(|error| self.cache_fault(error));
        let (lock, mut manifest) = (read("Cargo.lock")?, read("Cargo.toml")?);
        let packages = lock["package"].as_array().into_iter().flatten();
        let mut used = serde_json::Map::new();
        for package in packages {
            let name = package["name"].as_str().unwrap_or_default();
            let Some(patch) = manifest["patch"]["crates-io"].get(name) else { continue };
            if package["source"].as_str().is_some_and(|source| !source.starts_with("git+")) {
                let (theirs, ours) = (&package["version"], sdk::VERSION);
                return Err(self.fault(format!("it asks for {name} {theirs}, but this merlin supplies version {ours}")));
            }
            used.insert(name.into(), patch.clone());
        }
        manifest["patch"]["crates-io"] = used.into();
        self.write_manifest(&manifest).map_err(|error| self.cache_fault(error))
    }

    /// Copies the library out of Cargo's reach, by renaming, since another process may have the old one loaded.
    fn keep(&self, library: &Path, artifacts: &[Value], began: SystemTime) -> io::Result<()> {
        let draft = self.workspace.join("draft");
        fs::copy(library, &draft)?;
        fs::rename(draft, self.library())?;
        let local = artifacts.iter().filter(|it| it["package_id"].as_str().is_some_and(|id| id.starts_with("path+")));
        let manifests = local.filter_map(|artifact| artifact["manifest_path"].as_str()).map(PathBuf::from);
        let sources = record::sources(&fs::read_to_string(library.with_extension("d"))?);
        let inputs = manifests.chain(sources).chain(self.in_home("Cargo.toml")).chain(self.in_home("Cargo.lock"));
        let inputs = inputs.filter(|path| !path.starts_with(&self.sdk) && !path.starts_with(&self.target));
        Record::of(inputs, began).map_or(Ok(()), |record| record.write(&self.record()))
    }

    /// Where a file may be: in the package's folder, and in each above it as far as the home's.
    fn in_home(&self, file: &'static str) -> impl Iterator<Item = PathBuf> {
        let depth = self.folder.ancestors().position(|folder| folder.join(merlin_contracts::CONTRACT_FILE).is_file());
        self.folder.ancestors().take(depth.unwrap_or(0) + 1).map(move |folder| folder.join(file))
    }

    /// Cargo's progress and diagnostics go to our standard error, since a first build takes minutes.
    fn cargo(&self, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        let mut command = Command::new("cargo");
        command.args(arguments).current_dir(&self.workspace).env("CARGO_TARGET_DIR", &self.target);
        let output = command.stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| self.fault(format!("cannot run cargo: {error}; install Rust")))?;
        if !output.status.success() {
            let supplied = format!("this merlin supplies version {} of its crates", sdk::VERSION);
            return Err(self.fault(format!("the plugin does not build; Cargo's messages are above, and {supplied}")));
        }
        Ok(output.stdout)
    }

    fn fault(&self, problem: impl ToString) -> Error {
        Error::at(&self.folder.join("Cargo.toml"), problem)
    }

    fn cache_fault(&self, error: io::Error) -> Error {
        Error::at(&self.cache, format!("cannot build {} here: {error}; set XDG_CACHE_HOME", self.package))
    }
}

fn cache() -> io::Result<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.ok_or_else(|| io::Error::other("there is nowhere to build it; set XDG_CACHE_HOME"))?.join("merlin"))
}

/// Builds share the unpacked sources and the target folder, so they take turns.
fn take_turn(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    lock::take(File::create(cache.join("build.lock"))?, "another merlin to finish building a plugin")
}

fn read_toml(file: &Path) -> io::Result<Value> {
    toml::from_str(&fs::read_to_string(file)?).map_err(io::Error::other)
}
