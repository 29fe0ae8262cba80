//! Drives stock LLVM, in a folder that lasts for one build.

use crate::design::Design;
use crate::{Cxx, HostCode, tables};
use merlin_llvm::{GENERIC_FORM, Llvm};
use merlin_mlir::Document;
use merlin_plugin::{Context, Error, Result};
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path};
use tempfile::TempDir;

macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => { [$(($name, include_str!(concat!($folder, $name)))),*] };
}

const RUNTIME: [(&str, &str); 7] =
    embedded!("../runtime/": "emulator.c", "report.c", "memory.c", "fifo.c", "run.c", "host.c", "aie_host.h");
const HEADERS: [(&str, &str); 3] =
    embedded!("../../include/": "aie++/runtime.hpp", "aie++/emulated.hpp", "aie++/plain.hpp");

const TO_LLVM: [&str; 5] = [
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
];

/// Both runs must round alike. Extraction has already shown the source's warnings.
const CLANG: [&str; 4] = ["-ffp-contract=off", "-fPIE", "-pthread", "-w"];

const EXECUTABLE: &str = "program";

pub struct Workshop {
    llvm: Llvm,
    folder: TempDir,
}

impl Workshop {
    pub fn new(context: &Context) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("merlin-").tempdir().map_err(unwritable)?;
        Ok(Self { llvm: Llvm::new(context.target.llvm_directory.as_deref()), folder })
    }

    /// Unverified until it is lowered: without the dialect, `mlir-opt` cannot find a symbol from within a device.
    pub fn read(&self, module: &str) -> Result<Document> {
        let flags =
            ["--allow-unregistered-dialect", "--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=0"];
        self.opt(module, &flags)
    }

    pub fn to_llvm_dialect(&self, device: &Document) -> Result<Document> {
        self.opt(&device.to_string(), &TO_LLVM)
    }

    pub fn link_emulator(&self, design: &Design, devices: &[Document], host: HostCode) -> Result<Vec<u8>> {
        RUNTIME.iter().try_for_each(|(name, text)| self.write(name, text))?;
        self.write("design.h", tables::header(design))?;
        let mut inputs = vec!["emulator.c".to_owned()];
        for (index, device) in devices.iter().enumerate() {
            let [mlir, ir] = ["mlir", "ll"].map(|extension| format!("device{index}.{extension}"));
            self.write(&mlir, device.to_string())?;
            self.run("mlir-translate", ["--mlir-to-llvmir", &mlir, "-o", &ir])?;
            inputs.push(ir);
        }
        let most_cores = design.cores.chunk_by(|a, b| a.device == b.device).map(<[_]>::len).max();
        let clock = format!("-DCLOCK_SIZE={}", most_cores.unwrap_or(1));
        let (language, mut arguments) = match host {
            HostCode::Cxx(program) => ("-DHOST_IS_CXX", self.cxx(program, "-DAIE_EMULATED")?),
            HostCode::C(write) => {
                let sources = write(self.folder.path()).map_err(unwritable)?;
                ("-DHOST_IS_C", ["-O1", "-fno-strict-aliasing"].into_iter().chain(sources).map(Into::into).collect())
            }
        };
        let flags = CLANG.into_iter().chain(["-c", "-O1", &clock, language]);
        self.run("clang", flags.chain(inputs.iter().map(String::as_str)))?;
        arguments.extend(inputs.iter().map(|input| Path::new(input).with_extension("o").into()));
        self.link(arguments)
    }

    pub fn link_reference(&self, program: Cxx) -> Result<Vec<u8>> {
        self.link(self.cxx(program, "-DAIE_REFERENCE")?)
    }

    /// Writes a program and its headers, and gives the arguments that compile it.
    fn cxx(&self, Cxx { source, header, flags }: Cxx, mode: &str) -> Result<Vec<OsString>> {
        [("aie++.hpp", header)]
            .iter()
            .chain(&HEADERS)
            .try_for_each(|(name, text)| self.write(&format!("source/{name}"), text))?;
        let origin = format!("#line 1 {}\n", tables::string(&*source.path.to_string_lossy()));
        let text = source.contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&source.contents);
        self.write("source/main.cpp", [origin.as_bytes(), text].concat())?;
        let home = path::absolute(&source.path).map_err(Error::failed)?.with_file_name("");
        let arguments = ["--driver-mode=g++", mode, "-Isource", "source/main.cpp", "-iquote"];
        Ok(flags.iter().copied().chain(arguments).map(OsString::from).chain([home.into()]).collect())
    }

    fn link(&self, mut arguments: Vec<OsString>) -> Result<Vec<u8>> {
        arguments.extend(CLANG.into_iter().chain(["-fuse-ld=lld", "-lm", "-o", EXECUTABLE]).map(OsString::from));
        self.run("clang", arguments)?;
        fs::read(self.folder.path().join(EXECUTABLE)).map_err(Error::failed)
    }

    fn opt(&self, text: &str, flags: &[&str]) -> Result<Document> {
        let opt = self.llvm.mlir_opt(&[]).map_err(Error::failed)?;
        let printed =
            opt.run("device.mlir".as_ref(), text, flags.iter().chain(&GENERIC_FORM)).map_err(Error::failed)?;
        Document::parse(&printed.text).map_err(Error::failed)
    }

    fn run(&self, tool: &'static str, arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Result<()> {
        self.llvm.find(tool).and_then(|tool| tool.run(self.folder.path(), arguments)).map_err(Error::failed)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, contents)).map_err(unwritable)
    }
}

pub fn unwritable(error: std::io::Error) -> Error {
    Error::failed(format!("cannot write a temporary file: {error}; check TMPDIR"))
}
