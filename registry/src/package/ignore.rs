//! What ignore rules say of a package's files: git's rules, and ours for what nobody means to publish.
//!
//! Git ignores all that lies below an ignored folder, which tells nothing about a package in `out/`. So each path is
//! matched by itself here, and the caller walks down from the package's folder.

use crate::Error;
use git2::{Config, Repository};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use std::path::{Path, PathBuf};
use std::{fs, io};

const IGNORE_FILE: &str = ".gitignore";

/// In the syntax of a `.gitignore`, with spaces for line breaks.
const PRIVATE: &str = ".* !.gitignore !.gitattributes !.gitmodules !.gitkeep !.github/ !.gitlab-ci.yml !.cargo/ \
    !.clang-format !.clang-tidy !.editorconfig !.rustfmt.toml **/.cargo/credentials* *.env *.pem *.key id_rsa* \
    id_ecdsa* id_ed25519* *~ \\#*# *.sw[a-p] *.kate-swp *.bak *.orig *.rej *.save *.tmp *.log nohup.out Thumbs.db";

/// A name that only a rule for every file matches.
const ANY_FILE: &str = "\u{1}\u{2}\u{3}";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// A rule such as `!/bin/tool` asks for this very path.
    Wanted,
    Ignored,
    Private,
    Unmentioned,
}

pub(super) struct Rules {
    /// From the weakest. Each holds only below its own folder.
    layers: Vec<Gitignore>,
    private: Gitignore,
    folds_case: bool,
}

impl Rules {
    /// The rules that hold at the top of `folder`. `repository` is the one around it.
    pub fn of(folder: &Path, repository: Option<&Repository>) -> Result<Self, Error> {
        let config = repository.map_or_else(Config::open_default, Repository::config).ok();
        let folds_case = config.as_ref().is_some_and(|config| config.get_bool("core.ignoreCase") == Ok(true));
        let global = config.and_then(|config| config.get_path("core.excludesFile").ok());
        let root = repository.and_then(Repository::workdir).unwrap_or(folder);
        let general = global.or_else(gitconfig_excludes_path).into_iter().chain(repository.map(exclude_file));
        let mut above: Vec<_> = folder.ancestors().skip(1).take_while(|above| above.starts_with(root)).collect();
        above.reverse();
        let files = general.map(|file| (root, file)).chain(above.iter().map(|&base| (base, base.join(IGNORE_FILE))));
        let texts = files.map(|(base, file)| Ok((base, read(&file)?))).collect::<Result<Vec<_>, Error>>()?;

        let private = matcher(folder, PRIVATE.split(' '), false)?;
        let layers = texts.iter().map(|(base, text)| matcher(base, text.lines(), folds_case));
        let mut rules = Self { layers: layers.collect::<Result<_, _>>()?, private, folds_case };
        let mut way_down = folder.ancestors().take_while(|&step| step != root);
        if way_down.any(|step| rules.judge(step, true) == Verdict::Ignored) {
            for (layer, (base, text)) in rules.layers.iter_mut().zip(&texts) {
                let is_blanket = |line| {
                    matcher(base, [line], folds_case)
                        .is_ok_and(|it| it.matched(folder.join(ANY_FILE), false).is_ignore())
                };
                *layer = matcher(base, text.lines().filter(|&line| !is_blanket(line)), folds_case)?;
            }
        }
        rules.enter(folder)?;
        Ok(rules)
    }

    /// Adds the rules of a folder that the walk goes into.
    pub fn enter(&mut self, folder: &Path) -> Result<(), Error> {
        let text = read(&folder.join(IGNORE_FILE))?;
        self.layers.extend((!text.is_empty()).then(|| matcher(folder, text.lines(), self.folds_case)).transpose()?);
        Ok(())
    }

    pub fn judge(&self, path: &Path, is_folder: bool) -> Verdict {
        let layers = self.layers.iter().rev().filter(|layer| path.starts_with(layer.path()) && path != layer.path());
        match layers.map(|layer| layer.matched(path, is_folder)).find(|found| !found.is_none()) {
            Some(Match::Ignore(_)) => Verdict::Ignored,
            Some(Match::Whitelist(rule)) if !rule.original().contains(['*', '?', '[']) => Verdict::Wanted,
            _ if self.private.matched(path, is_folder).is_ignore() => Verdict::Private,
            _ => Verdict::Unmentioned,
        }
    }
}

/// A linked work tree shares this file with its repository.
fn exclude_file(repository: &Repository) -> PathBuf {
    repository.commondir().join("info/exclude")
}

fn read(file: &Path) -> Result<String, Error> {
    let bytes = if file.is_file() { fs::read(file) } else { io::Result::Ok(Vec::new()) };
    let bytes = bytes.map_err(|error| Error::at(file, format!("cannot tell which files git ignores: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

fn matcher<'a>(base: &Path, lines: impl IntoIterator<Item = &'a str>, folds_case: bool) -> Result<Gitignore, Error> {
    let mut builder = GitignoreBuilder::new(base);
    _ = builder.case_insensitive(folds_case);
    // To git braces are plain characters, and a malformed rule matches nothing.
    lines.into_iter().for_each(|line| _ = builder.add_line(None, &line.replace('{', "[{]").replace('}', "[}]")));
    builder.build().map_err(|error| Error::at(base, format!("cannot tell which files git ignores: {error}")))
}
