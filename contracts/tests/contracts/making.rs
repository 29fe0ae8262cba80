//! Deriving, composing and the evidence pass.

use crate::*;
use merlin_contracts::{CONTRACT_FILE, Concepts, FACTS_FILE, RESIDUAL_FILE, compose, derive};
use serde_yaml::Value;

const FACTS: &str = r#"{"arrays": [{"name": "mesh", "rows": 8, "cols": 4}], "memories": [{"name": "tcm", "bytes": 64}],
    "datapaths": [{"name": "input", "dtype": "i8"}, {"name": "accumulator", "dtype": "i32"}],
    "interfaces": [{"name": "funct_decode_table", "custom_opcode": 11, "funct3": 3, "legal_funct": [0, 127]}]}"#;

fn derived(residual: &str, facts: &str) -> Result<Value, String> {
    let folder = tree(&[(RESIDUAL_FILE, &format!("name: npu\n{residual}")), (FACTS_FILE, facts)]);
    derive(&Folder::at(folder.path()), &nowhere).map_err(|error| error.to_string())
}

#[test]
fn facts_complete_and_override_a_residual() {
    let expected = "{name: npu, version: '0.1', mine: 1, endpoint_kind: inline_asm_insn,
        compute_units: [{name: systolic_unit, kind: systolic, ops: [matmul], dtypes: [int8],
                         accumulate: [{in: int8, weight: int8, acc: i32}]}],
        runner: {suite: npu-capsule-bench}, runtime: {backends: [simulator]},
        capabilities: {mesh: {rows: 8, cols: 4}}, memory_model: {tcm_bytes: 64},
        encoding: {custom_opcode: 11, funct3: 3, legal_funct: [0, 127]},
        compiler_obligations: [], hardware_promises: [], runtime_promises: [], legality: []}";
    assert_eq!(derived("facts_source: rtl\nmine: 1\nencoding: {funct3: 7}", FACTS), Ok(yaml(expected)));
    assert!(derived("", FACTS).unwrap()["encoding"].is_null(), "facts need a facts_source");
    assert!(derived("runner: 3", FACTS).unwrap_err().ends_with("`runner` must be a map, not 3 at line 2 column 9"));
}

#[test]
fn the_endpoint_follows_the_best_evidence() {
    let nested = "compute_units: [{name: a, kind: simt}, {name: b, kind: spatial, contains: [a]}]";
    for (residual, facts, endpoint) in [
        ("endpoint_kind: command_buffer", FACTS, "inline_asm_insn"),
        ("", &FACTS.replace("127", "128"), "external_backend"),
        ("", r#"{"interfaces": [{"name": "self_hosted_isa"}]}"#, "external_backend"),
        ("endpoint_kind: command_buffer", "{}", "command_buffer"),
        ("family: cpu_vector", "{}", "upstream_target"),
        (nested, "{}", "command_buffer"),
    ] {
        assert_eq!(derived(&format!("facts_source: rtl\n{residual}"), facts).unwrap()["endpoint_kind"], endpoint);
    }
}

fn provider(target: &str, base: &str) -> String {
    format!("{{schema: merlin.provider.v2, id: x, target: {target}, role: support, extends: {{target: {base}}}}}")
}

fn composed(overlay: &str, base_extends: &str) -> Result<Value, String> {
    let base = "{name: base, plugin: {backend: b}, native_plugin: {cargo: c}, features: [a, b], old: {1: x, y: z},
        whole: {a: 1}, pairs: [[1]], compute_units: [{name: u, kind: simt, dtypes: [i8]}]}";
    let folder = tree(&[
        (&format!("base-mlir/{CONTRACT_FILE}"), base),
        ("base-mlir/provider.yaml", &provider("base", base_extends)),
        ("top/provider.yaml", &provider("top", "base")),
        ("top/contracts/overlay.yaml", overlay),
    ]);
    let composition = compose(&Folder::at(&folder.path().join("top")), None, &nowhere);
    composition.map(|composition| composition.contract).map_err(|error| error.to_string())
}

#[test]
fn an_overlay_removes_merges_and_replaces() {
    let overlay = "{remove: [old.1], replace: [whole], whole: {b: 2}, features: [c, a], pairs: [[2]],
        compute_units: [{name: v, kind: vector}, {name: u, dtypes: [f16]}]}";
    let expected = "{name: top, features: [a, b, c], old: {y: z}, whole: {b: 2}, pairs: [[2]],
        compute_units: [{name: u, kind: simt, dtypes: [i8, f16]}, {name: v, kind: vector}]}";
    assert_eq!(composed(overlay, "root"), Ok(yaml(expected)));
}

#[test]
fn a_faulty_overlay_is_refused() {
    for (overlay, base_extends, cause) in [
        ("remove: [old.2]", "root", "`old.2`, which the base does not have"),
        ("replace: [whole]", "root", "`whole`, which the overlay does not set"),
        ("compute_units: [{name: v}]", "root", "needs the key `kind`"),
        ("{}", "top", "circle: top extends base extends top"),
    ] {
        let error = composed(overlay, base_extends).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn evidence_is_in_paths_and_the_openings_of_documents() {
    let [early, late] = [39, 40].map(|blank| "\n".repeat(blank) + "The DMA");
    let files = [("src/DMA.scala", ""), ("a.md", &early), ("b.md", &late), ("c.scala", "dma"), (".git/dma", "")];
    let folder = tree(&files);
    std::os::unix::fs::symlink(".", folder.path().join("dma_loop")).unwrap();
    let evidence = Concepts::from_yaml("concepts: {dma: [dma], tlb: [tlb]}").unwrap().search(folder.path()).unwrap();
    assert_eq!(evidence.files_searched, 4);
    assert!(evidence.to_markdown().ends_with("## `dma`\n\n- `a.md`\n- `src/DMA.scala`\n\n## `tlb`\n\nNo evidence.\n"));
}
