//! Builds a dialect from its sources into the cache, once for each text of them and each `mlir-opt`.

use crate::{Error, Llvm, Tool};
use sha2::{Digest, Sha256};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

const INSTALL: &str = "install MLIR 22 with its headers (on Debian: sudo apt-get install libmlir-22-dev llvm-22-dev \
                       mlir-22-tools clang-22 make), or set MERLIN_LLVM_BIN to the bin folder of one that has them";

/// A `Makefile` for any dialect that is one `src/NAME.cpp` with its `src/NAME.td`.
pub const MAKEFILE: &str = include_str!("../dialect.mk");

const PLUGIN: &str = "plugin.so";
const REFERENCE: &str = "reference.md";
/// One from MLIR and one from LLVM, which are packaged apart.
const HEADERS: [&str; 2] = ["mlir/IR/OpBase.td", "llvm/ADT/StringRef.h"];

/// The sources of a dialect plugin, each with its path.
///
/// Among them is a `Makefile` that writes `build/plugin.so` and `build/reference.md`. Its environment names its tools
/// in `MLIR_TBLGEN` and `CLANGXX`, and the folder of headers in `MLIR_INCLUDE`.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub name: &'static str,
    pub files: &'static [(&'static str, &'static str)],
}

impl Dialect {
    /// The library for `mlir-opt --load-dialect-plugin`.
    pub fn plugin(&self, llvm: &Llvm) -> Result<PathBuf, Error> {
        self.product(llvm, PLUGIN)
    }

    /// The generated page that describes each op.
    pub fn reference(&self, llvm: &Llvm) -> Result<PathBuf, Error> {
        self.product(llvm, REFERENCE)
    }

    fn product(&self, llvm: &Llvm, name: &str) -> Result<PathBuf, Error> {
        let cache = llvm.cache().ok_or_else(|| self.fault("there is nowhere to keep it; set XDG_CACHE_HOME"))?;
        let folder = cache.join(format!("{}-{}", self.name, self.key(llvm)?));
        let product = folder.join(name);
        if !product.is_file() {
            let tools = BuildTools::find(llvm).map_err(|missing| self.fault(format!("{missing}; {INSTALL}")))?;
            let _turn = self.take_turn(&folder).map_err(|error| self.cache_fault(&folder, error))?;
            // Whoever had the turn before us may have built it.
            if !product.is_file() {
                self.build(&tools, &folder)?;
            }
        }
        Ok(product)
    }

    /// MLIR's C++ interface is not stable, so a plugin belongs to one installation in one version.
    fn key(&self, llvm: &Llvm) -> Result<String, Error> {
        let host = llvm.find("mlir-opt")?;
        let version = host.succeed(host.command().arg("--version"))?;
        let installation = fs::canonicalize(host.path()).map_err(|error| self.fault(error))?;
        let sources = self.files.iter().flat_map(|(name, text)| [name.as_bytes(), text.as_bytes()]);
        let mut digest = Sha256::new();
        for part in sources.chain([&version, installation.as_os_str().as_encoded_bytes()]) {
            digest.update(part.len().to_le_bytes());
            digest.update(part);
        }
        Ok(hex::encode(&digest.finalize()[..8]))
    }

    fn take_turn(&self, folder: &Path) -> io::Result<File> {
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        let file = File::create(folder.with_extension("lock"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                tracing::warn!("waiting for another process to finish building the {} dialect", self.name);
                file.lock()?;
            }
            other => other?,
        }
        Ok(file)
    }

    /// Builds beside `folder` and then renames, so that it never holds half a build.
    fn build(&self, tools: &BuildTools, folder: &Path) -> Result<(), Error> {
        tracing::warn!("building the {} dialect for mlir-opt, once, into {}", self.name, folder.display());
        let draft = folder.with_extension("draft");
        self.unpack(&draft).map_err(|error| self.cache_fault(folder, error))?;
        tools.make(&draft).map_err(|error| self.fault(format!("{error}\nits sources are in {}", draft.display())))?;
        let built = draft.join("build");
        if let Some(absent) = [PLUGIN, REFERENCE].into_iter().find(|name| !built.join(name).is_file()) {
            return Err(self.fault(format!("its Makefile does not write build/{absent}")));
        }
        let kept = remove(folder).and_then(|()| fs::rename(built, folder)).and_then(|()| remove(&draft));
        kept.map_err(|error| self.cache_fault(folder, error))
    }

    fn unpack(&self, folder: &Path) -> io::Result<()> {
        remove(folder)?;
        self.files.iter().try_for_each(|(name, text)| {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text)
        })
    }

    fn fault(&self, problem: impl ToString) -> Error {
        Error::Dialect { name: self.name, problem: problem.to_string() }
    }

    fn cache_fault(&self, folder: &Path, error: io::Error) -> Error {
        self.fault(format!("{}: {error}; set XDG_CACHE_HOME to a folder that you can write", folder.display()))
    }
}

impl Llvm {
    /// The folder of the headers that building a dialect needs, if they are installed.
    pub fn headers(&self) -> Option<PathBuf> {
        headers_beside(&self.find("mlir-tblgen").ok()?).ok()
    }
}

struct BuildTools {
    make: Tool,
    tblgen: Tool,
    compiler: Tool,
    include: PathBuf,
}

impl BuildTools {
    /// The error says what is missing.
    fn find(llvm: &Llvm) -> Result<Self, String> {
        let find = |tool| {
            llvm.find(tool).map_err(|error| match error {
                Error::Missing { tool, place } => format!("{tool} was not found {place}"),
                other => other.to_string(),
            })
        };
        let (tblgen, compiler) = (find("mlir-tblgen")?, find("clang++")?);
        let include = headers_beside(&tblgen)?;
        let make = Tool(which::which("make").map_err(|_| "make was not found on PATH")?);
        Ok(Self { make, tblgen, compiler, include })
    }

    fn make(&self, folder: &Path) -> Result<(), Error> {
        let mut command = self.make.command();
        // A `make` that started us would otherwise pass on its own options and variables.
        command.current_dir(folder).env_remove("MAKEFLAGS").env("MLIR_INCLUDE", &self.include);
        self.make.succeed(command.env("MLIR_TBLGEN", self.tblgen.path()).env("CLANGXX", self.compiler.path())).map(drop)
    }
}

fn headers_beside(tblgen: &Tool) -> Result<PathBuf, String> {
    let installed = fs::canonicalize(tblgen.path()).map_err(|error| error.to_string())?;
    let include = installed.ancestors().nth(2).unwrap_or(&installed).join("include");
    match HEADERS.into_iter().find(|header| !include.join(header).is_file()) {
        Some(header) => Err(format!("{header} was not found in {}", include.display())),
        None => Ok(include),
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}
