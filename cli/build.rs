//! Records the commit that this program is built from, for the provenance of what it publishes.

use std::process::Command;

fn main() {
    // Naming the folder keeps git from taking some surrounding repository for Merlin's.
    let git = |arguments: &[&str]| {
        let output = Command::new("git").args(["--git-dir=../.git", "rev-parse"]).args(arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let log = git(&["--git-path", "logs/HEAD"]).filter(|log| std::path::Path::new(log).exists());
    println!("cargo::rerun-if-changed={}", log.as_deref().unwrap_or("build.rs"));
    println!("cargo::rustc-env=MERLIN_COMMIT={}", git(&["HEAD"]).as_deref().unwrap_or("nogit"));
}
