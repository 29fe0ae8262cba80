//! Each problem that validation reports, with its place.

use crate::*;
use merlin_contracts::{CONTRACT_FILE, FACTS_FILE, RESIDUAL_FILE};

const REST: &str = "\nname: npu\nversion: 1\ncapabilities: {}\nmemory_model: {}\ncompiler_obligations: []\n\
                    hardware_promises: []\nruntime_promises: []\nlegality: []\n";

#[track_caller]
fn check_folder(folder: &Path, expected: &[&str]) {
    let found: Vec<_> = validate(folder).problems.iter().map(ToString::to_string).collect();
    let agrees = found.len() == expected.len() && found.iter().zip(expected).all(|(line, part)| line.contains(part));
    assert!(agrees, "expected {expected:#?}, found {found:#?}");
}

/// Checks a contract that starts with `text` and is otherwise complete, as Unix and Windows save it.
#[track_caller]
fn check(text: &str, expected: &[&str]) {
    let text = format!("{text}{REST}");
    for text in [&text, &format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        check_folder(tree(&[(CONTRACT_FILE, text)]).path(), expected);
    }
}

#[test]
fn faults_of_shape_and_meaning_come_together() {
    check(
        "compute_units:\n- name: mesh\n  kind: sistolic\n  dtypes: [itn8]\n  contains: [mehs]\n  ops: matmul\nruner: {}",
        &[
            ":3:9: error: `compute_units.0.kind` is `sistolic`, which is not one of systolic, simt, vector, scalar, \
             spatial; did you mean `systolic`?",
            ":4:12: error: unknown dtype `itn8`; did you mean `int8`?",
            ":5:14: error: no unit is named `mehs`; did you mean `mesh`?",
            ":6:8: error: `compute_units.0.ops` must be a list, not \"matmul\"",
            ":7:1: warning: unknown key `runer`; did you mean `runner`?",
        ],
    );
}

#[test]
fn each_fault_has_its_message() {
    check("our_own_key: {1: 2}\nrunner:\nencoding: {semantic_class: {0x2: MVIN, '3': MVOUT}}", &[]);
    check("family: 'npu'# No space comes before this.\nmade: !!timestamp 2020-01-01", &[]);
    for (text, expected) in [
        ("encoding: {semantic_class: {2: A, '2': B}}", "error: `2` is already set on line 1"),
        ("a: [", "error: not valid YAML"),
        ("family: 3", ":1:9: error: `family` must be text, not 3; put it in quotes"),
        ("harness_abi: {}", ":1:1: error: `harness_abi` needs the key `entry_symbol`"),
        ("harness_abi: {entry_symbl: f}", "error: unknown key `entry_symbl`; did you mean `entry_symbol`?"),
        ("encoding: {rocc_custom_slot: 4}", "must be at most 3, not 4"),
        ("encoding: {addr_len: -1}", "must be at least 0"),
        ("encoding: {semantic_class: {two: MVIN}}", ":1:29: error: the key `two` must be a number"),
        ("encoding: {addr_len: 32.0}", "must be a whole number, not 32.0"),
        ("encoding: {addr_len: 4294967296}", "must be at most 4294967295"),
        ("family: !include family.yaml", "error: `family` has the YAML tag `!include`; remove it"),
        ("runner: {tier_sim: {L2: }}", "error: `runner.tier_sim.L2` must be text, not null"),
        ("runner: {tier_sim: {L2: spike, l3: vcs}}", ":1:32: warning: `l3` is not one of the tiers L0, L1,"),
        ("runner: {tier_sim: {level_3: vcs}}", "so its simulator never runs; did you mean `L3`?"),
        ("oracle_ladder: {a/~b: {name: []}}", ":1:30: error: `oracle_ladder.a/~b.name` must be text"),
        ("endpoint_kind: inline_asm_isn", "did you mean `inline_asm_insn`?"),
        ("native_plugin: {crago: contracts}", "did you mean `cargo`?"),
        ("native_plugin: {library: /lib/x.so}", "error: `/lib/x.so` leaves the home"),
        ("plugin: {backend: a/../../b}", ":1:19: error: `a/../../b` leaves the home"),
        ("plugin: {backend: b}", "warning: the home has no `b`"),
        ("plugin: {bakend: contracts}", "error: unknown plugin role `bakend`; did you mean `backend`?"),
        ("compute_units: [{name: a, kind: simt}, {name: a, kind: simt}]", ":1:47: error: two units are named `a`"),
        ("compute_units: [{name: a, kind: simt, contains: [b]}, {name: b, kind: simt, contains: [a]}]", "itself"),
        ("compute_units: [{name: a, kind: simt, scaling: per_row}]", "warning: `compute_units.0.scaling`"),
        ("compute_units: [{name: a, kind: simt, semantic_capabilities: [{family: softmax, engines: []}]}]", "engines"),
    ] {
        check(text, &[expected]);
    }
    check_folder(tree(&[(CONTRACT_FILE, &REST.replace("legality: []", ""))]).path(), &["warning: the key `legality`"]);
    check_folder(tree(&[(CONTRACT_FILE, &REST.replace("npu", "../npu"))]).path(), &["cannot name a target"]);
    check_folder(tree(&[(CONTRACT_FILE, "")]).path(), &["the file must be a map"]);
    check_folder(tree(&[]).path(), &["error: neither this folder nor one inside it"]);
}

#[test]
fn a_link_may_not_lead_out_of_the_home() {
    let folder = tree(&[("home/contracts/target_contract.yaml", &format!("plugin: {{backend: link/new.py}}{REST}"))]);
    std::os::unix::fs::symlink("..", folder.path().join("home/link")).unwrap();
    check_folder(&folder.path().join("home"), &["leaves the home through a symbolic link"]);
}

#[test]
fn a_contract_must_agree_with_its_facts() {
    let facts = r#"{"facts": {"arrays": [{"name": "mesh", "rows": 8, "cols": 8}],
        "datapaths": [{"name": "input", "dtype": "i8"}, {"name": "accumulator", "dtype": "i33"}],
        "interfaces": [{"name": "funct_decode_table", "legal_funct": [1]}]}}"#;
    let contract = "compute_units: [{name: a, kind: simt, dtypes: [f32]}]\nencoding: {semantic_class: {2: MVIN}}";
    let contract = contract.to_owned() + &REST.replace("capabilities: {}", "capabilities: {mesh: {rows: 16}}");
    check_folder(
        tree(&[(CONTRACT_FILE, &contract), (FACTS_FILE, facts)]).path(),
        &[
            "warning: no unit takes i8",
            "warning: funct 2",
            ":5:29: error: `capabilities.mesh.rows` is 16, but the facts give 8",
            "facts.json:2:90: error: unknown dtype `i33`",
        ],
    );
}

#[test]
fn drift_from_the_residual_is_a_warning() {
    let folder = tree(&[(RESIDUAL_FILE, &format!("status: new{REST}"))]);
    let made = merlin_contracts::derive(&Folder::at(folder.path()), &nowhere).unwrap();
    fs::write(folder.path().join(CONTRACT_FILE), serde_yaml::to_string(&made).unwrap().replace("new", "old")).unwrap();
    for path in [folder.path().into(), folder.path().join(CONTRACT_FILE)] {
        check_folder(&path, &[r#":1:1: warning: `status` is "old", but the residual gives "new""#]);
    }
}

#[test]
fn providers_manifests_and_concepts_are_checked() {
    let manifest = "artifact_type: mlir_oot_target_backend\ntarget: npu\nlanguage: rust\nauthoring: {mode: hand_curated}\n\
                    integrity_exempt: false\nentrypoints: {tool: ../opt}\ncommands: {parse: {argv: ['{tol}']}, b: {argv: []}}";
    let files = [
        (CONTRACT_FILE, REST),
        ("provider.yaml", "{schema: merlin.provider.v2, id: a, target: b, role: support, extends: {target: b}}"),
        ("manifest.yaml", manifest),
        ("evidence_concepts.yaml", "concepts: {dma: ['']}"),
    ];
    let expected =
        ["contract's is `npu`", "extends itself", "`rust`", "leaves", "mean `tool`", "is empty", "empty word"];
    check_folder(tree(&files).path(), &expected);
}
