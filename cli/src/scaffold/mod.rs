//! Writes a new target's home from the files in `cli/template`.

mod name;

pub use name::Name;

use crate::files;
use anyhow::{Context, Result, bail};
use git2::{Repository, RepositoryInitOptions, Signature};
use merlin_contracts::{CONTRACT_FILE, Folder};
use std::io::ErrorKind;
use std::path::Path;
use std::{fs, io};

macro_rules! template {
    ($path:literal) => {
        ($path, include_str!(concat!("../../template/", $path)))
    };
}

const FILES: &[(&str, &str)] = &[
    template!(".github/workflows/ci.yml"),
    template!(".gitignore"),
    template!("AGENT.md"),
    template!("Makefile"),
    template!("README.md"),
    template!("contracts/residual.yaml"),
    template!("dialect/src/Dialect.cpp"),
    template!("dialect/src/Dialect.td"),
    template!("evidence_concepts.yaml"),
    template!("plugin/Cargo.toml"),
    template!("plugin/src/compiler.rs"),
    template!("plugin/src/device.rs"),
    template!("plugin/src/lib.rs"),
    template!("test/dot.mlir"),
    template!("test/invalid.mlir"),
    template!("test/matmul.mlir"),
    // Under its real name it would take the plugin out of our workspace, where it is linted.
    ("Cargo.toml", include_str!("../../template/workspace.toml")),
    ("dialect/Makefile", merlin_llvm::MAKEFILE),
    ("rustfmt.toml", include_str!("../../../rustfmt.toml")),
];

/// Makes `home` a git repository with one commit. It appears whole or not at all.
pub fn write(name: &Name, home: &Path) -> Result<()> {
    match fs::read_dir(home).map(|mut entries| entries.next()) {
        Ok(Some(_)) => bail!("{} is not empty; remove it, or name another folder with --dir", home.display()),
        Err(error) if error.kind() != ErrorKind::NotFound => bail!("cannot make {} a folder: {error}", home.display()),
        _ => {}
    }
    let write = || {
        // A link to an empty folder stays a link.
        let home = home.canonicalize().or_else(|_| std::path::absolute(home))?;
        let parent = home.parent().unwrap_or(&home);
        fs::create_dir_all(parent)?;
        // The temporary folder's name would only confuse a message.
        let draft =
            tempfile::TempDir::with_prefix_in(".merlin", parent).map_err(|error| io::Error::from(error.kind()))?;
        fill(name, draft.path())?;
        commit(name, draft.path())?;
        anyhow::Ok(fs::rename(&draft, &home)?)
    };
    write().with_context(|| format!("cannot write {}", home.display()))
}

fn fill(name: &Name, folder: &Path) -> Result<()> {
    for (path, text) in FILES {
        // In this order no replacement can hold a placeholder that is yet to be replaced.
        let text = text.replace("AcmeNpu", &name.class()).replace("acme_npu", &name.identifier());
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text.replace("acme-npu", name.as_str()))?;
    }
    let contract = merlin_contracts::derive(&Folder::Home(folder.into()), &|_| None)?;
    files::write(&folder.join(CONTRACT_FILE), derived_file(&contract)?.as_bytes())
}

/// A derived contract as it is saved.
pub fn derived_file(contract: &serde_yaml::Value) -> Result<String> {
    let header = "# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.\n";
    Ok(format!("{header}{}", serde_yaml::to_string(contract)?))
}

fn commit(name: &Name, folder: &Path) -> Result<(), git2::Error> {
    let repository = Repository::init_opts(folder, RepositoryInitOptions::new().initial_head("main")?)?;
    let mut index = repository.index()?;
    // By name, because the user's own rules may ignore some of them.
    FILES.iter().map(|(path, _)| *path).chain([CONTRACT_FILE]).try_for_each(|path| index.add_path(path.as_ref()))?;
    index.write()?;
    let tree = repository.find_tree(index.write_tree()?)?;
    let author = repository.signature().or_else(|_| Signature::now("merlin target new", "new@merlin.invalid"))?;
    let message = format!("Start the {} target\n", name.as_str());
    repository.commit(Some("HEAD"), &author, &author, &message, &tree, &[]).map(drop)
}
