//! Publishing a package to a local repository, and fetching it back.

use crate::champions;
use crate::support::*;

const PACKAGE: &str = "out/artifacts/targets/gemmini/tiles";
const PUSH: &str = "publish --remote remote.git --execute";

fn publisher(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.run(TARGET_PUBLISH, &format!("{words} --target gemmini"))
}

/// The package is installed, and `remote.git` is empty.
fn sandbox() -> Sandbox {
    let sandbox = champions::sandbox();
    sandbox.git(".", "init -q --bare -b main remote.git");
    publisher(&sandbox, "materialize --source tiles --execute").exits(0);
    sandbox
}

fn gate(sandbox: &Sandbox, flags: &str) {
    sandbox.merlin(&format!("gate matmul.mlir ragged.mlir -t gemmini --backend {PACKAGE} {flags}")).exits(0);
}

fn change(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    let file = format!("{PACKAGE}/{file}");
    sandbox.edit(&file, &file, from, to);
}

/// The commands of the manual, which end with a user who fetches the champion and runs it.
#[test]
fn the_documented_way_works() {
    let sandbox = champions::sandbox();
    sandbox.git(".", "init -q --bare -b main gemmini-mlir.git");
    let mut output = String::new();
    for line in include_str!("../../docs/champions.md").lines().filter_map(|line| line.strip_prefix("$ ")) {
        let (program, words) = line.split_once(' ').unwrap();
        let program = std::path::Path::new(MERLIN).with_file_name(program);
        output = sandbox.run(program.to_str().unwrap(), words).exits(0).stdout();
    }
    assert_contains(&output, &["Package tiles wrote the kernel", "verified"]);
    let show = |file| sandbox.git("gemmini-mlir.git", &format!("show v1-tiles:.merlin/{file}"));
    assert_contains(&show("certification.yaml"), &["status: pass", "derived_from_rtl: false", "recorded_status: ''"]);
    assert_contains(&show("CHAMPION"), &["tiles ", " gate-"]);
    assert_eq!(sandbox.git("gemmini-mlir.git", "cat-file -t v1-tiles"), "tag");

    let provenance: serde_json::Value = serde_yaml::from_str(&show("provenance.yaml")).unwrap();
    let parts = ["/package_id", "/merlin_git_sha", "/run_refs/0", "/payload_sha256"];
    sandbox.write("parts", parts.map(|key| provenance.pointer(key).unwrap().as_str().unwrap()).join("\n"));
    let fingerprint = &sandbox.run("sha256sum", "parts").stdout()[..64];
    assert_eq!(provenance["fingerprint"], fingerprint);
    let message = sandbox.git("gemmini-mlir.git", "log --format=%B stable/tiles");
    assert_contains(&message, &[&format!("Merlin-Publish-Fingerprint: {fingerprint}")]);
}

#[test]
fn nothing_is_written_without_execute() {
    let sandbox = sandbox();
    gate(&sandbox, "--record record.json");
    let state = || (sandbox.read(&format!("{PACKAGE}/manifest.yaml")), sandbox.list("out/artifacts/targets/gemmini"));
    let before = state();
    for action in
        ["publish", "promote", "index", "record-cert --record record.json", "materialize --source tiles --champion b"]
    {
        assert_contains(
            &publisher(&sandbox, &format!("{action} --remote remote.git --no-gate")).exits(0).stdout(),
            &["dry run"],
        );
    }
    assert_eq!((state(), sandbox.git("remote.git", "for-each-ref")), (before, String::new()));
}

#[test]
fn a_tag_never_moves() {
    let sandbox = sandbox();
    let push = format!("{PUSH} --no-gate");
    assert_contains(&publisher(&sandbox, &push).exits(0).stderr(), &["unverified"]);
    let references = sandbox.git("remote.git", "for-each-ref");
    assert_contains(&publisher(&sandbox, &push).exits(0).stdout(), &["unchanged"]);
    change(&sandbox, "tools/gemmini-opt", "DIM = 16", "DIM = 0x10");
    assert_contains(&publisher(&sandbox, &push).exits(1).stderr(), &["v1-tiles", "never moves", "`version`"]);
    assert_eq!(sandbox.git("remote.git", "for-each-ref"), references);

    change(&sandbox, "manifest.yaml", "version: 1", "version: 2");
    publisher(&sandbox, &push).exits(0);
    assert_eq!(
        sandbox.git("remote.git", "rev-parse stable/tiles^"),
        sandbox.git("remote.git", "rev-parse v1-tiles^{}")
    );
}

#[test]
fn what_git_ignores_is_neither_installed_nor_published() {
    let sandbox = champions::sandbox();
    sandbox.git(".", "init -q --bare -b main remote.git");
    sandbox.commit("tiles", &[(".gitignore", ".env\ntools/\n"), (".env", "TOKEN=1")]);
    let left_out = "left out, since git ignores them:\n  .env\n";
    assert_contains(&publisher(&sandbox, "materialize --source tiles --execute").exits(0).stdout(), &[left_out]);
    assert!(!sandbox.list(PACKAGE).contains(".env"));

    // The record of the original holds for the copy.
    sandbox.merlin("gate matmul.mlir -t gemmini --backend tiles --record record.json").exits(0);
    sandbox.write(&format!("{PACKAGE}/.env"), "TOKEN=2");
    publisher(&sandbox, "record-cert --record record.json --execute").exits(0);
    assert_contains(&publisher(&sandbox, PUSH).exits(0).stdout(), &[left_out]);
    let published = sandbox.git("remote.git", "ls-tree -r --name-only v1-tiles");
    assert!(published.contains("tools/gemmini-opt") && !published.contains(".env"), "{published}");
}

fn published(sandbox: &Sandbox) -> Vec<String> {
    let files = sandbox.git("remote.git", "ls-tree -r --name-only v1-tiles");
    let is_added = |file: &&str| [".merlin/", "contracts/", "README.md"].iter().any(|start| file.starts_with(start));
    files.lines().filter(|file| !is_added(file)).map(String::from).collect()
}

#[test]
fn strays_under_an_ignored_folder_are_named_and_stay_here() {
    let sandbox = sandbox();
    sandbox.git(".", "init -q");
    sandbox.write(".gitignore", "/out\n.env\n*.secret\n");
    for stray in [".env", "payload/a.secret", "tools/.gemmini-opt.swp", "manifest.yaml~", "todo.txt"] {
        sandbox.write(&format!("{PACKAGE}/{stray}"), "mine");
    }
    gate(&sandbox, "--record record.json");
    publisher(&sandbox, "record-cert --record record.json --execute").exits(0);
    let left_out = [
        "git ignores them:\n  .env\n  payload/a.secret\n",
        "private or temporary:\n  manifest.yaml~\n  tools/.gemmini-opt.swp\n",
        "not tracked:\n  todo.txt\n",
    ];
    assert_contains(&publisher(&sandbox, PUSH).exits(0).stdout(), &left_out);
    assert_eq!(published(&sandbox), ["manifest.yaml", "payload/knobs.json", "tools/gemmini-opt"]);
}

#[test]
fn a_package_that_needs_an_untracked_file_waits_until_it_is_added() {
    let sandbox = champions::sandbox();
    sandbox.git(".", "init -q --bare -b main remote.git");
    sandbox.commit("tiles", &[]);
    sandbox.git("tiles", "rm -q --cached payload/knobs.json");
    sandbox.merlin("gate matmul.mlir -t gemmini --backend tiles --record record.json").exits(0);
    for flag in ["", "--execute"] {
        let refusal = publisher(&sandbox, &format!("materialize --source tiles {flag}")).exits(1).stderr();
        assert_contains(&refusal, &["payload/knobs.json", "tools/gemmini-opt names", "git add"]);
    }
    sandbox.git("tiles", "add payload");
    for words in ["materialize --source tiles --execute", "record-cert --record record.json --execute", PUSH] {
        publisher(&sandbox, words).exits(0);
    }
    assert_eq!(published(&sandbox), ["manifest.yaml", "payload/knobs.json", "tools/gemmini-opt"]);
}

#[test]
fn the_published_manifest_is_the_users_text() {
    let sandbox = sandbox();
    let manifest = format!("# Why it is so.\n\n{}", sandbox.text("tiles/manifest.yaml"));
    sandbox.write(&format!("{PACKAGE}/manifest.yaml"), &manifest);
    publisher(&sandbox, &format!("{PUSH} --no-gate")).exits(0);
    assert_eq!(sandbox.git("remote.git", "show v1-tiles:manifest.yaml"), manifest.trim());
}

#[test]
fn only_what_was_gated_is_certified() {
    let sandbox = sandbox();
    let check_refused = |words: &str, cause| assert_contains(&publisher(&sandbox, words).exits(1).stderr(), &[cause]);
    check_refused(PUSH, "not certified: it has no record of a gate");
    sandbox.merlin("gate matmul.mlir -t gemmini --record bundled.json").exits(0);
    check_refused("record-cert --record bundled.json", "not of package tiles");
    gate(&sandbox, "--shard 1/2 --record one.json");
    gate(&sandbox, "--shard 2/2 --record two.json");
    check_refused("record-cert --record one.json", "1 of 2 shards");

    sandbox.edit("two.json", "incomplete.json", "\"status\": \"passed\"", "\"status\": \"incomplete\"");
    publisher(&sandbox, "record-cert --record one.json --record incomplete.json --execute").exits(0);
    check_refused("promote", "its certification is incomplete");
    publisher(&sandbox, "record-cert --record one.json --record two.json --execute").exits(0);
    publisher(&sandbox, "promote").exits(0);
    check_refused(&format!("{PUSH} --confirm-push 00"), "not this publication's fingerprint");

    change(&sandbox, "tools/gemmini-opt", "DIM = 16", "DIM = 8");
    check_refused(PUSH, "changed since its certification");
    check_refused("record-cert --record one.json --record two.json", "changed since this record");
    assert_eq!(sandbox.git("remote.git", "for-each-ref"), "");
}

#[test]
fn a_package_that_does_not_build_stays_here() {
    let sandbox = sandbox();
    change(
        &sandbox,
        "manifest.yaml",
        "\ncommands:",
        "\nbuild: {command: ['false'], tool_output: build/opt}\ncommands:",
    );
    assert_contains(&publisher(&sandbox, &format!("{PUSH} --no-gate")).exits(1).stderr(), &["`build.command` failed"]);
    assert_eq!(sandbox.git("remote.git", "for-each-ref"), "");
    publisher(&sandbox, &format!("{PUSH} --no-gate --no-verify-build")).exits(0);
}

#[test]
fn the_branch_comes_from_the_flag_the_environment_the_config_or_the_package() {
    let mut sandbox = sandbox();
    let check = |sandbox: &Sandbox, flags: &str, branch: &str| {
        let output = sandbox.merlin(&format!("target publish -t gemmini --no-gate {flags}")).exits(0).stdout();
        assert_contains(&output, &["remote.git\n", &format!("branch: {branch}\n")]);
    };
    sandbox.write("publish.yaml", "targets: {gemmini: remote.git}");
    publisher(&sandbox, "materialize --source tiles --champion hand_v0 --execute").exits(0);
    for (champion, branch) in [("tiles", "stable/tiles"), ("hand_v0", "baseline")] {
        publisher(&sandbox, &format!("promote --champion {champion} --no-gate --execute")).exits(0);
        check(&sandbox, "", branch);
    }
    sandbox.write("out/artifacts/targets/gemmini/hand_v0/knobs.yaml", "dtype_strategy: int8");
    check(&sandbox, "", "baseline-int8");
    sandbox.write("other.yaml", "targets: {gemmini: remote.git}\nbranches: {gemmini: {hand_v0: configured}}");
    check(&sandbox, "--config other.yaml", "configured");
    sandbox.set("MERLIN_PUBLISH_BRANCH_GEMMINI", "environment");
    check(&sandbox, "--config other.yaml", "environment");
    check(&sandbox, "--branch flag", "flag");
}

#[test]
fn the_index_joins_the_files_of_its_branch() {
    let sandbox = sandbox();
    sandbox.commit("home", &[("README.md", "ours")]);
    sandbox.git("home", "push -q ../remote.git main");
    publisher(&sandbox, &format!("{PUSH} --no-gate")).exits(0);
    for outcome in ["published", "unchanged"] {
        assert_contains(&publisher(&sandbox, "index --remote remote.git --execute").exits(0).stdout(), &[outcome]);
    }
    assert_eq!(sandbox.git("remote.git", "ls-tree --name-only main"), "CHAMPIONS.md\nREADME.md");
    assert_contains(
        &sandbox.git("remote.git", "show main:CHAMPIONS.md"),
        &["| `stable/tiles` | `tiles` | `1` | `unverified` |"],
    );
}

#[test]
fn a_home_with_its_own_plugin_is_certified_whole() {
    let sandbox = crate::c_plugin::on_path(&[]);
    let publish = |words: &str| sandbox.merlin(&format!("target publish {words} --target plainc --execute"));
    let gate = |flags: &str| sandbox.merlin(&format!("gate matmul.mlir -t plainc --record record.json {flags}"));
    sandbox.write("home/manifest.yaml", "{target: plainc, package_id: whole}");
    sandbox.merlin("contract validate --strict home").exits(0);
    publish("materialize --source home").exits(0);

    // It is the home's plugin that runs here, and not the copy's.
    gate("--backend out/artifacts/targets/plainc/whole").exits(0);
    assert_contains(&publish("record-cert --record record.json").exits(1).stderr(), &["not of package whole"]);
    assert_eq!(gate("").exits(0).stderr(), "");
    publish("record-cert --record record.json").exits(0);
    publish("promote").exits(0);

    sandbox.write("home/src/new.h", "");
    gate("").exits(0);
    assert_contains(&publish("record-cert --record record.json").exits(1).stderr(), &["changed since this record"]);
}
