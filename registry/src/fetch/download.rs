//! Clones one revision of a home into an empty folder.

use super::{Fetch, Progress};
use crate::package::COMPILER_FOLDER;
use crate::remote::{self, Url};
use crate::site::{NAME_FILE, inner_folders};
use git2::build::CheckoutBuilder;
use git2::{AutotagOption, Commit, Direction, Error, FetchOptions, Index, Oid, Repository, Signature, Time, Tree};
use merlin_contracts::{CONTRACT_FILE, MANIFEST_FILE};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// What building and running a home leave in it, which are not edits.
const BY_PRODUCTS: &str = "target/\nCargo.lock\n__pycache__/\n";

/// Where a repository keeps its default branch. A bare one's HEAD often names a branch that was never pushed.
const DEFAULT_BRANCHES: [&str; 3] = ["HEAD", "refs/heads/main", "refs/heads/master"];

pub const FETCHED_REFERENCE: &str = "refs/merlin/fetched";

const MOST_CHOICES_SHOWN: usize = 20;

/// The references of a remote, by their full names.
type Offered = BTreeMap<String, Oid>;

pub struct Cloned {
    /// The commit that was asked for.
    pub commit: Oid,
    /// The commit that is checked out: the same, or its merge with the default branch.
    pub head: Oid,
    pub has_contract: bool,
    /// The remote's branches that are named as a publisher names them.
    pub champions: Vec<String>,
}

pub fn clone(fetch: &Fetch, url: &Url, folder: &Path, progress: Progress) -> Result<Cloned, Error> {
    if Path::new(url.expose()).is_absolute() && !Path::new(url.expose()).is_dir() {
        return Err(Error::from_str("there is no such folder"));
    }
    let repository = Repository::init_opts(folder, git2::RepositoryInitOptions::new().external_template(false))?;
    repository.remote("origin", &url.to_string())?;
    let info = repository.path().join("info");
    let excluded = fs::create_dir_all(&info).and_then(|()| fs::write(info.join("exclude"), BY_PRODUCTS));
    excluded.map_err(|error| Error::from_str(&error.to_string()))?;

    let (commit, offered) = download(&repository, url, fetch.champion.as_deref(), fetch.depth, progress)?;
    let mut head = commit.clone();
    let has_default = DEFAULT_BRANCHES.iter().any(|&branch| offered.contains_key(branch));
    if fetch.champion.is_some() && !has_contract(&commit.tree()?) && has_default {
        let (default, _) = download(&repository, url, None, fetch.depth, progress)?;
        if has_contract(&default.tree()?) {
            head = merge(&repository, &commit, &default)?;
        }
    }
    let (tree, champions) = (head.tree()?, champions(&offered));
    let has_contract = has_contract(&tree);
    if !has_contract {
        if champions.is_empty() && !has_package(&tree) && !is_only_pages(&tree) {
            return Err(Error::from_str(&no_home()));
        }
        fs::write(folder.join(NAME_FILE), &fetch.target).map_err(|error| Error::from_str(&error.to_string()))?;
    }
    let mut checkout = CheckoutBuilder::new();
    checkout.force().progress(|_, done, total| progress(done as u64, total as u64, "checking out"));
    repository.checkout_tree(head.as_object(), Some(&mut checkout))?;
    repository.set_head_detached(head.id())?;
    repository.reference(FETCHED_REFERENCE, head.id(), true, "fetch")?;
    Ok(Cloned { commit: commit.id(), head: head.id(), has_contract, champions })
}

pub fn no_home() -> String {
    format!("it is not a target's home: it has no regular file {CONTRACT_FILE}")
}

/// Downloads a branch or tag, or else the default branch.
fn download<'r>(
    repository: &'r Repository,
    url: &Url,
    name: Option<&str>,
    depth: u16,
    progress: Progress,
) -> Result<(Commit<'r>, Offered), Error> {
    let mut remote = repository.remote_anonymous(url.expose())?;
    let mut connection = remote.connect_auth(Direction::Fetch, Some(remote::callbacks()), Some(remote::proxy()))?;
    let offered: Offered = connection.list()?.iter().map(|head| (head.name().to_owned(), head.oid())).collect();
    let candidates = match name {
        Some(name) => vec![format!("refs/heads/{name}"), format!("refs/tags/{name}")],
        None => DEFAULT_BRANCHES.map(Into::into).into(),
    };
    let found = candidates.iter().find_map(|candidate| offered.get_key_value(candidate));
    let (reference, &id) = found.ok_or_else(|| absent(name, &offered))?;

    let mut callbacks = remote::callbacks();
    callbacks.transfer_progress(|state| {
        progress(state.received_objects() as u64, state.total_objects() as u64, "fetching");
        true
    });
    let mut options = FetchOptions::new();
    options.remote_callbacks(callbacks).proxy_options(remote::proxy()).download_tags(AutotagOption::None);
    // libgit2 cannot make a shallow clone of a local repository.
    options.depth(if url.is_local() { 0 } else { depth.into() });
    connection.remote().download(&[format!("+{reference}:{FETCHED_REFERENCE}")], Some(&mut options))?;
    Ok((repository.find_object(id, None)?.peel_to_commit()?, offered))
}

fn absent(name: Option<&str>, offered: &Offered) -> Error {
    let short = offered.keys().filter_map(|name| name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")));
    let mut choices: Vec<_> = short.filter(|name| !name.ends_with("^{}")).collect();
    choices.sort_by_key(|name| !is_champion(name));
    choices.truncate(MOST_CHOICES_SHOWN);
    let wanted = name.map_or("default branch".into(), |name| format!("branch or tag {name:?}"));
    Error::from_str(&if choices.is_empty() {
        "the repository is empty".into()
    } else {
        format!("it has no {wanted}; «champion» can be: {}", choices.join(", "))
    })
}

fn champions(offered: &Offered) -> Vec<String> {
    let branches = offered.keys().filter_map(|name| name.strip_prefix("refs/heads/"));
    branches.filter(|name| is_champion(name)).take(MOST_CHOICES_SHOWN).map(String::from).collect()
}

fn is_champion(branch: &str) -> bool {
    branch == "baseline" || branch.starts_with("baseline-") || branch.starts_with("stable/")
}

fn has_contract(tree: &Tree) -> bool {
    inner_folders(has_file(tree, COMPILER_FOLDER, MANIFEST_FILE)).any(|folder| has_file(tree, folder, CONTRACT_FILE))
}

fn has_package(tree: &Tree) -> bool {
    ["", COMPILER_FOLDER].iter().any(|folder| has_file(tree, folder, MANIFEST_FILE))
}

/// As on a branch that only lists the champions.
fn is_only_pages(tree: &Tree) -> bool {
    let is_page = |name: &[u8]| name.ends_with(b".md") || name.starts_with(b"LICENSE") || name.starts_with(b".");
    tree.iter().all(|entry| is_page(entry.name_bytes()))
}

fn has_file(tree: &Tree, folder: &str, file: &str) -> bool {
    tree.get_path(&Path::new(folder).join(file)).is_ok_and(|entry| matches!(entry.filemode(), 0o100644 | 0o100755))
}

/// Lays a champion that has no contract over the default branch. The same parents give the same commit.
fn merge<'r>(repository: &'r Repository, champion: &Commit, default: &Commit) -> Result<Commit<'r>, Error> {
    // The default branch's own package must not pass for the champion's.
    let mut base = repository.treebuilder(Some(&default.tree()?))?;
    base.filter(|entry| !matches!(entry.name_bytes(), b"manifest.yaml" | b".merlin" | b"payload"))?;
    if has_file(&default.tree()?, COMPILER_FOLDER, MANIFEST_FILE) {
        base.remove(COMPILER_FOLDER)?;
    }
    let (mut files, mut overlay) = (Index::new()?, Index::new()?);
    files.read_tree(&repository.find_tree(base.write()?)?)?;
    overlay.read_tree(&champion.tree()?)?;
    overlay.iter().try_for_each(|entry| files.add(&entry))?;
    let tree = repository.find_tree(files.write_tree_to(repository)?)?;
    let author = Signature::new("merlin", "merlin@localhost", &Time::new(champion.time().seconds(), 0))?;
    let message = "Lay the champion over the default branch";
    repository.find_commit(repository.commit(None, &author, &author, message, &tree, &[champion, default])?)
}
