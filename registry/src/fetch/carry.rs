//! Puts all that is the user's in a clone into the clone that replaces it. The old one is only read.

use super::download::FETCHED_REFERENCE;
use crate::site::NAME_FILE;
use git2::{IndexEntry, IndexEntryExtendedFlag, IndexEntryFlag, Oid, Repository};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

/// These say what is checked out, so the new clone's count.
const REPLACED: [&str; 4] = ["HEAD", "index", FETCHED_REFERENCE, NAME_FILE];

const SHALLOW_FILE: &str = "shallow";

/// Links a file, or all that a folder holds, to where the new revision has nothing.
pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    if to.is_symlink() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    if !from.symlink_metadata()?.is_dir() {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        return fs::hard_link(from, to);
    }
    folder_like(from, to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        link(&from.join(&name), &to.join(&name))
    })
}

/// A private folder stays private. Its owner must be able to fill it, and to clear it away.
pub fn folder_like(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::set_permissions(to, fs::Permissions::from_mode(from.metadata()?.permissions().mode() | 0o700))
}

/// Takes over the whole of `.git`, so remotes, tags, notes, hooks, work trees and the like need no list.
pub fn repository(old: &Repository, next: &Path) -> io::Result<()> {
    let new = Repository::open(next).map_err(io::Error::other)?;
    index_flags(old, &new).map_err(io::Error::other)?;
    // A branch that still stands at an earlier fetch is no local history.
    if let Ok(id) = old.refname_to_id(FETCHED_REFERENCE) {
        let earlier = new.path().join("refs/merlin/earlier");
        fs::create_dir_all(&earlier)?;
        fs::write(earlier.join(id.to_string()), format!("{id}\n"))?;
    }
    merge(old.path(), new.path(), Path::new(""))?;
    trim_shallow(new.path())
}

/// The entry's `assume-unchanged` and `skip-worktree` bits, if it has either. Each hides edits from git's status.
pub fn hiding_flags(entry: &IndexEntry) -> Option<(u16, u16)> {
    let assume_unchanged = entry.flags & IndexEntryFlag::VALID.bits();
    let skip_worktree = entry.flags_extended & IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
    (assume_unchanged | skip_worktree != 0).then_some((assume_unchanged, skip_worktree))
}

fn index_flags(old: &Repository, new: &Repository) -> Result<(), git2::Error> {
    let mut index = new.index()?;
    for before in old.index()?.iter() {
        let Some((flags, extended)) = hiding_flags(&before) else { continue };
        if let Some(mut entry) = index.get_path(Path::new(OsStr::from_bytes(&before.path)), 0) {
            (entry.flags, entry.flags_extended) = (entry.flags | flags, entry.flags_extended | extended);
            index.add(&entry)?;
        }
    }
    index.write()
}

fn merge(old: &Path, new: &Path, path: &Path) -> io::Result<()> {
    if REPLACED.iter().any(|file| path == Path::new(file.trim_start_matches(".git/"))) {
        return Ok(());
    }
    let (from, to) = (old.join(path), new.join(path));
    let Ok(present) = to.symlink_metadata() else { return link(&from, &to) };
    if present.is_dir() && from.is_dir() && !from.is_symlink() {
        folder_like(&from, &to)?;
        return fs::read_dir(&from)?.try_for_each(|entry| merge(old, new, &path.join(entry?.file_name())));
    }
    if from.is_symlink() && present.is_dir() {
        if path.starts_with("objects") || path.starts_with("refs") {
            return Err(io::Error::other(format!("{} is a symbolic link", from.display())));
        }
        // Such as `hooks`, where a new clone has only samples.
        fs::remove_dir_all(&to)?;
        return link(&from, &to);
    }
    let is_list = path.starts_with("logs") || [SHALLOW_FILE, "info/exclude"].iter().any(|list| path == Path::new(list));
    if is_list && !from.is_symlink() {
        return fs::write(&to, joined(&fs::read(&from)?, &fs::read(&to)?));
    }
    fs::remove_file(&to).and_then(|()| link(&from, &to))
}

/// The old lines, and then the new ones that are not among them.
fn joined(old: &[u8], new: &[u8]) -> Vec<u8> {
    let known: BTreeSet<_> = old.split(|&byte| byte == b'\n').collect();
    let mut text = old.to_vec();
    for line in new.split(|&byte| byte == b'\n').filter(|line| !line.is_empty() && !known.contains(line)) {
        text.extend((!text.is_empty() && !text.ends_with(b"\n")).then_some(b'\n'));
        text.extend(line.iter().chain(b"\n"));
    }
    text
}

/// History ends only where neither clone has more of it. Git would prune what lies behind a needless end.
fn trim_shallow(git_folder: &Path) -> io::Result<()> {
    let file = git_folder.join(SHALLOW_FILE);
    let Ok(ends) = fs::read_to_string(&file) else { return Ok(()) };
    let repository = Repository::open_bare(git_folder).map_err(io::Error::other)?;
    let objects = repository.odb().map_err(io::Error::other)?;
    // The commit is read raw, since git hides the parents of a shallow one.
    let has_parents = |id: &str| {
        let commit = objects.read(id.parse().ok()?).ok()?;
        let text = String::from_utf8_lossy(commit.data());
        let mut parents = text.lines().skip(1).map_while(|line| line.strip_prefix("parent "));
        Some(parents.all(|parent| parent.parse::<Oid>().is_ok_and(|parent| objects.exists(parent))))
    };
    let ends: String = ends.split_inclusive('\n').filter(|line| has_parents(line.trim()) != Some(true)).collect();
    // It may be a link to the old clone's file.
    fs::remove_file(&file)?;
    if ends.is_empty() { Ok(()) } else { fs::write(file, ends) }
}
