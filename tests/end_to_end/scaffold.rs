//! `merlin target new`, and the commands for working in the home that it writes.

use crate::git_server::{PASSWORD, Server};
use crate::source_homes::with_shared_cache;
use crate::support::*;
use std::fs;

#[test]
fn a_new_target_works_is_fetched_and_gates_a_model() {
    let mut sandbox = with_shared_cache();
    sandbox.put_on_path(&[MERLIN.as_ref()]);
    let new = sandbox.run_with("merlin", ["target", "new", "my-npu", "--dir", "l'été/a b"]);
    let (advice, home) = (new.exits(0).stdout(), "l'été/a b/my-npu-mlir");

    let steps: Vec<_> = advice.lines().filter(|line| line.starts_with("  ")).collect();
    let followed = sandbox.run_with("bash", ["-ec", &steps.join("\n")]);
    let successes = ["verified: ", "0 errors, 0 warnings", "is up to date", "3 of 3 tests passed", "my-npu: 14 passed"];
    assert_contains(&followed.exits(0).stdout(), &successes);
    let reference = sandbox.read(&format!("{home}/dialect/build/reference.md"));
    assert_contains(&String::from_utf8_lossy(&reference), &["### `my_npu.dot`"]);
    assert_eq!(sandbox.git(home, "status --porcelain"), "");

    let server = Server::start(sandbox.path(home));
    sandbox.fetch(&format!("my-npu --url {}", server.url(PASSWORD))).exits(0);
    let run = format!("run {LENET} --target my-npu --input {DIGIT} --set timing=off --json");
    sandbox.merlin("target trust my-npu --revoke").exits(0);
    assert_contains(&sandbox.merlin(&run).exits(1).stderr(), &["merlin target trust my-npu"]);
    sandbox.merlin("target trust my-npu").exits(0);
    let report = sandbox.merlin(&run).exits(0).json();
    assert_eq!((&report["status"], &report["metrics"]["macs_on_accelerator"]), (&"verified".into(), &416_520.into()));
    let gate = format!("gate {LENET} --target my-npu --samples 1 --set timing=off --require-offload");
    assert_contains(&sandbox.merlin(&gate).exits(0).stdout(), &["1 passed"]);

    let device = "out/build/generated/my-npu/plugin/src/device.rs";
    sandbox.edit(device, device, "byte as i8", "byte");
    let outcome = sandbox.merlin(&gate);
    assert_contains(&outcome.exits(1).stderr(), &["1 of 1 cases did not pass"]);
    assert_contains(&outcome.stdout(), &["expected"]);
}

#[test]
fn the_first_commit_holds_everything_whatever_git_is_told() {
    let mut sandbox = Sandbox::new();
    // This user has no name, and ignores what a home needs.
    sandbox.write(".gitconfig", "[core]\nexcludesFile = ~/ignored\n[init]\ndefaultBranch = trunk\n");
    sandbox.write("ignored", "*.yaml\n.github\n");
    sandbox.set("HOME", sandbox.path("."));
    sandbox.set("XDG_CONFIG_HOME", sandbox.path("."));
    // YAML reads the second as nothing, unless it is quoted. The third holds a placeholder of the template's.
    for name in ["a", "null", "acme_npu-2"] {
        let home = format!("{name}-mlir");
        fs::create_dir(sandbox.path(&home)).unwrap();
        sandbox.merlin(&format!("target new {name}")).exits(0);
        assert_eq!(sandbox.git(&home, "status --porcelain --ignored --branch"), "## main");
        sandbox.merlin(&format!("contract validate --strict {home}")).exits(0);
        sandbox.merlin(&format!("contract derive --check {home}")).exits(0);
        sandbox.set("MERLIN_TARGET_PATH", &home);
        sandbox.merlin(&format!("target show {name}")).exits(0);
    }
    assert_eq!(sandbox.run("git", "-C a-mlir grep -il acme").exits(1).stdout(), "");
    let committed = sandbox.git("a-mlir", "ls-files");
    sandbox.copy_folder(&repository().join("cli/template"), "template");
    sandbox.commit("template", &[]);
    for file in sandbox.git("template", "ls-files").replace("workspace.toml", "Cargo.toml").lines() {
        assert!(committed.lines().any(|line| line == file), "the template's {file} is not written");
    }
}

#[test]
fn bad_names_and_folders_are_refused() {
    let sandbox = Sandbox::new();
    for (name, cause) in [
        ("MyNpu", "expected a lower-case letter"),
        ("2npu", "expected a lower-case letter"),
        ("npu--2", "expected a lower-case letter"),
        ("a/../b", "expected a lower-case letter"),
        ("né", "expected a lower-case letter"),
        (&"n".repeat(33), "at most 32 characters"),
        ("npu-mlir", "call the target `npu`"),
        ("match", "a keyword of Rust"),
        ("co-await", "`co_await` is reserved in C++"),
        ("dense", "a keyword of MLIR"),
        ("si8", "a type of MLIR"),
        ("merlin", "a name of Merlin's own"),
        ("gemmini", "a target that is built in"),
        ("npu --dir a:b", "MERLIN_TARGET_PATH could not list"),
    ] {
        sandbox.check_error(&format!("target new {name}"), 2, &[cause]);
    }
    let shown = sandbox.command(llvm("mlir-opt").to_str().unwrap()).arg("--show-dialects").output().unwrap();
    for dialect in Outcome(shown).stdout().split_once(": ").unwrap().1.split(',') {
        sandbox.check_error(&format!("target new {}", dialect.replace('_', "-")), 2, &["choose another name"]);
    }

    sandbox.write("npu-mlir/notes", "mine");
    sandbox.check_error("target new npu", 1, &["npu-mlir is not empty", "--dir"]);
    assert_eq!(sandbox.list("npu-mlir"), ["notes".into()].into());
    sandbox.check_error("target new npu --dir a.npy", 1, &["a.npy/npu-mlir", "Not a directory"]);
    // The home is ready before this link turns out to be in its way.
    std::os::unix::fs::symlink("nowhere", sandbox.path("lost-mlir")).unwrap();
    sandbox.check_error("target new lost", 1, &["cannot write lost-mlir"]);
}

#[test]
fn plain_cargo_finds_our_crates() {
    let sandbox = with_shared_cache();
    let home = format!("{}-mlir", "n".repeat(32));
    sandbox.merlin(&format!("target new {}", "n".repeat(32))).exits(0);
    sandbox.check_error("target sdk", 1, &["has no Cargo.toml"]);
    for _ in 0..2 {
        sandbox.merlin(&format!("target sdk {home}")).exits(0);
    }
    let cargo = |words: &[&str]| {
        Outcome(sandbox.command("cargo").current_dir(sandbox.path(&home)).args(words).output().unwrap())
    };
    let tree = cargo(&["tree", "--depth=1"]);
    assert_contains(&tree.exits(0).stdout(), &["merlin-testbed v", "plugin-cache/merlin/sdk/"]);
    assert!(!tree.stderr().contains("warning"), "{}", tree.stderr());
    cargo(&["fmt", "--check"]).exits(0);
    assert_eq!(sandbox.git(&home, "status --porcelain"), "");

    sandbox.write(&format!("{home}/.cargo/config.toml"), "[alias]");
    sandbox.check_error(&format!("target sdk {home}"), 1, &["will not replace it"]);
}

#[test]
fn lit_runs_each_file_with_commands_and_counts_failures() {
    let sandbox = Sandbox::new();
    sandbox.write("test/good.toy", "# RUN: merlin --version | FileCheck %s\n# RUN: test -f %data\n# CHECK: merlin");
    sandbox.write("test/README.md", "No commands.");
    for name in ["test/Inputs/a.mlir", "test/.good.toy.swp", "test/good.toy~", "bad.mlir"] {
        sandbox.write(name, "// RUN: echo this | FileCheck %s\n// CHECK: that");
    }
    let passed = sandbox.merlin("lit test -D data=a.npy").exits(0).stdout();
    assert_eq!(passed, "pass  test/good.toy\n1 of 1 tests passed\n");
    let outcome = sandbox.merlin("lit bad.mlir test -D data=a.npy");
    assert_contains(&outcome.exits(1).stdout(), &["FAIL  bad.mlir: line 1 failed", "CHECK: that", "pass  test/good"]);
    assert_contains(&outcome.stderr(), &["1 of 2 tests failed"]);
    sandbox.check_error("lit test -D dialect=plugin.so", 1, &["there is no plugin.so"]);
    sandbox.check_error("lit absent", 1, &["absent: "]);
    sandbox.write("empty/README.md", "");
    sandbox.check_error("lit empty", 1, &["empty holds no test"]);
}
