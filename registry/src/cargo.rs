//! Builds a plugin that its home holds as source.

use crate::Error;
use serde_json::Value;
use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Builds the package in `folder`, unless Cargo finds it fresh, and returns its shared library.
pub(crate) fn build(folder: &Path) -> Result<PathBuf, Error> {
    let manifest = folder.join("Cargo.toml");
    let fault = |problem: &str| Error::at(&manifest, problem);
    // Cargo's progress and diagnostics go to our standard error, since a first build takes minutes.
    let output = Command::new("cargo")
        .args(["build", "--release", "--lib", "--message-format=json-render-diagnostics", "--manifest-path"])
        .arg(&manifest)
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| fault(&format!("cannot run cargo to build this plugin: {error}; install Rust")))?;
    if !output.status.success() {
        return Err(fault("the plugin does not build; Cargo's messages are above"));
    }
    // The package's own artifact comes after those of its dependencies.
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let artifact = messages.filter(|message| message["reason"] == "compiler-artifact").last().unwrap_or_default();
    let mut files = artifact["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let library = files.find(|file| file.ends_with(DLL_SUFFIX));
    library
        .map(PathBuf::from)
        .ok_or_else(|| fault("the package builds no shared library; set crate-type = [\"cdylib\"]"))
}
