//! The example plugin in plain C: as it is, and with one fault at a time.

use crate::support::*;
use std::process::Command;

const SOURCE: &str = "home/src/plugin.c";
const LIBRARY: &str = "home/plugin.so";
const RUN: &str = "run matmul.mlir --target plainc --input W=w.npy --input A=a.npy";

/// Copies the example to `home`, edits its source, and builds it as its README says.
fn built(edits: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_folder(&repository().join("examples/plainc-mlir"), "home");
    sandbox.write("home/src/merlin_plugin.h", include_str!("../../core/plugin/include/merlin_plugin.h"));
    for (from, to) in edits {
        sandbox.edit(SOURCE, SOURCE, from, to);
    }
    let make = Command::new("make").arg("--always-make").current_dir(sandbox.path("home")).output().unwrap();
    let warnings = String::from_utf8_lossy(&make.stderr);
    assert!(make.status.success() && (!edits.is_empty() || !warnings.contains("src/")), "{warnings}");
    sandbox
}

pub fn on_path(edits: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = built(edits);
    sandbox.set("MERLIN_TARGET_PATH", "home");
    sandbox
}

#[test]
fn it_is_fetched_loaded_and_gated() {
    let sandbox = built(&[]);
    sandbox.commit("home", &[]);
    sandbox.fetch("plainc --url home").exits(0);
    assert_eq!(
        sandbox.merlin(&format!("{RUN} --require-offload --save y --json")).exits(0).json()["status"],
        "verified"
    );
    assert_eq!(sandbox.read_npy::<i32>("y/output_0.npy"), (vec![2, 2], PRODUCT.into()));
    sandbox.merlin("contract validate home").exits(0);
    sandbox.merlin("gate matmul.mlir --target plainc").exits(0);
    sandbox.merlin("target test plainc").exits(0);
}

#[test]
fn it_finds_constants_inputs_and_results_under_any_name() {
    let sandbox = on_path(&[]);
    let product =
        |lhs, rhs, dst| serde_json::json!({"opcode": "CONTRACT", "operands": {"lhs": lhs, "rhs": rhs, "dst": dst}});
    let buffer = serde_json::json!({
        "abi_version": "0.2",
        "target": "plainc",
        "tensors": {
            "y \"1\"": {"shape": [2, 2], "dtype": "i32", "role": "output"},
            "w]": {"shape": [3, 2], "dtype": "i8", "role": "constant", "data": [[1, 2], [-1, 0], [-1, 2]]},
            "a\\": {"shape": [2, 3], "dtype": "i8", "role": "input"},
            "b": {"shape": [3, 2], "dtype": "i8", "role": "input"},
            "z": {"shape": [3, 3], "dtype": "i32", "role": "output"},
        },
        "commands": [product("a\\", "w]", "y \"1\""), product("b", "a\\", "z")],
    });
    sandbox.write("two.json", buffer.to_string());
    sandbox.merlin("run two.json --target plainc --input a.npy --input w.npy --save y").exits(0);
    assert_eq!(sandbox.read_npy::<i32>("y/output_0.npy").1, PRODUCT);
}

#[test]
fn it_refuses_what_it_cannot_compute() {
    let sandbox = on_path(&[]);
    sandbox.check_error(&format!("run {LENET} --target plainc"), 1, &["is not a matmul, and plainc only multiplies"]);
    sandbox.edit("matmul.mlir", "relu.mlir", "epilogue = []", r#"epilogue = ["relu"]"#);
    sandbox.check_error("run relu.mlir --target plainc", 1, &[r#"relu.mlir: "Y" has an epilogue"#]);
}

#[test]
fn a_library_that_breaks_the_abi_is_named() {
    for (from, to, message) in [
        ("= MERLIN_ABI_MAJOR", "= 2", "but the plugin speaks 2.3; rebuild the plugin"),
        ("return &api;", "return NULL;", "which the plugin declines"),
        ("*merlin_plugin_query", "*query", r#"it does not export "merlin_plugin_query""#),
        ("(void)host_major,", "void absent(void); absent();", "undefined symbol: absent"),
    ] {
        on_path(&[(from, to)]).check_error(RUN, 1, &[LIBRARY, message]);
    }
}

#[test]
fn a_library_cut_anywhere_is_named() {
    let sandbox = on_path(&[]);
    let mut whole = sandbox.read(LIBRARY);
    let check = |bytes: &[u8]| {
        sandbox.write(LIBRARY, bytes);
        sandbox.check_error(RUN, 1, &[LIBRARY, "the library is truncated"]);
    };
    for size in [0, 3, 64, 1024, 4096, whole.len() / 2, whole.len() - 1] {
        check(&whole[..size]);
    }
    // With `e_shoff` cleared there is no table of sections to miss, and only the segments show the cut.
    whole[40..48].fill(0);
    check(&whole[..1024]);
}

#[test]
fn malformed_output_is_named() {
    for (from, to, message) in [
        (r#"[\"builtin\"]}"#, "[", "plainc plugin broke in `describe`: its reply is malformed: EOF"),
        ("call->reply(call, &message);", "", "plainc plugin broke in `describe`: it returned neither a reply nor"),
        (".compile = compile,", "", "plainc plugin has no `compile` stage"),
        (
            r#"contents\": 0"#,
            r#"contents\": 7"#,
            "plainc plugin broke in `compile`: its reply is malformed: there is no blob 7",
        ),
        (r#"command\": %zu"#, r#"command\": 9%zu"#, "a layer refers to a command that the program does not have"),
        (r#"\"exit_status\": 0"#, r#"\"layers\": [{}, {}]"#, "plainc plugin broke in `run`: its reply is malformed"),
        (r#"" %" PRId32"#, r#"" x%" PRId32"#, "cannot read what the plainc plugin's run printed: console line 1"),
    ] {
        on_path(&[(from, to)]).check_error(RUN, 1, &[message]);
    }
}

#[test]
fn a_gate_that_approves_wrong_values_is_overruled() {
    let approve =
        r#"static MerlinError *gate(const MerlinCall *call) { return reply(call, "{\"mismatches\": []}", NULL); }"#;
    let lenient = [("/* ---- The table ---- */", approve), (".run = run,", ".run = run, .gate = gate,")];
    on_path(&lenient).merlin(RUN).exits(0);
    let wrong = on_path(&[lenient[0], lenient[1], ("uint32_t sum = 0;", "uint32_t sum = 1;")]);
    assert_contains(
        &wrong.merlin(RUN).exits(1).stderr(),
        &["differ from the reference", "Y[0, 0]: expected -4, actual -3"],
    );
}
