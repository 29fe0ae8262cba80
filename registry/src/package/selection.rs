//! Decides which files of its folder the user meant to be a package's.

use super::ignore::{Rules, Verdict};
use super::{MANIFEST_FILE, Package, tracked};
use crate::Error;
use git2::Repository;
use merlin_contracts::{CONTRACT_FILE, Contract, FACTS_FILE, Folder, NativePlugin};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

/// Code is found by its language's own rules, so nothing need spell out its file's name.
const CODE_EXTENSIONS: [&str; 11] = ["py", "rs", "c", "cc", "cpp", "h", "hpp", "inc", "td", "cmake", "so"];

const MOST_DOUBTS_SHOWN: usize = 20;

/// Why something is no part of a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Ignored,
    /// Its name is that of a secret or of an editor's leftover.
    Private,
    /// Other files of the package are tracked, and it is not.
    Untracked,
}

pub(super) struct Selection {
    pub files: BTreeSet<PathBuf>,
    pub doubts: Vec<Doubt>,
    left_out: BTreeMap<Omission, Vec<PathBuf>>,
}

/// Files that the package seems to need, though the user has neither added nor ignored them.
pub(super) struct Doubt {
    pub files: Vec<PathBuf>,
    evidence: String,
}

impl Package {
    /// The files and folders that are neither published nor what a build left.
    pub fn left_out(&self) -> Result<BTreeMap<Omission, Vec<PathBuf>>, Error> {
        Ok(self.settled()?.left_out)
    }

    /// Refuses while a file is in doubt: to include it may leak it, and to leave it out may break the package.
    pub(super) fn settled(&self) -> Result<Selection, Error> {
        self.repository().map_err(|error| {
            let cause = error.message();
            self.fault(format!("cannot tell which files git tracks: {cause}; use a copy made by `git archive`"))
        })?;
        let selection = self.select()?;
        let lines = selection
            .doubts
            .iter()
            .flat_map(|doubt| doubt.files.iter().map(|file| format!("\n  {}: {}", shown(file), doubt.evidence)));
        let lines: Vec<_> = lines.collect();
        if lines.is_empty() {
            return Ok(selection);
        }
        let more = lines.len().saturating_sub(MOST_DOUBTS_SHOWN);
        Err(self.fault(format!(
            "it seems to need files that are not tracked:{}{}\n\
             include each with `git add` or a line `!/FILE` in its .gitignore; or else ignore or remove it",
            lines[..lines.len() - more].concat(),
            if more > 0 { format!("\n  and {more} more") } else { String::new() }
        )))
    }

    pub(super) fn select(&self) -> Result<Selection, Error> {
        // A repository that cannot be read stops only `settled`, so that its package still compiles.
        let (repository, mut tracked) = self.repository().unwrap_or_default();
        tracked.extend(tracked::in_list(&self.folder));
        let mut rules = Rules::of(&self.folder, repository.as_ref())?;
        let needed = self.needed();
        let chosen: HashSet<_> = tracked.iter().chain(&needed).flat_map(|path| path.ancestors()).collect();

        let mut left_out = BTreeMap::<_, Vec<_>>::new();
        // The folders that are walked only for the sake of a chosen file.
        let mut closed = BTreeMap::<PathBuf, Verdict>::new();
        let mut untracked = BTreeSet::new();
        let mut files = self.walk(|path, kind| {
            let whole = self.folder.join(path);
            let inherited = path.parent().and_then(|parent| closed.get(parent)).copied();
            let verdict = match rules.judge(&whole, kind.is_dir()) {
                own @ (Verdict::Wanted | Verdict::Ignored) => own,
                own => inherited.unwrap_or(own),
            };
            let omission = match verdict {
                Verdict::Ignored => Some(Omission::Ignored),
                Verdict::Private => Some(Omission::Private),
                Verdict::Wanted | Verdict::Unmentioned => None,
            };
            if let Some(omission) = omission.filter(|_| !chosen.contains(path)) {
                left_out.entry(omission).or_default().push(path.to_owned());
                return Ok(false);
            }
            if kind.is_dir() {
                closed.extend(omission.map(|_| (path.into(), verdict)));
                rules.enter(&whole)?;
            } else if verdict != Verdict::Wanted && !tracked.is_empty() && !chosen.contains(path) {
                untracked.insert(path.to_owned());
                return Ok(false);
            }
            Ok(true)
        })?;
        // Even if they lie among what a build left.
        let real = needed.iter().flat_map(|path| self.folder.join(path).canonicalize()).filter(|path| path.is_file());
        files.extend(real.filter_map(|path| Some(path.strip_prefix(&self.folder).ok()?.to_owned())));
        left_out.insert(Omission::Untracked, untracked.into_iter().collect());
        left_out.values_mut().for_each(|paths| paths.retain(|path| !files.contains(path)));
        left_out.retain(|_, paths| !paths.is_empty());
        Ok(Selection { doubts: self.doubts(&files, &left_out)?, files, left_out })
    }

    /// The repository around the package, and the package's files that it tracks.
    fn repository(&self) -> Result<(Option<Repository>, HashSet<PathBuf>), git2::Error> {
        let root = self.folder.ancestors().find(|root| root.join(".git").exists());
        match root.map(Repository::open) {
            Some(Ok(repository)) => tracked::in_index(&repository, &self.folder).map(|paths| (Some(repository), paths)),
            Some(Err(error)) if error.code() != git2::ErrorCode::NotFound => Err(error),
            _ => Ok(Default::default()),
        }
    }

    /// The files without which the package cannot run, and which whoever fetches it does not build.
    fn needed(&self) -> Vec<PathBuf> {
        let tool = self.manifest.entrypoints.tool.clone().filter(|_| self.manifest.build.is_none());
        let contract = Folder::Home(self.folder.clone()).parse(CONTRACT_FILE, Contract::from_yaml);
        let library = match contract.map(|contract| contract.native_plugin) {
            Ok(Some(NativePlugin::Library(file))) => Some(file),
            _ => None,
        };
        let paths =
            [MANIFEST_FILE, CONTRACT_FILE, FACTS_FILE].map(PathBuf::from).into_iter().chain(tool).chain(library);
        paths.map(|path| path.components().filter(|&part| part != Component::CurDir).collect()).collect()
    }

    fn doubts(
        &self,
        files: &BTreeSet<PathBuf>,
        left_out: &BTreeMap<Omission, Vec<PathBuf>>,
    ) -> Result<Vec<Doubt>, Error> {
        let [private, untracked] = [Omission::Private, Omission::Untracked].map(|why| left_out.get(&why));
        if private.or(untracked).is_none() {
            return Ok(Vec::new());
        }
        let code = self.read(files.iter().filter(|path| !is_prose(path) && !is_hidden(path)).cloned().collect())?;
        let texts: Vec<_> = code.iter().filter_map(|it| Some((&it.path, str::from_utf8(&it.contents).ok()?))).collect();
        let named = |path: &Path| {
            let name = path.file_name()?.to_str()?;
            let (reader, _) = texts.iter().find(|(_, text)| has_word(text, name))?;
            Some(format!("{} names {}", shown(reader), name.escape_debug()))
        };
        let by_kind = |path: &PathBuf| {
            let extension = path.extension()?;
            if CODE_EXTENSIONS.iter().any(|code| extension == *code) {
                return Some("it is code".into());
            }
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty())?;
            let is_like = |other: &&PathBuf| other.parent() == Some(folder) && other.extension() == Some(extension);
            Some(format!("it is like {}", shown(files.iter().find(is_like)?)))
        };

        // A new folder is judged whole, as `git status` shows it.
        let known: HashSet<_> = files.iter().flat_map(|path| path.ancestors()).collect();
        let mut groups = BTreeMap::<&Path, Vec<PathBuf>>::new();
        for path in untracked.into_iter().flatten().filter(|path| !is_prose(path)) {
            let top = path.ancestors().take_while(|step| !known.contains(step)).last().unwrap_or(path);
            groups.entry(top).or_default().push(path.clone());
        }
        let of_group = |(top, files): (&Path, Vec<PathBuf>)| {
            let evidence = named(top).or_else(|| files.iter().find_map(|file| by_kind(file).or_else(|| named(file))));
            Some(Doubt { evidence: evidence?, files })
        };
        let private = private.into_iter().flatten().filter(|path| self.folder.join(path).is_file());
        let private = private.filter_map(|path| Some(Doubt { evidence: named(path)?, files: vec![path.clone()] }));
        Ok(private.chain(groups.into_iter().filter_map(of_group)).collect())
    }
}

fn is_prose(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// `.env` is no word of `os.environ` or of `self.env`.
fn has_word(text: &str, word: &str) -> bool {
    let joins = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let stands_alone = |(at, _)| !text[..at].ends_with(joins) && !text[at + word.len()..].starts_with(joins);
    text.match_indices(word).any(stands_alone)
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().escape_debug().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    const MANIFEST: (&str, &str) = ("manifest.yaml", "{target: npu, entrypoints: {tool: ./bin/tool}}");

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
    }

    fn touch(root: &Path, names: &str) {
        names.split(' ').for_each(|name| write(root, &[(name, "")]));
    }

    fn track(root: &Path, names: &str) {
        let repository = Repository::init(root).unwrap();
        let mut index = repository.index().unwrap();
        names.split(' ').for_each(|name| index.add_path(name.as_ref()).unwrap());
        index.write().unwrap();
    }

    /// The files that are kept, ignored, private and untracked.
    fn names(folder: &Path) -> [String; 4] {
        let Selection { files, mut left_out, .. } = Package::open(folder).unwrap().settled().unwrap();
        let mut take = |why| left_out.remove(&why).unwrap_or_default();
        [Vec::from_iter(files), take(Omission::Ignored), take(Omission::Private), take(Omission::Untracked)]
            .map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_str().unwrap())).join(" "))
    }

    #[test]
    fn a_folder_outside_any_repository_goes_by_its_own_rules_and_keeps_what_it_needs() {
        let folder = tempfile::tempdir().unwrap();
        let contract = ("contracts/target_contract.yaml", "{name: npu, native_plugin: {library: build/npu.so}}");
        write(folder.path(), &[MANIFEST, contract, (".gitignore", "\u{feff}bin/\r\n*.so\r\n!/.knobs\r\n{a,b}\r\n")]);
        touch(folder.path(), ".env .knobs .venv/a #a# .a.swp a a~ bin/key bin/tool build/a.o build/npu.so {a,b}");
        let kept = ".gitignore .knobs a bin/tool build/npu.so contracts/target_contract.yaml manifest.yaml";
        assert_eq!(names(folder.path()), [kept, "bin/key {a,b}", "#a# .a.swp .env .venv a~", ""]);
    }

    #[test]
    fn the_rules_of_a_repository_hold_in_a_folder_that_it_ignores_whole() {
        for (file, rule) in
            [(".gitignore", "/out"), (".gitignore", "out/**"), (".gitignore", "out/*"), ("out/.gitignore", "*")]
        {
            let root = tempfile::tempdir().unwrap();
            Repository::init(&root).unwrap();
            write(root.path(), &[(".git/info/exclude", "notes"), ("out/a/.gitignore", "/package/here")]);
            write(root.path(), &[(file, &format!("{rule}\n*.secret\n!open.secret\nkeys/\n"))]);
            let folder = root.path().join("out/a/package");
            write(&folder, &[MANIFEST, ("src/.gitignore", "*.bin")]);
            touch(&folder, "a.bin here keys/a notes open.secret src/a.bin src/a.secret src/here");
            let kept = "a.bin manifest.yaml open.secret src/.gitignore src/here";
            assert_eq!(names(&folder), [kept, "here keys notes src/a.bin src/a.secret", "", ""], "{rule}");
        }
    }

    #[test]
    fn the_index_decides_and_a_copy_stays_the_same_package() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("package");
        write(root.path(), &[(".gitignore", "/out\n.env\n")]);
        write(&folder, &[MANIFEST, (".gitignore", "*.bin\n")]);
        touch(&folder, ".env .knobs new scratch.bin tracked.bin");
        track(root.path(), "package/.gitignore package/.knobs package/tracked.bin");
        let kept = ".gitignore .knobs manifest.yaml tracked.bin";
        assert_eq!(names(&folder), [kept, ".env scratch.bin", "", "new"]);

        let package = Package::open(&folder).unwrap();
        for copy in ["out/copy", "copy"].map(|name| root.path().join(name)) {
            package.copy_to(&copy).unwrap();
            touch(&copy, ".env later later.bin");
            assert_eq!(names(&copy), [kept, ".env later.bin", "", "later"]);
            assert_eq!(Package::open(&copy).unwrap().digest().unwrap(), package.digest().unwrap());
        }
    }

    #[test]
    fn an_unreadable_index_stops_a_copy_but_not_a_run() {
        let root = tempfile::tempdir().unwrap();
        Repository::init(&root).unwrap();
        write(root.path(), &[MANIFEST, (".git/index", "of a later git")]);
        let package = Package::open(root.path()).unwrap();
        assert!(package.digest().is_ok());
        assert!(package.sources().err().unwrap().to_string().contains("cannot tell which files git tracks"));
    }

    #[test]
    fn a_submodule_gives_what_it_tracks() {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), &[MANIFEST]);
        touch(root.path(), "library/a library/stray");
        track(&root.path().join("library"), "a");
        let library = Repository::open(root.path().join("library")).unwrap();
        let tree = library.find_tree(library.index().unwrap().write_tree().unwrap()).unwrap();
        let author = git2::Signature::now("test", "test@localhost").unwrap();
        library.commit(Some("HEAD"), &author, &author, "first", &tree, &[]).unwrap();
        track(root.path(), "library");
        assert_eq!(names(root.path()), ["library/a manifest.yaml", "", "", "library/stray"]);
    }

    #[test]
    fn a_file_that_seems_needed_is_certified_but_not_copied() {
        for (file, evidence) in [
            ("table.csv", "bin/tool names table.csv"),
            ("data/a", "bin/tool names data"),
            (".knobs", "bin/tool names .knobs"),
            ("passes/new.py", "it is code"),
            ("cases/b.mlir", "it is like cases/a.mlir"),
        ] {
            let root = tempfile::tempdir().unwrap();
            write(root.path(), &[MANIFEST, ("bin/tool", "read('table.csv', 'data/*', '.knobs', self.env, notes)")]);
            touch(root.path(), &format!("cases/a.mlir .env notes.txt {file}"));
            track(root.path(), "cases/a.mlir");
            let package = Package::open(root.path()).unwrap();
            let (refusal, gated) = (package.sources().err().unwrap().to_string(), package.digest().unwrap());
            assert!(refusal.contains(&format!("tracked:\n  {file}: {evidence}\ninclude")), "{refusal}");

            write(root.path(), &[(".git/info/exclude", file)]);
            assert_ne!(package.digest().unwrap(), gated);
            track(root.path(), file);
            assert_eq!(package.digest_of(&package.sources().unwrap()).unwrap(), gated);
        }
    }
}
