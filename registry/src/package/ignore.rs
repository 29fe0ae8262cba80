//! Which files of a package's folder git would not commit. They may hold secrets, so they are no part of it.

use crate::Error;
use git2::{Odb, Repository};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// Stands for git's index in a copy, which has none. Its paths are separated by NULs.
const EXEMPT_FILE: &str = ".merlin/files";

pub(super) struct Rules {
    repository: Repository,
    root: PathBuf,
    /// The package's folder within `root`.
    prefix: PathBuf,
    /// Files that no rule applies to, and the folders above them.
    exempt: HashSet<PathBuf>,
}

impl Rules {
    /// Those of the repository around `folder`. If there is none, or it ignores the whole folder, as it does `out`,
    /// then those of the folder's own `.gitignore` files. No rule applies to what is `needed` or tracked.
    pub fn of(folder: &Path, needed: &[PathBuf]) -> Result<Self, Error> {
        let root = folder.ancestors().find(|root| root.join(".git").exists()).unwrap_or(folder);
        let mut rules = Self::under(root, folder)?;
        if root != folder && rules.ignore(Path::new(""))? {
            rules = Self::under(folder, folder)?;
        }
        let listed = fs::read(folder.join(EXEMPT_FILE)).unwrap_or_default();
        listed.split(|&byte| byte == 0).for_each(|path| rules.add_exempt(OsStr::from_bytes(path).as_ref()));
        needed.iter().for_each(|path| rules.add_exempt(path));
        Ok(rules)
    }

    /// `path` is within the package.
    pub fn ignore(&self, path: &Path) -> Result<bool, Error> {
        let is_ignored = || self.repository.is_path_ignored(self.prefix.join(path));
        Ok(!self.exempt.contains(path) && is_ignored().map_err(unreadable(&self.root))?)
    }

    fn under(root: &Path, folder: &Path) -> Result<Self, Error> {
        // A repository with nothing in it still reads the `.gitignore` files of its work tree.
        let empty = |_| {
            let mut repository = Repository::from_odb(Odb::new()?)?;
            repository.set_workdir(root, false).map(|()| repository)
        };
        let repository = Repository::open(root).or_else(empty).map_err(unreadable(root))?;
        let index = repository.index();
        let prefix = folder.strip_prefix(root).expect("the root is above the folder");
        let mut rules = Self { repository, root: root.into(), prefix: prefix.into(), exempt: HashSet::new() };
        for entry in index.iter().flat_map(|index| index.iter()) {
            if let Ok(path) = Path::new(OsStr::from_bytes(&entry.path)).strip_prefix(prefix) {
                rules.add_exempt(path);
            }
        }
        Ok(rules)
    }

    fn add_exempt(&mut self, path: &Path) {
        let path: PathBuf = path.components().filter(|&part| part != Component::CurDir).collect();
        self.exempt.extend(path.ancestors().map(Path::to_owned));
    }
}

/// Makes these files of the package in `folder` count as tracked.
pub(super) fn exempt<'a>(folder: &Path, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let (file, paths) = (folder.join(EXEMPT_FILE), Vec::from_iter(paths.map(|path| path.as_os_str().as_bytes())));
    fs::create_dir_all(file.parent().unwrap_or(folder))?;
    fs::write(file, paths.join(&0))
}

fn unreadable(root: &Path) -> impl Fn(git2::Error) -> Error {
    |error| Error::at(root, format!("cannot tell which files git ignores: {}", error.message()))
}

#[cfg(test)]
mod tests {
    use crate::Package;
    use std::fs;
    use std::path::{Path, PathBuf};

    const MANIFEST: &str = "{target: npu, entrypoints: {tool: ./bin/tool}}";

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
    }

    fn names(folder: &Path) -> [String; 2] {
        let package = Package::open(folder).unwrap();
        let sources = package.sources().unwrap().into_iter().map(|source| source.path).collect();
        let join = |paths: Vec<PathBuf>| Vec::from_iter(paths.iter().map(|path| path.to_str().unwrap())).join(" ");
        [sources, package.ignored().unwrap()].map(join)
    }

    #[test]
    fn a_folder_outside_any_repository_goes_by_its_own_rules_and_keeps_what_it_needs() {
        let folder = tempfile::tempdir().unwrap();
        let contract = ("contracts/target_contract.yaml", "{name: npu, native_plugin: {library: build/npu.so}}");
        write(folder.path(), &[("manifest.yaml", MANIFEST), contract, (".gitignore", ".*\r\nbin/\r\n*.so\r\n")]);
        write(
            folder.path(),
            &[".env", ".venv/a", "bin/key", "bin/tool", "build/a.o", "build/npu.so"].map(|it| (it, "")),
        );
        let kept = "bin/tool build/npu.so contracts/target_contract.yaml manifest.yaml";
        assert_eq!(names(folder.path()), [kept, ".env .gitignore .venv bin/key"]);
    }

    #[test]
    fn a_repository_decides_and_a_copy_stays_the_same_package() {
        let root = tempfile::tempdir().unwrap();
        let repository = git2::Repository::init(&root).unwrap();
        let mut index = repository.index().unwrap();
        let folder = root.path().join("package");
        write(root.path(), &[(".gitignore", "/out\n.env\n"), (".git/info/exclude", "notes\n")]);
        write(&folder, &[("manifest.yaml", MANIFEST), (".gitignore", "*.bin\n")]);
        write(&folder, &[".env", "new", "notes", "scratch.bin", "tracked.bin"].map(|name| (name, "")));
        index.add_path(Path::new("package/tracked.bin")).and_then(|()| index.write()).unwrap();
        let kept = ".gitignore manifest.yaml new tracked.bin";
        assert_eq!(names(&folder), [kept, ".env notes scratch.bin"]);

        for copy in ["out/copy", "copy"].map(|name| root.path().join(name)) {
            Package::open(&folder).unwrap().copy_to(&copy).unwrap();
            write(&copy, &[("later", ""), ("later.bin", "")]);
            assert_eq!(names(&copy), [&kept.replace("manifest", "later manifest"), "later.bin"]);
        }
    }
}
