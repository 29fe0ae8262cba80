//! A repository as upstream's publisher leaves it: a README on `main`, and packages with no contract on other branches.

use crate::champions;
use crate::git_server::{PASSWORD, Server};
use crate::support::*;
use serde_json::{Value, json};

const HOME: &str = "out/build/generated/gemmini";
const CONTRACT: &str = "contracts/target_contract.yaml";
const RUN: &str = "run matmul.mlir --target gemmini --json";

/// Commits the package `tiles` into `folder` of a new branch, with these files.
fn add_champion(sandbox: &Sandbox, branch: &str, folder: &str, files: &[(&str, &str)]) {
    sandbox.git("remote", &format!("switch -q --orphan {branch}"));
    sandbox.copy_folder(&sandbox.path("tiles/."), &format!("remote/{folder}"));
    sandbox.commit("remote", files);
    sandbox.git("remote", "switch -q main");
}

fn sandbox() -> Sandbox {
    let sandbox = champions::sandbox();
    sandbox.commit("remote", &[("README.md", "| `stable/tiles` | `tiles` |"), ("LICENSE", "")]);
    add_champion(&sandbox, "stable/tiles", ".", &[(".merlin/CHAMPION", "tiles")]);
    add_champion(&sandbox, "experiment", "compiler", &[("README.md", "")]);
    sandbox
}

/// The package that compiled a verified run.
#[track_caller]
fn compiler(sandbox: &Sandbox) -> Value {
    let report = sandbox.merlin(RUN).exits(0).json();
    assert_eq!(report["status"], "verified");
    report["package"]["id"].clone()
}

#[test]
fn each_branch_is_fetched_in_turn_and_runs_on_the_bundled_contract() {
    let sandbox = sandbox();
    let server = Server::start(sandbox.path("remote"));
    let bundled = sandbox.merlin("target show gemmini --json").exits(0).json();
    let (index, package) =
        ("backend and contract serve; --champion can be: stable/tiles\n", "the package tiles and no");
    for (branch, said, manifest) in [
        ("", index, None),
        ("stable/tiles", package, Some("gemmini/manifest.yaml")),
        ("experiment", package, Some("gemmini/compiler/manifest.yaml")),
        ("", index, None),
    ] {
        let flag = if branch.is_empty() { String::new() } else { format!("--champion {branch}") };
        for outcome in ["fetched gemmini at", "gemmini is already at"] {
            let fetch = sandbox.fetch(&format!("gemmini --url {} {flag}", server.url(PASSWORD)));
            assert_contains(&fetch.exits(0).stderr(), &[outcome, said]);
            assert_eq!(fetch.stderr().lines().count(), 2, "{}", fetch.stderr());
        }
        assert_eq!(sandbox.git(HOME, "rev-parse HEAD"), sandbox.git("remote", &format!("rev-parse {branch}@{{0}}")));
        assert_eq!(sandbox.git(HOME, "status --porcelain"), "");
        assert_eq!(compiler(&sandbox), json!(manifest.map(|_| "tiles")));

        let shown = sandbox.merlin("target show gemmini --json").exits(0).json();
        assert_eq!([&shown["origin"], &shown["backend"]], ["fetched", "bundled gemmini"]);
        assert_eq!(shown["package"].as_str().and_then(|path| path.split("generated/").nth(1)), manifest);
        assert_eq!(shown["facts"], bundled["facts"]);
        assert_eq!(shown["contract"]["compute_units"], bundled["contract"]["compute_units"]);
        assert_contains(
            &sandbox.merlin("target list").exits(0).stdout(),
            &["gemmini  wins", "on the bundled contract"],
        );
    }
}

#[test]
fn a_champion_runs_only_while_it_is_trusted() {
    for branch in ["stable/tiles", "experiment"] {
        let mut sandbox = sandbox();
        sandbox.fetch(&format!("gemmini --url remote --champion {branch}")).exits(0);
        sandbox.merlin("target trust gemmini --revoke").exits(0);
        assert_contains(&sandbox.merlin(RUN).exits(1).stderr(), &["merlin target trust gemmini"]);
        sandbox.merlin(&format!("{RUN} --backend bundled")).exits(0);
        sandbox.merlin("target trust gemmini").exits(0);
        assert_eq!(compiler(&sandbox), "tiles");

        sandbox.set("MERLIN_OUT_ROOT", "by-hand");
        sandbox.git(".", &format!("clone -q -b {branch} remote by-hand/build/generated/gemmini"));
        assert_contains(&sandbox.merlin(RUN).exits(1).stderr(), &["merlin target trust gemmini"]);
        sandbox.set("MERLIN_TARGET_PATH", "by-hand/build/generated/gemmini");
        assert_eq!(compiler(&sandbox), "tiles");
    }
}

#[test]
fn a_contract_of_the_repositorys_own_comes_before_the_bundled_one() {
    let sandbox = sandbox();
    let family = |branch: &str| {
        sandbox.fetch(&format!("gemmini --url remote --champion {branch}")).exits(0);
        assert_eq!(compiler(&sandbox), "tiles");
        sandbox.merlin("target show gemmini --json").exits(0).json()["contract"]["family"].clone()
    };
    sandbox.commit("remote", &[(CONTRACT, "{name: gemmini, family: base}"), ("compiler/manifest.yaml", "main's")]);
    let own = "{name: gemmini, family: own, legality: {}, harness_abi: {version: 2, entry_symbol: gemmini_kernel}}";
    let files =
        [("compiler/contracts/target_contract.yaml", own), ("compiler/payload/knobs.json", r#"{"abi": "dense"}"#)];
    add_champion(&sandbox, "later", "compiler", &files);
    assert_eq!(["stable/tiles", "experiment", "later"].map(family), ["base", "base", "own"]);
}

#[test]
fn the_bundled_contract_stands_in_for_no_other() {
    let sandbox = sandbox();
    let check = |words: &str, cause| {
        assert_contains(&sandbox.fetch(words).exits(1).stderr(), &[cause]);
        assert!(sandbox.list("out/build/generated").iter().all(|name| name.ends_with(".lock")));
    };
    check("npu --url remote", r#"no bundled target is named "npu""#);
    add_champion(&sandbox, "other", ".", &[("contracts/rtl_facts/facts.json", "{}")]);
    check("gemmini --url remote --champion other", "facts.json: it needs a contracts/target_contract.yaml");
    sandbox.commit("hardware", &[("README.md", ""), ("src/Mesh.scala", "")]);
    check("gemmini --url hardware", "it is not a target's home");
}
