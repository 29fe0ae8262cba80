//! A contract decides what is offloaded and what is refused.

use crate::support::*;
use std::fs;

const RUN: &str = "run matmul.mlir --target gemmini";

/// A sandbox in which Gemmini's contract is this one. Its backend and facts are the bundled ones.
fn with_contract(keys: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let facts = "contracts/rtl_facts/facts.json";
    sandbox.write(&format!("home/{facts}"), fs::read(repository().join("targets/gemmini-mlir").join(facts)).unwrap());
    sandbox
        .write("home/contracts/target_contract.yaml", format!("name: gemmini\nplugin: {{backend: backend}}\n{keys}"));
    sandbox.set("MERLIN_TARGET_PATH", "home");
    sandbox
}

#[test]
fn work_that_no_unit_claims_stays_on_the_cpu() {
    for (ops, placement) in [("matmul", "accelerator"), ("movement", "host")] {
        let sandbox =
            with_contract(&format!("compute_units: [{{name: u, kind: systolic, dtypes: [i8], ops: [{ops}]}}]"));
        assert_eq!(sandbox.merlin(&format!("{RUN} --json")).exits(0).json()["layers"][0]["placement"], placement);
        if placement == "host" {
            check_refused(&sandbox, "--require-offload", "the contract claims no int8 contraction");
        }
    }
}

#[test]
fn another_encoding_is_refused() {
    check_refused(&with_contract("encoding: {rocc_custom_slot: 2}"), "", "contract.yaml: rocc_custom_slot is 2");
    check_refused(&with_contract("encoding: {legal_funct: [0, 1, 2]}"), "", "legal_funct lacks 14");
}

#[track_caller]
fn check_refused(sandbox: &Sandbox, flags: &str, message: &str) {
    assert_contains(&sandbox.merlin(&format!("{RUN} {flags}")).exits(1).stderr(), &[message]);
}
