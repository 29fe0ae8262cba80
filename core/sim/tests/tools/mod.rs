//! Calls LLVM and QEMU.

use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    /// Assembles an executable. `flags` give its extensions and its layout.
    pub fn link(&self, source: &str, flags: &str) -> PathBuf {
        self.write("test.s", source);
        let bare = "--target=riscv64-unknown-elf -mno-relax -nostdlib -fuse-ld=lld test.s -o test.elf";
        run(llvm("clang").args(bare.split(' ')).args(flags.split(' ')).current_dir(&self.0));
        self.0.path().join("test.elf")
    }
}

pub fn llvm(tool: &str) -> Command {
    let folders = std::env::var_os("MERLIN_LLVM_BIN").or_else(|| std::env::var_os("PATH"));
    let find = |name: String| which::which_in(name, folders.as_ref(), "/");
    Command::new(find(format!("{tool}-22")).or_else(|_| find(tool.into())).expect("the tests need LLVM"))
}

/// What a command prints, which must succeed.
pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}; run `scripts/setup.sh --tests`"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}
