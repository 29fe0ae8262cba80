//! Which home wins, which backend serves it, and whether its code may run.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;

const CONTRACT: &str = "contracts/target_contract.yaml";
const FACTS: &str = "contracts/rtl_facts/facts.json";
const HOME: &str = "out/build/generated/npu";
const UNITS: &str = "compute_units: [{name: mesh, kind: systolic, dtypes: [int8], ops: [matmul]}]";

/// Its plugin is not a library, so a compile that goes as far as loading it says so.
const NATIVE: &[(&str, &str)] = &[(CONTRACT, "name: npu\nnative_plugin: {library: plugin.so}"), ("plugin.so", "text")];

fn python_contract(name: &str) -> String {
    format!("name: {name}\nplugin: {{backend: backend}}\n{UNITS}\n")
}

fn provider(target: &str, base: &str) -> String {
    format!("{{schema: merlin.provider.v2, id: it, target: {target}, role: support, extends: {{target: {base}}}}}")
}

fn fetch(sandbox: &Sandbox, name: &str, files: &[(&str, &str)]) {
    sandbox.commit(&format!("{name}-mlir"), files);
    sandbox.fetch(&format!("{name} --url {name}-mlir")).exits(0);
}

#[track_caller]
fn check_trusted(sandbox: &Sandbox, trusted: bool) {
    assert_eq!(sandbox.merlin("target show npu --json").exits(0).json()["trusted"], trusted);
    assert_eq!(sandbox.merlin("target list").exits(0).stdout().contains("not trusted"), !trusted);
    let message = if trusted { "cannot load the plugin" } else { "allow it with `merlin target trust npu`" };
    sandbox.check_error("compile matmul.mlir --target npu", 1, &[message]);
}

#[test]
fn the_path_comes_before_fetched_homes_and_those_before_bundled_ones() {
    let mut sandbox = Sandbox::new();
    fetch(&sandbox, "gemmini", &[(CONTRACT, "name: gemmini")]);
    let reasons = |sandbox: &Sandbox| -> Value {
        let list = sandbox.merlin("target list --json").exits(0).json();
        let homes = list["targets"].as_array().unwrap().iter().filter(|home| home["name"] == "gemmini");
        homes.map(|home| json!([home["origin"], home["reason"]])).collect()
    };
    let expected = json!([
        ["fetched", "wins: fetched comes before bundled"],
        ["bundled", "hidden by an earlier home: fetched comes before bundled"],
    ]);
    assert_eq!(reasons(&sandbox), expected);
    sandbox.set("MERLIN_TARGET_PATH", "gemmini-mlir");
    assert_eq!(reasons(&sandbox)[0], json!(["MERLIN_TARGET_PATH", "wins: MERLIN_TARGET_PATH comes before fetched"]));
    assert_contains(&sandbox.fetch("gemmini --url gemmini-mlir").exits(0).stderr(), &["gemmini-mlir wins over it"]);
}

#[test]
fn a_broken_fetched_home_stops_only_its_own_target() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("{HOME}/{CONTRACT}"), "name: [");
    assert_contains(&sandbox.merlin("target list").exits(0).stderr(), &["npu/contracts/target_contract.yaml"]);
    sandbox.merlin("target show gemmini").exits(0);
    sandbox.check_error("target show npu", 1, &["repair that fetched home"]);
}

#[test]
fn a_home_that_arrived_some_other_way_runs_only_once_trusted() {
    let mut sandbox = Sandbox::new();
    sandbox.commit("npu-mlir", NATIVE);
    sandbox.git(".", &format!("clone -q npu-mlir {HOME}"));
    sandbox.fetch("npu --url npu-mlir --no-update").exits(0);
    check_trusted(&sandbox, false);
    sandbox.merlin("target trust npu").exits(0);
    check_trusted(&sandbox, true);
    sandbox.merlin("target trust npu --revoke").exits(0);
    check_trusted(&sandbox, false);
    sandbox.set("MERLIN_TARGET_PATH", HOME);
    sandbox.check_error("compile matmul.mlir --target npu", 1, &["cannot load the plugin"]);
}

#[test]
fn a_fetch_trusts_that_folder_for_that_user() {
    let mut sandbox = Sandbox::new();
    fetch(&sandbox, "npu", NATIVE);
    check_trusted(&sandbox, true);

    sandbox.run("cp", "-a out copy").exits(0);
    sandbox.set("MERLIN_OUT_ROOT", "copy");
    check_trusted(&sandbox, false);
    sandbox.merlin("target trust npu").exits(0);
    check_trusted(&sandbox, true);

    sandbox.set("MERLIN_OUT_ROOT", "out");
    check_trusted(&sandbox, true);
    sandbox.set("XDG_STATE_HOME", sandbox.path("another user"));
    check_trusted(&sandbox, false);
    sandbox.write(&format!("{HOME}/target/stale"), "");
    assert_contains(&sandbox.fetch("npu --url npu-mlir").exits(1).stderr(), &["local changes"]);
    fs::remove_dir_all(sandbox.path(HOME).join("target")).unwrap();
    sandbox.fetch("npu --url npu-mlir").exits(0);
    check_trusted(&sandbox, true);
}

#[test]
fn files_that_a_repository_puts_in_a_fetched_homes_place_are_not_trusted() {
    let sandbox = Sandbox::new();
    sandbox.commit("theirs", &[(&format!("{HOME}/plugin.so"), "their code")]);
    fetch(&sandbox, "npu", NATIVE);
    sandbox.git(".", "init -q");
    check_trusted(&sandbox, true);
    sandbox.git(".", "fetch -q theirs");
    sandbox.git(".", "reset -q --hard FETCH_HEAD");
    check_trusted(&sandbox, false);

    let sandbox = Sandbox::new();
    fetch(&sandbox, "npu", NATIVE);
    fs::remove_dir_all(sandbox.path(HOME)).unwrap();
    sandbox.run("cp", &format!("-a npu-mlir {HOME}")).exits(0);
    check_trusted(&sandbox, false);
}

#[test]
fn a_python_home_uses_the_bundled_backend_and_the_facts_that_it_lacks() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, "gemmini", &[(&format!("merlin-support/{CONTRACT}"), &python_contract("gemmini"))]);
    let outcome = sandbox.merlin(&format!("run {LENET} --target gemmini --require-offload --json"));
    assert_eq!(outcome.exits(0).json()["status"], "verified");
    assert_contains(&outcome.stderr(), &["using the bundled gemmini backend", "generated/gemmini", "Python"]);
    assert_eq!(outcome.stderr().lines().count(), 1);

    let facts = r#"{"memories": [{"name": "accumulator", "bytes": 32768, "depth": 256}]}"#;
    fetch(&sandbox, "mid", &[(CONTRACT, "name: mid"), ("provider.yaml", &provider("mid", "gemmini"))]);
    let (contract, provider) = (python_contract("npu"), provider("npu", "mid"));
    fetch(&sandbox, "npu", &[(CONTRACT, &contract), ("provider.yaml", &provider), (FACTS, facts)]);
    let shown = sandbox.merlin("target show npu").exits(0).stdout();
    assert_contains(&shown, &["bundled gemmini", "accumulator: 32768 bytes", "scratchpad: 262144", "mesh: 16 x 16"]);
    sandbox.merlin("run matmul.mlir --target npu --require-offload").exits(0);

    fetch(&sandbox, "npu", &[(CONTRACT, &format!("{contract}capabilities: {{mesh: {{rows: 8, cols: 8}}}}"))]);
    let refusal = sandbox.merlin("compile matmul.mlir --target npu").exits(1).stderr();
    assert_contains(&refusal, &["capabilities.mesh.rows is 8", "say 16"]);
}

#[test]
fn a_home_with_no_backend_shows_its_capabilities_and_compile_says_what_is_missing() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, "other", &[(CONTRACT, &python_contract("other")), ("provider.yaml", &provider("other", "other"))]);
    let shown = sandbox.merlin("target show other").exits(0).stdout();
    assert_contains(&shown, &["mesh (systolic); ops matmul; dtypes int8", "backend  none"]);
    let missing = ["backend is Python", "no bundled backend is named other;", "native_plugin"];
    sandbox.check_error("compile matmul.mlir --target other", 1, &missing);
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_homes_are_shown_and_its_gemmini_offloads_resnet() {
    let sandbox = Sandbox::with_corpus("corpus", ".");
    for name in sandbox.list("corpus/upstream/contracts") {
        let contract = sandbox.text(&format!("corpus/upstream/contracts/{name}/target_contract.yaml"));
        fetch(&sandbox, &name, &[(CONTRACT, &contract)]);
        assert_eq!(sandbox.merlin(&format!("target show {name} --json")).exits(0).json()["origin"], "fetched");
    }
    let resnet = "corpus/models/resnet18_int8_qdq_symmetric/model.onnx";
    let outcome = sandbox.merlin(&format!("compile {resnet} --target gemmini --require-offload --json"));
    let metrics = &outcome.exits(0).json()["metrics"];
    assert_contains(&outcome.stderr(), &["using the bundled gemmini backend"]);
    assert_eq!(metrics["macs_on_accelerator"].as_u64().unwrap(), metrics["macs"]);
}

/// Each must succeed, and print the line that the page shows after it.
#[test]
fn the_commands_of_the_page_on_homes_work() {
    let sandbox = Sandbox::new();
    sandbox.commit("gemmini-mlir", &[(CONTRACT, &python_contract("gemmini"))]);
    let page = include_str!("../../docs/homes.md");
    assert!(page.contains("\n$ merlin-target-fetch "));
    for example in page.split("\n$ merlin").skip(1) {
        let mut lines = example.lines().take_while(|&line| line != "```");
        let words = lines.next().unwrap();
        let outcome =
            words.strip_prefix("-target-fetch").map_or_else(|| sandbox.merlin(words), |rest| sandbox.fetch(rest));
        assert_contains(&outcome.exits(0).stdout(), lines.last().as_slice());
    }
}

#[test]
fn a_name_leads_the_contract_commands_into_the_support_folder() {
    let sandbox = Sandbox::new();
    for (file, text) in [(CONTRACT, "name: npu"), ("contracts/residual.yaml", "name: npu\nfamily: inner")] {
        sandbox.write(&format!("{HOME}/merlin-support/{file}"), text);
    }
    assert_contains(&sandbox.merlin("contract derive npu").exits(0).stdout(), &["family: inner"]);
}
