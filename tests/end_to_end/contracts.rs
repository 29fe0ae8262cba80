//! `merlin contract` and `merlin target evidence`.

use crate::support::*;
use std::fs;

const CONTRACT: &str = "npu/contracts/target_contract.yaml";

/// With copies of the example homes, without their contracts.
fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("GITHUB_ACTIONS", "");
    let npu = ["npu/contracts/residual.yaml", "npu/contracts/rtl_facts/facts.json"];
    for file in npu.into_iter().chain(["npu_vector/provider.yaml", "npu_vector/contracts/overlay.yaml"]) {
        sandbox.write(file, sandbox.read(&format!("examples/contracts/{file}")));
    }
    sandbox
}

#[test]
fn every_bundled_home_is_complete_valid_and_derived() {
    let sandbox = Sandbox::new();
    sandbox.merlin("contract validate --bundled --strict").exits(0);
    for target in sandbox.merlin("target list --json").json()["targets"].as_array().unwrap() {
        let name = target["name"].as_str().unwrap();
        sandbox.merlin(&format!("contract derive --check {name}")).exits(0);
        sandbox.merlin(&format!("target evidence {name} examples")).exits(0);
    }
    for home in fs::read_dir(repository().join("targets")).unwrap() {
        assert!(home.unwrap().path().join("AGENT.md").is_file());
    }
}

#[test]
fn problems_are_reported_for_people_scripts_and_github() {
    let mut sandbox = sandbox();
    sandbox.write("a,b.yaml", "name: npu\n");
    assert_contains(&sandbox.merlin("contract validate a,b.yaml").exits(0).stdout(), &["0 errors, 7 warnings"]);
    assert_contains(&sandbox.merlin("contract validate a,b.yaml --strict").exits(1).stdout(), &["7 errors"]);

    sandbox.write("a,b.yaml", "name: npu\ncompute_units: [{name: u, kind: simt, dtypes: [int8%]}]");
    sandbox.set("GITHUB_ACTIONS", "true");
    let annotation = "\n::error file=a%2Cb.yaml,line=2,col=48::unknown dtype `int8%25`; did you mean `int8`?\n";
    assert_contains(&sandbox.merlin("contract validate a,b.yaml").exits(1).stdout(), &[annotation]);
    let report = sandbox.merlin("contract validate a,b.yaml absent.yaml --json").exits(1).json();
    assert_eq!((&report["errors"], &report["problems"][7]["suggestion"]), (&2.into(), &"int8".into()));
}

#[test]
fn written_contracts_check_until_their_sources_change() {
    let sandbox = sandbox();
    for words in
        ["derive npu --write", "compose npu_vector --write", "compose npu_vector --check", "validate --strict ."]
    {
        sandbox.merlin(&format!("contract {words}")).exits(0);
    }
    let facts = "npu/contracts/rtl_facts/facts.json";
    sandbox.edit(facts, facts, "32768", "65536");
    sandbox.check_error("contract derive npu --check", 1, &["out of date", "`memory_model.scratchpad_bytes` is 32768"]);
    sandbox.edit(CONTRACT, CONTRACT, "# Written", "# Made");
    let warning = sandbox.merlin("contract compose npu_vector --check").exits(0).stderr();
    assert_contains(&warning, &["warning: the base's contract has changed"]);
    sandbox.edit(CONTRACT, CONTRACT, "32768", "65536");
    assert_contains(&sandbox.merlin("contract compose npu_vector --check").exits(1).stderr(), &["overlay gives 65536"]);
    sandbox.check_error("contract derive gemmini --write", 1, &["a bundled home cannot be changed"]);
}

#[test]
fn writing_follows_no_link_out_of_the_home() {
    let sandbox = sandbox();
    std::os::unix::fs::symlink(sandbox.path("matmul.mlir"), sandbox.path(CONTRACT)).unwrap();
    sandbox.check_error("contract derive npu --write", 1, &["leaves the home"]);
}

#[test]
fn a_base_at_another_commit_is_refused() {
    let sandbox = sandbox();
    sandbox.merlin("contract derive npu --write").exits(0);
    sandbox.commit("npu", &[]);
    let head = sandbox.git("npu", "rev-parse HEAD");
    let provider = "npu_vector/provider.yaml";
    sandbox.edit(provider, provider, "{target: npu}", &format!("{{target: npu, commit: '{head}'}}"));
    sandbox.merlin("contract compose npu_vector").exits(0);
    sandbox.edit(provider, provider, &head, &"a".repeat(40));
    sandbox.check_error("contract compose npu_vector", 1, &["aaaa, but", &head]);
}

#[test]
fn facts_from_a_header_make_a_home_that_runs() {
    let mut sandbox = Sandbox::new();
    sandbox.write("home/contracts/residual.yaml", "name: gemmini\nfacts_source: rtl\nplugin: {backend: contracts}");
    sandbox.write("home/contracts/rtl_facts/facts.json", "");
    sandbox
        .merlin("contract facts examples/contracts/gemmini_params.h -o home/contracts/rtl_facts/facts.json")
        .exits(0);
    sandbox.merlin("contract derive home --write").exits(0);
    sandbox.merlin("contract validate home --strict").exits(0);
    sandbox.set("MERLIN_TARGET_PATH", sandbox.path("home"));
    sandbox.merlin("run matmul.mlir --target gemmini --require-offload").exits(0);
    sandbox.check_error("contract facts matmul.mlir", 1, &["matmul.mlir: it does not define DIM"]);
}

#[test]
fn a_file_cannot_start_a_line_of_the_problems() {
    let sandbox = Sandbox::new();
    sandbox.write("npu.yaml", r#"{name: npu, compute_units: [{name: a, kind: simt, dtypes: ["x\n::y"]}]}"#);
    let output = sandbox.merlin("contract validate npu.yaml --github").exits(1).stdout();
    assert_eq!(output.matches(r"unknown dtype `x\n::y`").count(), 2, "{output}");
}
