//! Compiling through a champion package: `tests/packages/tiles`, which writes Gemmini instructions by hand.

use crate::support::*;

const HOME: &str = "out/build/generated/gemmini";
const RUN: &str = "run matmul.mlir --target gemmini";
const TOOL: &str = "tiles/tools/gemmini-opt";

/// A sandbox with the package in `tiles`, and `ragged.mlir`, whose every extent is more than one tile.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_folder(&repository().join("tests/packages/tiles"), "tiles");
    sandbox.edit("matmul.mlir", "ragged.mlir", "3x2x", "37x21x");
    sandbox.edit("ragged.mlir", "ragged.mlir", "2x3x", "18x37x");
    sandbox.edit("ragged.mlir", "ragged.mlir", "2x2x", "18x21x");
    sandbox
}

/// Makes `tiles` a repository and fetches it. `more` is added to the bundled contract.
fn fetch(sandbox: &Sandbox, more: &str) {
    let mut contract: serde_yaml::Mapping =
        serde_yaml::from_str(include_str!("../../targets/gemmini-mlir/contracts/target_contract.yaml")).unwrap();
    contract.remove("native_plugin");
    contract.extend(serde_yaml::from_str::<serde_yaml::Mapping>(more).unwrap());
    sandbox.commit("tiles", &[("contracts/target_contract.yaml", &serde_yaml::to_string(&contract).unwrap())]);
    sandbox.fetch("gemmini --url tiles").exits(0);
}

fn change(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    sandbox.edit(file, file, from, to);
}

#[test]
fn a_fetched_champion_compiles_by_each_kernel_abi() {
    const VERSION_2: &str = "harness_abi: {version: 2, kind: logical_pointer, entry_symbol: gemmini_kernel}";
    for (abi, contract) in [("padded", "{}"), ("whole_program", "{}"), ("dense", VERSION_2)] {
        let sandbox = sandbox();
        change(&sandbox, "tiles/payload/knobs.json", "padded", abi);
        fetch(&sandbox, contract);
        let outcome = sandbox.merlin("run ragged.mlir --target gemmini --json");
        let report = outcome.exits(0).json();
        assert_eq!((&report["status"], &report["package"]["id"]), (&"verified".into(), &"tiles".into()), "{abi}");
        // Three to set up, six for each of 12 tile products, and four stores.
        assert_eq!(report["metrics"]["accelerator_instructions"], 3 + 6 * 12 + 4);
        assert_eq!((report["metrics"].get("macs_on_accelerator"), outcome.stderr().as_str()), (None, ""));
    }
}

#[test]
fn the_inputs_of_every_sample_reach_the_kernel() {
    let sandbox = sandbox();
    sandbox.write_npy("two.npy", &[2, 2, 3], &[0i8, 0, 0, 0, 0, 0, 1, 2, 3, -60, -57, -128]);
    sandbox.write_npy("w.npy", &[2, 3, 2], &[9i8, 9, 9, 9, 9, 9, 1, 2, -1, 0, -1, 2]);
    sandbox.merlin(&format!("{RUN} --backend tiles --input W=w.npy --input A=two.npy --save results")).exits(0);
    assert_eq!(sandbox.read_npy::<i32>("results/output_0.npy").1, [[0; 4], PRODUCT].concat());
}

#[test]
fn a_whole_program_is_warmed_up() {
    // Only the second call of this kernel does anything.
    let first_call_returns = r#""%flag = llvm.mlir.addressof @called : !llvm.ptr", "%again = llvm.load %flag : !llvm.ptr -> i1",
        "%yes = llvm.mlir.constant(true) : i1", "llvm.store %yes, %flag : i1, !llvm.ptr",
        "llvm.cond_br %again, ^work, ^skip", "^skip:", "llvm.return", "^work:", *lines"#;
    for (abi, status) in [("whole_program", 0), ("padded", 1)] {
        let sandbox = sandbox();
        change(&sandbox, "tiles/payload/knobs.json", "padded", abi);
        change(&sandbox, TOOL, "*lines", first_call_returns);
        change(&sandbox, TOOL, "[f\"llvm.func", "[\"llvm.mlir.global internal @called(false) : i1\", f\"llvm.func");
        let report = sandbox.merlin(&format!("{RUN} --backend tiles --json")).exits(status).json();
        assert_eq!(report["status"], ["verified", "mismatch"][status as usize]);
    }
}

#[test]
fn wrong_values_fail_the_gate() {
    let sandbox = sandbox();
    let gate = "gate ragged.mlir --target gemmini --backend tiles --json";
    let record = sandbox.merlin(gate).exits(0).json();
    assert_eq!((&record["package"], &record["cases"][0]["instruction_classes"]["MVOUT"]), (&"tiles".into(), &4.into()));
    change(&sandbox, TOOL, "ADD if p else 0", "0");
    assert_eq!(sandbox.merlin(gate).exits(1).json()["status"], "failed");
}

#[test]
fn what_the_package_cannot_take_names_the_way_out() {
    let sandbox = sandbox();
    fetch(&sandbox, "{}");
    sandbox.edit("matmul.mlir", "relu.mlir", "epilogue = []", "epilogue = [\"relu\"]");
    for (words, cause) in [
        (format!("compile {LENET}"), "merlin_iface cannot express"),
        ("compile relu.mlir".into(), "declines it: only one plain int8 matmul"),
        ("compile matmul.mlir --emit c".into(), "makes no c"),
        ("compile matmul.mlir --require-offload".into(), "--require-offload cannot be checked"),
    ] {
        sandbox.check_error(&format!("{words} -t gemmini"), 1, &["package tiles", cause, "--backend bundled"]);
    }
    let report = sandbox.merlin("run relu.mlir -t gemmini --backend bundled --json").exits(0).json();
    assert_eq!((report.get("package"), &report["metrics"]["macs_on_accelerator"]), (None, &12.into()));
}

#[test]
fn a_broken_package_is_named() {
    const MAIN: &str = "    main(*sys.argv[1:])";
    for (file, from, to, flags, cause) in [
        (TOOL, MAIN, "    sys.exit('no licence')", "", "`parse` failed (exit status: 1)\n  no licence"),
        (TOOL, MAIN, "    import time; time.sleep(600)", "--timeout 0.2", "`parse` was stopped at its time limit"),
        (TOOL, MAIN, "    pass", "", "left no readable {output_json}"),
        (TOOL, "json.dumps(", "str(", "", "its command buffer"),
        (TOOL, "\"i32\", \"output\"", "\"i8\", \"output\"", "", "has \"Y\" as i8[2, 2], but the program has i32[2, 2]"),
        (TOOL, "llvm.return", "llvm.nonsense", "", "llvm.nonsense"),
        (TOOL, "@gemmini_kernel", "@other", "", "undefined symbol: gemmini_kernel"),
        ("tiles/manifest.yaml", "tools/", "../tools/", "", "not a path inside the package"),
        ("tiles/manifest.yaml", "tools/", "lost/", "", "`entrypoints.tool` names no file"),
        ("tiles/manifest.yaml", "  parse:", "  other:", "", "no command `parse`"),
    ] {
        let sandbox = sandbox();
        change(&sandbox, file, from, to);
        let error = sandbox.merlin(&format!("{RUN} --backend tiles {flags}")).exits(1).stderr();
        assert_contains(&error, &["package tiles", cause, "--backend bundled"]);
    }
}

#[test]
fn a_tool_is_built_once_for_its_sources() {
    let sandbox = sandbox();
    let build = "build:\n  configure: [sh, -c, 'echo >> build/log']\n  \
                 command: [cp, '{package}/tools/gemmini-opt', build/opt]\n  tool_output: build/opt\ncommands:";
    change(&sandbox, "tiles/manifest.yaml", "commands:", build);
    let builds_after_a_run = || {
        sandbox.merlin(RUN).exits(0);
        sandbox.read(&format!("{HOME}/build/log")).len()
    };
    fetch(&sandbox, "{}");
    assert_eq!([builds_after_a_run(), builds_after_a_run()], [1, 1]);
    change(&sandbox, TOOL, "DIM = 16", "DIM = 0x10");
    fetch(&sandbox, "{}");
    assert_eq!(builds_after_a_run(), 2);
}

#[test]
fn a_package_with_no_commands_leaves_the_work_to_the_bundled_backend() {
    let sandbox = sandbox();
    sandbox.write("tiles/manifest.yaml", "target: gemmini\npackage_id: hand_v0\n");
    fetch(&sandbox, "{}");
    let outcome = sandbox.merlin(RUN);
    assert_contains(&outcome.exits(0).stderr(), &["package hand_v0 has no commands, so the bundled backend compiles"]);
    assert_contains(&outcome.stdout(), &["12 of 12 MACs on gemmini"]);
}

#[test]
fn an_untrusted_package_never_runs() {
    let mut sandbox = sandbox();
    change(&sandbox, TOOL, "DIM = 16", "DIM = 16; open('ran', 'w')");
    fetch(&sandbox, "{}");
    sandbox.set("XDG_STATE_HOME", sandbox.path("another user"));
    sandbox.check_error(RUN, 1, &["package tiles", "merlin target trust gemmini", "--backend bundled"]);
    sandbox.merlin(&format!("{RUN} --backend bundled")).exits(0);
    assert!(!sandbox.list(HOME).contains("ran"));
    sandbox.merlin("target trust gemmini").exits(0);
    sandbox.merlin(RUN).exits(0);
    assert!(sandbox.list(HOME).contains("ran"));
}
