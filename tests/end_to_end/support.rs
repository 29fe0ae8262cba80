//! A scratch folder in which to run `merlin`, and what to assert about the outcome.

use npyz::{AutoSerialize, NpyFile, WriteOptions, WriterBuilder};
use serde_json::Value;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};
use tempfile::TempDir;

pub const MERLIN: &str = env!("CARGO_BIN_EXE_merlin");
pub const TARGET_FETCH: &str = env!("CARGO_BIN_EXE_merlin-target-fetch");
pub const TARGET_PUBLISH: &str = env!("CARGO_BIN_EXE_merlin-target-publish");
pub const GEMMINI_OPT: &str = env!("CARGO_BIN_EXE_gemmini-opt");

pub const LENET: &str = "examples/lenet5/model.onnx";
pub const DIGIT: &str = "examples/lenet5/digit.npy";

/// The product of the `w.npy` and `a.npy` that every sandbox holds.
pub const PRODUCT: [i32; 4] = [-4, 8, 125, -376];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The words that run LeNet on Gemmini.
pub fn lenet(flags: &str) -> String {
    format!("run {LENET} --target gemmini --input {DIGIT} {flags}")
}

/// A folder with `examples/`, `matmul.mlir` and operands for it. Its name has a space and an accent.
pub struct Sandbox {
    folder: TempDir,
    /// The user's state folder, which is outside the folder that they work in.
    state: TempDir,
    variables: Vec<(&'static str, OsString)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let (folder, state) = (TempDir::with_prefix("merlin é ").unwrap(), TempDir::new().unwrap());
        let sandbox = Self { folder, state, variables: Vec::new() };
        symlink(repository().join("examples"), sandbox.path("examples")).unwrap();
        sandbox.write("matmul.mlir", include_str!("../programs/matmul.mlir"));
        sandbox.write_npy("w.npy", &[3, 2], &[1i8, 2, -1, 0, -1, 2]);
        sandbox.write_npy("a.npy", &[2, 3], &[1i8, 2, 3, -60, -57, -128]);
        sandbox
    }

    /// With `link` leading to a folder of the corpus, which lives outside the repository.
    pub fn with_corpus(link: &str, folder: &str) -> Self {
        let shared = PathBuf::from(env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the corpus's parent"));
        let sandbox = Self::new();
        symlink(shared.join("corpus").join(folder).canonicalize().unwrap(), sandbox.path(link)).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn write_script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh -e\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn copy_folder(&self, source: &Path, copy: &str) {
        assert!(Command::new("cp").arg("-R").arg(source).arg(self.path(copy)).status().unwrap().success());
    }

    /// Copies a file, with every `from` in it replaced.
    #[track_caller]
    pub fn edit(&self, source: &str, copy: &str, from: &str, to: &str) {
        let text = self.text(source);
        assert!(text.contains(from), "{source} has no {from:?}");
        self.write(copy, text.replace(from, to));
    }

    pub fn write_npy<T: AutoSerialize + Copy>(&self, name: &str, shape: &[u64], values: &[T]) {
        let mut file = Vec::new();
        let mut writer = WriteOptions::new().default_dtype().shape(shape).writer(&mut file).begin_nd().unwrap();
        writer.extend(values.iter().copied()).unwrap();
        writer.finish().unwrap();
        self.write(name, file);
    }

    pub fn read_npy<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let bytes = self.read(name);
        let file = NpyFile::new(&bytes[..]).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    /// The names directly inside a folder, hidden ones too.
    pub fn list(&self, folder: &str) -> BTreeSet<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.variables.push((variable, value.into()));
    }

    /// Puts the folders of these programs first on `PATH`.
    pub fn put_on_path(&mut self, programs: &[&Path]) {
        let (folders, rest) = (programs.iter().map(|it| it.parent().unwrap().into()), env::var_os("PATH").unwrap());
        self.set("PATH", env::join_paths(folders.chain(env::split_paths(&rest))).unwrap());
    }

    /// Makes `merlin` use an LLVM that first applies a `sed` script to the generated kernel.
    pub fn corrupt_kernels(&mut self, script: &str) {
        self.write("llvm/edit.sed", script);
        for (tool, before) in [("clang", r#"sed -i -E -f "$(dirname "$0")/edit.sed" kernel.c"#), ("ld.lld", "")] {
            self.write_script(&format!("llvm/{tool}"), &format!("{before}\nexec '{}' \"$@\"", llvm(tool).display()));
        }
        self.set("MERLIN_LLVM_BIN", self.path("llvm"));
    }

    /// Adds C to the start of each generated layer.
    pub fn begin_layers_with(&mut self, statements: &str) {
        self.corrupt_kernels(&format!("/void layer.*[{{]$/a {statements}"));
    }

    /// Runs `merlin` with these words.
    pub fn merlin(&self, words: &str) -> Outcome {
        self.run(MERLIN, words)
    }

    /// Runs `merlin-target-fetch` with these words. Homes land in `out/build/generated`.
    pub fn fetch(&self, words: &str) -> Outcome {
        self.run(TARGET_FETCH, words)
    }

    pub fn run(&self, program: &str, words: &str) -> Outcome {
        self.run_with(program, words.split_whitespace())
    }

    /// For arguments that hold spaces.
    pub fn run_with(&self, program: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
        Outcome(self.command(program).args(arguments).output().unwrap())
    }

    /// A command that sees none of the developer's homes, trust, remotes or proxies.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("MERLIN_TARGET_") || upper.starts_with("MERLIN_PUBLISH_") || upper.starts_with("GIT_")
            {
                command.env_remove(name);
            }
        }
        let no_proxy = format!("127.0.0.1,{}", env::var("no_proxy").unwrap_or_default());
        command.current_dir(&self.folder).env("no_proxy", no_proxy);
        command.env("MERLIN_OUT_ROOT", self.path("out")).env("XDG_STATE_HOME", self.state.path());
        command.envs(self.variables.clone());
        command
    }

    /// Runs `git` in a folder, and returns what it printed.
    #[track_caller]
    pub fn git(&self, folder: &str, words: &str) -> String {
        let mut command = self.command("git");
        command.current_dir(self.path(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]).args(words.split_whitespace());
        Outcome(command.output().expect("the tests need git")).exits(0).stdout().trim().into()
    }

    /// Writes files in a folder and commits all that it holds, first making it a repository on `main` if it is
    /// not one. The folder's name serves as a `--url`.
    #[track_caller]
    pub fn commit(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.write(&format!("{folder}/{name}"), text);
        }
        for words in ["init -q -b main", "add -A", "commit -q --allow-empty -m change"] {
            self.git(folder, words);
        }
    }

    /// Adds to a repository a branch that shares no history with `main` and holds only these files.
    #[track_caller]
    pub fn commit_orphan(&self, folder: &str, branch: &str, files: &[(&str, &str)]) {
        self.git(folder, &format!("switch -q --orphan {branch}"));
        self.commit(folder, files);
        self.git(folder, "switch -q main");
    }

    /// Checks that a command fails with one error that holds each of `parts`, and leaves no file behind.
    #[track_caller]
    pub fn check_error(&self, words: &str, status: i32, parts: &[&str]) {
        let before = self.list(".");
        let outcome = self.merlin(words);
        let error = outcome.exits(status).stderr();
        assert!(error.starts_with("error: ") && error.matches("error: ").count() == 1, "not one error: {error}");
        assert_contains(&error, parts);
        assert_eq!((outcome.stdout(), self.list(".")), (String::new(), before));
    }
}

/// One of LLVM's programs, looked for where `merlin` looks.
pub fn llvm(tool: &str) -> PathBuf {
    let folders = env::var_os("MERLIN_LLVM_BIN").or_else(|| env::var_os("PATH"));
    let find = |name: String| which::which_in(name, folders.as_ref(), "/");
    find(format!("{tool}-22")).or_else(|_| find(tool.into())).expect("the tests need LLVM; `make setup` installs it")
}

pub struct Outcome(pub Output);

impl Outcome {
    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.0.status.code(), Some(status), "{}{}", self.stdout(), self.stderr());
        self
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}
