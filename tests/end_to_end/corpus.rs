//! Cases from the corpus that lives outside the repository. `make test-corpus` runs them.

use crate::support::*;

/// A sandbox in which `upstream` is the corpus's folder of upstream files.
pub fn with_upstream() -> Sandbox {
    Sandbox::with_corpus("upstream", "upstream")
}

#[test]
#[ignore = "needs the corpus"]
fn the_malformed_capsule_is_refused_at_its_line() {
    let command = "compile upstream/capsules/AT4_bf16_scale --target gemmini -o out.elf";
    with_upstream().check_error(command, 1, &["capsule.interface.mlir", "line "]);
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_buffer_gives_the_known_digest() {
    let command = "run upstream/command_buffers/expected_command_buffer_g0.json --target gemmini --json";
    assert_eq!(with_upstream().merlin(command).exits(0).json()["outputs"][0]["digest"], "d22ba17e56b58155");
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_contracts_are_all_listed() {
    let mut sandbox = with_upstream();
    let folders = sandbox.list("upstream/contracts");
    for folder in &folders {
        let contract = sandbox.read(&format!("upstream/contracts/{folder}/target_contract.yaml"));
        sandbox.write(&format!("homes/{folder}/contracts/target_contract.yaml"), contract);
    }
    sandbox.set("MERLIN_TARGET_PATH", "homes");
    let list = sandbox.merlin("target list --json").exits(0).json();
    let found = list["targets"].as_array().unwrap().iter().filter(|target| target["home"].is_string());
    assert_eq!(found.count(), folders.len());
}
