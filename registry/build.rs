//! Lists the sources that `src/sdk.rs` embeds. Tests and examples are left out, so editing them rebuilds nothing.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};
use walkdir::WalkDir;

/// The crates inherit from the manifest, and the lock file pins what they depend on.
const WORKSPACE_FILES: [&str; 2] = ["Cargo.toml", "Cargo.lock"];
/// What a plugin may depend on.
const CRATES: [&str; 12] = [
    "contracts",
    "core/buffer",
    "core/cases",
    "core/codegen",
    "core/import",
    "core/llvm",
    "core/mlir",
    "core/plugin",
    "core/sim",
    "core/testbed",
    "core/upstream",
    "core/vector",
];
const LEFT_OUT: [&str; 4] = ["benches", "examples", "target", "tests"];

fn main() -> Result<(), Box<dyn Error>> {
    let registry = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = registry.parent().ok_or("this crate is built inside its workspace")?;
    let mut parts = WORKSPACE_FILES.map(|file| root.join(file)).to_vec();
    for folder in CRATES {
        for entry in WalkDir::new(root.join(folder)).min_depth(1).max_depth(1).sort_by_file_name() {
            let path = entry?.into_path();
            parts.extend((!is_hidden(&path) && !LEFT_OUT.iter().any(|name| path.ends_with(name))).then_some(path));
        }
    }
    let (mut files, mut digest) = (String::new(), DefaultHasher::new());
    for part in parts {
        println!("cargo::rerun-if-changed={}", part.display());
        for entry in WalkDir::new(part).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
            let path = entry?.into_path();
            if path.is_file() {
                let name = path.strip_prefix(root)?;
                (name, fs::read(&path)?).hash(&mut digest);
                files += &format!("({name:?}, include_bytes!({path:?})),\n");
            }
        }
    }
    let digest = digest.finish();
    let text = format!("const FILES: &[(&str, &[u8])] = &[\n{files}];\npub(crate) const DIGEST: u64 = {digest};\n");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sdk_files.rs"), text)?)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
