//! The programs that a package runs but does not hold, which its digest therefore does not cover.
//!
//! Each has a name that tells how it is found, and nothing of this machine that the package does not say itself:
//! `tool` on `PATH`, `$VARIABLE/bin/tool`, `/opt/tool`, or `./link` in the package.

use super::{MANIFEST_FILE, Package, Source};
use crate::Error;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};
use walkdir::{DirEntry, WalkDir};

/// The SHA-256 of each, by name.
pub type Programs = BTreeMap<String, String>;

/// `PATH` is watched instead, and the others lead to no installation.
const PASSED_OVER: [&str; 5] = ["PATH", "PWD", "OLDPWD", "TMPDIR", "_"];
const MAX_DEPTH: usize = 4;

impl Package {
    /// What the links of a package with no commands lead to. Fails if any has changed `since`.
    pub fn linked_programs(&self, since: SystemTime) -> Result<Programs, Error> {
        self.digests(self.named_programs(&self.gated_sources()?), since)
    }

    /// The first of `programs` that is missing here, or is another.
    pub(crate) fn changed_program<'a>(&self, programs: &'a Programs) -> Option<&'a str> {
        let is_same =
            |name: &str, then: &String| self.locate(name).and_then(|file| digest(&file)).is_ok_and(|now| now == *then);
        programs.iter().find(|(name, then)| !is_same(name, then)).map(|(name, _)| name.as_str())
    }

    /// Whether its files give a sign of running what they do not hold.
    pub(crate) fn may_run_outside_programs(&self) -> Result<bool, Error> {
        let sources = self.gated_sources()?;
        let is_on_path = |word: &String| !word.contains(['{', '/']) && !is_interpreter(word);
        let commands = &self.manifest.commands;
        let searches = commands.values().any(|command| command.argv.first().is_some_and(is_on_path))
            || self.texts(&sources).iter().flat_map(|text| words(text)).any(|word| word == "PATH");
        Ok(!self.named_programs(&sources).is_empty() || (searches && !commands.is_empty()))
    }

    pub(super) fn digests(&self, names: BTreeSet<String>, since: SystemTime) -> Result<Programs, Error> {
        let read = |name: &str| {
            let file = self.locate(name)?;
            let (digest, data) = (digest(&file)?, file.metadata()?);
            let changed = SystemTime::UNIX_EPOCH + Duration::new(data.ctime().max(0) as u64, data.ctime_nsec() as u32);
            // A time that has not come yet is that of a file server's clock.
            let is_new = (since..SystemTime::now()).contains(&changed);
            if is_new { Err(io::Error::other("it changed during the gate")) } else { Ok(digest) }
        };
        let entry = |name: String| match read(&name) {
            Ok(digest) => Ok((name, digest)),
            Err(error) => Err(self.fault(format!("it runs {}, but {error}; gate again", name.escape_debug()))),
        };
        names.into_iter().map(entry).collect()
    }

    /// Those that its links lead to, and that its text names by an absolute path or through a variable.
    pub(super) fn named_programs(&self, sources: &[Source]) -> BTreeSet<String> {
        let texts = self.texts(sources);
        let mentioned: HashSet<_> = texts.iter().flat_map(|text| words(text)).collect();
        let mut names = BTreeSet::new();
        for link in sources.iter().filter(|source| source.mode == git2::FileMode::Link) {
            let (name, end) = (format!("./{}", link.path.display()), self.folder.join(&link.path).canonicalize());
            match end.ok().filter(|end| !end.starts_with(&self.folder)) {
                Some(end) if end.is_file() => _ = names.insert(name),
                Some(end) => names.extend(programs_in(&name, &end, &mentioned)),
                None => {}
            }
        }
        if self.manifest.commands.is_empty() {
            return names;
        }
        for path in texts.iter().flat_map(|text| absolute_paths(text)).collect::<BTreeSet<_>>() {
            names.extend(programs_in(path, path.as_ref(), &mentioned));
        }
        let is_read = |name: &str| (mentioned.contains(name) || name == "PYTHONPATH") && !PASSED_OVER.contains(&name);
        for (name, value) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_read)) {
            let places = env::split_paths(&value).filter(|place| place.is_absolute());
            names.extend(places.flat_map(|place| programs_in(&format!("${}", name.display()), &place, &mentioned)));
        }
        names
    }

    /// Of the manifest only the commands count, since certifying adds to the rest.
    fn texts<'a>(&'a self, sources: &'a [Source]) -> Vec<&'a str> {
        let is_code = |path: &Path| path != Path::new(MANIFEST_FILE) && path.extension().is_none_or(|it| it != "md");
        let files = sources.iter().filter(|source| is_code(&source.path) && source.mode != git2::FileMode::Link);
        let steps = self.manifest.build.iter().flat_map(|build| build.configure.iter().chain(&build.command));
        let argv = self.manifest.commands.values().flat_map(|command| &command.argv).chain(steps);
        files.flat_map(|source| str::from_utf8(&source.contents)).chain(argv.map(String::as_str)).collect()
    }

    fn locate(&self, name: &str) -> io::Result<PathBuf> {
        let found = if let Some(path) = name.strip_prefix('$') {
            let (variable, rest) = path.split_once('/').unwrap_or((path, ""));
            let within = |place: PathBuf| if rest.is_empty() { place } else { place.join(rest) };
            env::split_paths(&env::var_os(variable).unwrap_or_default()).map(within).find(|file| file.is_file())
        } else if name.contains('/') {
            Some(self.folder.join(name)).filter(|file| file.is_file())
        } else {
            search_path().into_iter().map(|folder| folder.join(name)).find(|file| is_executable(file))
        };
        found.ok_or_else(|| io::Error::other("it is gone"))
    }
}

/// An empty or relative entry stands for a folder of the package, where its commands run.
pub(super) fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

pub(super) fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|data| data.is_file() && data.mode() & 0o111 != 0)
}

/// These run the package's own scripts, and differ from one machine to the next.
pub(super) fn is_interpreter(name: &str) -> bool {
    ["env", "sh", "bash", "dash", "python"].contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// The program that `place` is, or those in it whose paths are made of `mentioned` words. Other files may be secret.
fn programs_in(name: &str, place: &Path, mentioned: &HashSet<&str>) -> Vec<String> {
    let is_mentioned = |entry: &DirEntry| {
        let stem = entry.path().file_stem().unwrap_or_default().to_string_lossy();
        entry.depth() == 0 || stem == "__init__" || words(&stem).all(|word| mentioned.contains(word))
    };
    let is_program = |entry: &DirEntry| {
        let is_script = entry.path().extension().is_some_and(|extension| extension == "py" || extension == "sh");
        let is_runnable = is_executable(entry.path()) || (is_script && entry.path().is_file());
        is_runnable && !is_interpreter(&entry.file_name().to_string_lossy())
    };
    let entries = WalkDir::new(place).follow_links(true).max_depth(MAX_DEPTH).into_iter().filter_entry(is_mentioned);
    let name_of = |entry: DirEntry| match entry.path().strip_prefix(place) {
        Ok(rest) if entry.depth() > 0 => Path::new(name).join(rest).display().to_string(),
        _ => name.into(),
    };
    entries.flatten().filter(is_program).map(name_of).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Quoted or bare. The root, the folders directly in it and the kernel's own are no one program's place.
fn absolute_paths(text: &str) -> impl Iterator<Item = &str> {
    let bare = text.split(|c: char| c.is_whitespace() || "\"'=:,;()".contains(c));
    let is_place = |path: &&str| {
        let path = Path::new(path);
        path.is_absolute()
            && path.components().filter(|part| matches!(part, path::Component::Normal(_))).count() > 1
            && !["/proc", "/dev", "/sys"].iter().any(|folder| path.starts_with(folder))
    };
    text.split(['"', '\'', '\n', '\r']).chain(bare).filter(is_place)
}

fn digest(file: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(file)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
