//! What users stored with the release, or wrote against it, still works. `tests/released` holds the files.

use crate::source_homes::with_shared_cache;
use crate::support::*;
use serde_json::Value;

const HOMES: &str = "out/build/generated";

fn with_files(sandbox: Sandbox) -> Sandbox {
    sandbox.copy_folder(&repository().join("tests/released"), "released");
    sandbox
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn buffers_open_whole_and_give_the_same_results() {
    let sandbox = with_files(Sandbox::new());
    for version in ["0.1", "0.2"] {
        let file = format!("released/buffers/{version}.json");
        let written = sandbox.merlin(&format!("compile {file} --target gemmini --emit buffer -o -")).exits(0).stdout();
        assert_eq!(json(&written), json(&sandbox.text(&file)), "{file}");

        let report = sandbox.merlin(&format!("run {file} --target gemmini --set timing=off --json")).exits(0).json();
        let expected = json(&sandbox.text(&file.replace(".json", ".outputs.json")));
        assert_eq!((&report["status"], &report["outputs"]), (&"verified".into(), &expected), "{file}");
    }
}

#[test]
fn a_record_certifies_its_package() {
    let sandbox = with_files(Sandbox::new());
    sandbox.run("mkdir", "-p out/artifacts/targets/gemmini").exits(0);
    sandbox.copy_folder(&sandbox.path("released/certified/tiles"), "out/artifacts/targets/gemmini");
    sandbox.git(".", "init -q --bare -b main remote.git");
    for action in ["record-cert --record released/certified/record.json", "promote"] {
        sandbox.run(TARGET_PUBLISH, &format!("{action} --target gemmini --remote remote.git --execute")).exits(0);
    }
    let manifest = sandbox.text("out/artifacts/targets/gemmini/tiles/manifest.yaml");
    assert_contains(&manifest, &["certification: pass", "champion: true"]);
}

#[test]
fn trust_is_remembered() {
    let mut sandbox = with_files(Sandbox::new());
    sandbox.set("XDG_STATE_HOME", sandbox.path("state"));
    sandbox.run("mkdir", &format!("-p {HOMES}")).exits(0);
    let out = sandbox.path("out").canonicalize().unwrap();
    let marks = sandbox.list("released/trust");
    assert_eq!(marks.len(), 2);
    for mark in marks {
        let record = sandbox.text(&format!("released/trust/{mark}"));
        let name = record.rsplit('/').next().unwrap();
        let is_trusted = || sandbox.merlin(&format!("target show {name} --json")).exits(0).json()["trusted"] == true;
        sandbox.copy_folder(&sandbox.path(&format!("released/homes/{name}")), HOMES);
        // A fetched home is a clone, which keeps its mark out of the work tree.
        let mark_file = if record.starts_with("Fetched") {
            sandbox.commit(&format!("{HOMES}/{name}"), &[]);
            ".git/merlin-trust"
        } else {
            ".merlin-trust"
        };
        sandbox.write(&format!("{HOMES}/{name}/{mark_file}"), &mark);
        assert!(!is_trusted(), "{name}");
        sandbox.write(&format!("state/merlin/trusted/{mark}"), record.replace("$OUT", out.to_str().unwrap()));
        assert!(is_trusted(), "{name}");
    }
}

#[test]
fn contracts_are_valid_and_up_to_date() {
    let mut sandbox = with_files(Sandbox::new());
    sandbox.set("MERLIN_TARGET_PATH", "released/homes");
    for words in ["validate --strict released/homes", "derive npu --check", "compose npu_vector --check"] {
        assert_eq!(sandbox.merlin(&format!("contract {words}")).exits(0).stderr(), "", "{words}");
    }
}

#[test]
fn the_c_plugin_builds_with_its_own_header_and_passes() {
    let mut sandbox = with_files(Sandbox::new());
    sandbox.run("make", "-C released/homes/plainc").exits(0);
    sandbox.set("MERLIN_TARGET_PATH", "released/homes/plainc");
    sandbox.merlin("run matmul.mlir --target plainc --input W=w.npy --input A=a.npy --save y").exits(0);
    assert_eq!(sandbox.read_npy::<i32>("y/output_0.npy").1, PRODUCT);
    sandbox.merlin("target test plainc").exits(0);
}

#[test]
fn a_home_from_the_template_builds_and_passes() {
    let mut sandbox = with_files(with_shared_cache());
    sandbox.put_on_path(&[MERLIN.as_ref()]);
    let tested = sandbox.run("make", "-C released/homes/old-npu test").exits(0).stdout();
    assert_contains(&tested, &["0 errors, 0 warnings", "is up to date", "3 of 3 tests passed", "old-npu: 14 passed"]);
}
