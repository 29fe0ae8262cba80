//! Upstream's real files.

use crate::*;
use merlin_contracts::{CONTRACT_FILE, Contract, Severity, compose, derive, differences, document};
use std::path::PathBuf;

fn upstream(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("MERLIN_SHARED").expect("set MERLIN_SHARED")).join("corpus/upstream").join(path)
}

#[test]
#[ignore = "needs the shared corpus"]
fn every_file_passes_and_every_contract_survives_a_round_trip() {
    for folder in ["contracts", "packages"] {
        let validation = validate(&upstream(folder));
        assert_eq!(validation.count(Severity::Error), 0, "{:#?}", validation.problems);
    }
    for entry in upstream("contracts").read_dir().unwrap() {
        let home = Folder::at(&entry.unwrap().path());
        let written = serde_yaml::to_value(home.parse(CONTRACT_FILE, Contract::from_yaml).unwrap()).unwrap();
        assert_eq!(written, home.parse(CONTRACT_FILE, document).unwrap(), "{home:?}");
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn rvv_and_the_iris_overlay_give_iris() {
    let iris = Folder::at(&upstream("contracts/iris"));
    let composition = compose(&iris, None, &nowhere).unwrap();
    assert_eq!(composition.contract, iris.parse(CONTRACT_FILE, document).unwrap());
    // The digest of the base agrees with upstream's. The overlay was edited after its lock was written.
    assert!(composition.stale_lock(&iris).unwrap().iter().all(|change| change.starts_with("the overlay")));
}

#[test]
#[ignore = "needs the shared corpus"]
fn residuals_derive_their_contracts() {
    let rvv = Folder::at(&upstream("contracts/rvv"));
    let drift = differences(&rvv.parse(CONTRACT_FILE, document).unwrap(), &derive(&rvv, &nowhere).unwrap());
    // Upstream added this key to the contract alone.
    assert_eq!(Vec::from_iter(drift.iter().map(|difference| difference.path.join("."))), ["plugin"]);
    let borrowed = derive(&Folder::at(&upstream("contracts/mx_gemmini")), &nowhere).unwrap();
    assert_eq!(borrowed["capabilities"]["mesh"], yaml("{rows: 16, cols: 16}"));
}
