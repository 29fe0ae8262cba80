//! A copy of a package as it would be published, for a gate that keeps a record.
//!
//! The copy has no ignored file and no earlier build, and notes each program that its build and commands take from `PATH`.

use super::Package;
use super::outside::{self, Programs};
use crate::Error;
use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// Has a script for each program on `PATH`, which adds its name to [`RAN`] and becomes the program.
const STAND_INS: &str = ".merlin/watch/bin";
const RAN: &str = ".merlin/watch/ran";

pub struct FreshCopy {
    pub package: Package,
    /// Of the files that were copied.
    pub digest: String,
    files: BTreeSet<PathBuf>,
    named: BTreeSet<String>,
    made: SystemTime,
    _scratch: TempDir,
}

impl FreshCopy {
    /// Copies and builds. This runs the package's code.
    pub fn of(original: &Package, limit: Duration) -> Result<Self, Error> {
        let (made, sources) = (SystemTime::now(), original.gated_sources()?);
        let fault = |error| original.fault(format!("cannot copy it: {error}; check TMPDIR"));
        let scratch = tempfile::tempdir().map_err(fault)?;
        // A package with no id goes by its folder's name.
        let folder = scratch.path().join(original.folder.file_name().unwrap_or("package".as_ref()));
        sources.iter().try_for_each(|source| source.write_into(&folder)).map_err(fault)?;
        let package = Package::open(&folder)?;
        write_stand_ins(&package.folder).map_err(fault)?;
        package.build(limit).map_err(|error| {
            original.fault(format!("a copy of its files, as they would be published, does not build: {error}"))
        })?;
        Ok(Self {
            digest: package.digest_of(&sources)?,
            named: original.named_programs(&sources),
            files: sources.into_iter().map(|source| source.path).collect(),
            package,
            made,
            _scratch: scratch,
        })
    }

    /// What ran beside the package's own files. Fails if any of either has changed since the copy was made.
    pub fn outside_programs(&self, original: &Package) -> Result<Programs, Error> {
        let now = self.package.read(self.files.clone()).and_then(|sources| self.package.digest_of(&sources));
        if now.ok().as_ref() != Some(&self.digest) {
            return Err(original.fault("its commands changed its own files during the gate; write only under build/"));
        }
        let ran = fs::read(self.package.folder.join(RAN)).map_err(|error| original.fault(error))?;
        let ran = String::from_utf8_lossy(&ran);
        let ran = ran.lines().filter(|name| !outside::is_interpreter(name)).map(String::from);
        original.digests(self.named.iter().cloned().chain(ran).collect(), self.made)
    }
}

/// The `PATH` for the commands of the package in `folder`, if it is such a copy.
pub(super) fn search_path(folder: &Path) -> Option<OsString> {
    let stand_ins = Some(folder.join(STAND_INS)).filter(|folder| folder.is_dir())?;
    env::join_paths([stand_ins].into_iter().chain(outside::search_path())).ok()
}

fn write_stand_ins(package: &Path) -> io::Result<()> {
    let (folder, ran) = (package.join(STAND_INS), package.join(RAN));
    fs::create_dir_all(&folder)?;
    fs::write(&ran, "")?;
    search_path(package).ok_or_else(|| io::Error::other("a folder with a colon in its name cannot be on PATH"))?;
    let quoted = |text: &Path| format!("'{}'", text.to_string_lossy().replace('\'', r"'\''"));
    let (ran, path) = (quoted(&ran), quoted(env::var_os("PATH").unwrap_or_default().as_ref()));
    let entries = outside::search_path().into_iter().flat_map(fs::read_dir).flatten().flatten();
    for entry in entries.filter(|entry| outside::is_executable(&entry.path())) {
        let (name, program) = (quoted(entry.file_name().as_ref()), quoted(&entry.path()));
        // A wrapper such as ccache runs the next program of its name, which would be this script for ever.
        let script = format!(
            "#!/bin/sh\nprintf '%s\\n' {name} >> {ran}\nexport MERLIN_NESTING=\"x$MERLIN_NESTING\"\n\
             [ ${{#MERLIN_NESTING}} -lt 32 ] || PATH={path}\nexec {program} \"$@\"\n"
        );
        match OpenOptions::new().write(true).create_new(true).mode(0o755).open(folder.join(entry.file_name())) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => file?.write_all(script.as_bytes())?,
        }
    }
    Ok(())
}
