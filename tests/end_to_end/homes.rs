//! Homes on MERLIN_TARGET_PATH, and the plugins that they name.

use crate::support::*;
use serde_json::json;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;

const COMPILE: &str = "compile matmul.mlir --target npu";

/// A sandbox whose folder `homes` is on the path and holds one home, named `npu`.
fn with_home(plugin: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("homes/npu-mlir/contracts/target_contract.yaml", format!("name: npu\n{plugin}\n"));
    sandbox.set("MERLIN_TARGET_PATH", "homes");
    sandbox
}

#[test]
fn gemmini_loads_as_a_library_and_takes_its_sizes_from_the_home() {
    let sandbox = with_home("native_plugin: {library: plugin.so}");
    // Cargo builds this dev-dependency beside the test.
    let library =
        std::env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}merlin_gemmini_dylib{DLL_SUFFIX}"));
    fs::copy(library, sandbox.path("homes/npu-mlir/plugin.so")).unwrap();
    sandbox.check_error(COMPILE, 1, &["npu-mlir/contracts/rtl_facts/facts.json: no such file"]);

    let facts = json!({
        "arrays": [{"name": "mesh", "rows": 8, "cols": 8}],
        "memories": [
            {"name": "scratchpad", "bytes": 32768, "depth": 1024},
            {"name": "accumulator", "bytes": 8192, "depth": 128},
        ],
    });
    sandbox.write("homes/npu-mlir/contracts/rtl_facts/facts.json", facts.to_string());
    let run =
        |target| sandbox.merlin(&format!("run {LENET} --target {target} --input {DIGIT} --require-offload --json -v"));
    let (loaded, linked) = (run("npu"), run("gemmini").exits(0).json());
    assert_contains(&loaded.exits(0).stderr(), &["plugin.so", "clang"]);
    assert_eq!((&loaded.json()["status"], &loaded.json()["outputs"]), (&json!("verified"), &linked["outputs"]));
    assert!(loaded.json()["metrics"]["instructions"].as_u64() > linked["metrics"]["instructions"].as_u64());
}

#[test]
fn a_plugin_in_source_is_built_and_loaded() {
    let mut sandbox = with_home("native_plugin: {cargo: source}");
    sandbox.set("CARGO_TARGET_DIR", sandbox.path("target"));
    sandbox.set("XDG_CACHE_HOME", sandbox.path("cache"));
    let manifest =
        "[package]\nname = 'npu'\nedition = '2021'\n[lib]\npath = 'lib.rs'\ncrate-type = ['cdylib']\n[workspace]";
    sandbox.write("homes/npu-mlir/source/Cargo.toml", manifest);
    let source = "#[no_mangle] extern \"C\" fn merlin_plugin_query() -> &'static [u64; 2] { &[16, 42] }";
    for (source, message) in [
        (source, "but the plugin speaks 42.0; rebuild the plugin"),
        ("", r#"not a plugin: it does not export "merlin_plugin_query""#),
        ("nonsense", "Cargo.toml: the plugin does not build"),
    ] {
        sandbox.write("homes/npu-mlir/source/lib.rs", source);
        assert_contains(&sandbox.merlin(COMPILE).exits(1).stderr(), &[message]);
    }
}

#[test]
fn the_list_shows_which_home_wins_without_loading_any() {
    let sandbox = with_home("native_plugin: {library: absent.so}");
    sandbox.write("homes/mine/contracts/target_contract.yaml", "name: gemmini");
    let expected = json!([
        ["gemmini", "MERLIN_TARGET_PATH", "homes/mine", false],
        ["npu", "MERLIN_TARGET_PATH", "homes/npu-mlir", false],
        ["aie", "bundled", null, false],
        ["atlas", "bundled", null, false],
        ["gemmini", "bundled", null, true],
        ["radiance", "bundled", null, false],
        ["rvv", "bundled", null, false],
    ]);
    let list = sandbox.merlin("target list --json").exits(0).json();
    let rows = list["targets"].as_array().unwrap().iter();
    let rows = rows.map(|row| json!([row["name"], row["origin"], row["home"], row["shadowed"]]));
    assert_eq!(rows.collect::<serde_json::Value>(), expected);
    assert_contains(&sandbox.merlin("target list").exits(0).stdout(), &["hidden by an earlier home"]);
}

#[test]
fn a_broken_home_is_named() {
    for (plugin, message) in [
        ("", "target_contract.yaml: this home has no plugin"),
        ("native_plugin: [", "target_contract.yaml: "),
        ("native_plugin: {library: absent.so}", r#"native_plugin "absent.so": No such file"#),
        ("native_plugin: {library: ../../a.npy}", "it leaves the home"),
        ("native_plugin: {library: contracts/target_contract.yaml}", "cannot load the plugin"),
    ] {
        with_home(plugin).check_error(COMPILE, 1, &["homes/npu-mlir/", message]);
    }
}

#[test]
fn a_search_path_in_doubt_is_refused() {
    let mut sandbox = with_home("");
    sandbox.write("homes/copy/contracts/target_contract.yaml", "name: npu");
    sandbox.check_error(COMPILE, 1, &[r#"homes/copy and homes/npu-mlir are both homes of "npu""#]);
    sandbox.set("MERLIN_TARGET_PATH", "homes/copy:hmoes");
    sandbox.check_error(COMPILE, 1, &["hmoes: No such file", "correct MERLIN_TARGET_PATH"]);
}
