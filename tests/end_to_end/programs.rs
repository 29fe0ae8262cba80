//! Whole programs: Gemmini's, written in its dialect, and those of a plugin that claims a language of its own.

use crate::c_plugin::on_path;
use crate::support::*;
use serde_json::json;

const LAYER: &str = "examples/dialect/layer.mlir";
const RUN: &str = "run p.mlir --target gemmini";
const PRINTED: &str = "7 -1 \n-16 11 \n8 1 \n0 13 \n";

/// A sandbox with a `p.mlir` that prints a line and then runs `body`.
fn with_main(result: &str, body: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.mlir", format!("func.func @main() -> ({result}) {{\nvector.print str \"begun\\n\"\n{body}\n}}"));
    sandbox
}

#[test]
fn the_console_is_standard_output_however_the_file_was_saved() {
    let sandbox = Sandbox::new();
    let text = sandbox.text(LAYER);
    sandbox.write("my \"é\" layer.MLIR", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let outcome = sandbox.run_with(MERLIN, ["run", "my \"é\" layer.MLIR", "--target", "gemmini"]);
    assert_eq!(outcome.exits(0).stdout(), PRINTED);
    assert_contains(&outcome.stderr(), &["ran: the output on gemmini (builtin) was not compared", "estimated cycles"]);
}

#[test]
fn json_is_one_object_and_the_options_apply() {
    let sandbox = Sandbox::new();
    let words = format!("run {LAYER} --target gemmini --json --set dim=4 --set loops=cisc --set isa=0.7 --dump-dir d");
    let report = sandbox.merlin(&words).exits(0).json();
    assert_eq!(
        [&report["status"], &report["console"], &report["hazards"]],
        [&json!("ran"), &json!(PRINTED), &json!([])]
    );
    assert_eq!(sandbox.list("d"), ["00-parse.mlir", "01-lower-gemmini.mlir"].map(String::from).into());
}

#[test]
fn the_result_of_main_is_the_exit_status() {
    for (ty, value, status) in [("i8", -2, 254), ("i64", 256, 255)] {
        let sandbox = with_main(ty, &format!("%status = arith.constant {value} : {ty}\nreturn %status : {ty}"));
        assert_eq!(sandbox.merlin("compile p.mlir --target gemmini --run builtin").exits(status).stdout(), "begun\n");
        assert_eq!(sandbox.merlin("run p.elf --target gemmini").exits(status).stdout(), "begun\n");
    }
}

#[test]
fn a_program_that_goes_wrong_is_stopped_and_keeps_what_it_printed() {
    let wild = "%bits = arith.constant 64 : i64\n%p = llvm.inttoptr %bits : i64 to !llvm.ptr
                llvm.store %bits, %p : i64, !llvm.ptr\nreturn";
    let deep = "%big = memref.alloca() : memref<9000000xi8>\n%one = arith.constant 1 : i8
                affine.store %one, %big[0] : memref<9000000xi8>\ngemmini.print %big : memref<9000000xi8>\nreturn";
    let endless = "cf.br ^again\n^again:\ngemmini.fence\ncf.br ^again";
    let outcome = |body| with_main("", body).merlin("run p.mlir --target gemmini --timeout 1");
    for (body, message) in [(wild, "8-byte store at 0x40 is outside memory"), (endless, "raise it with --timeout")] {
        let outcome = outcome(body);
        assert_eq!(outcome.exits(1).stdout(), "begun\n");
        assert_contains(&outcome.stderr(), &["error: p.mlir: pc ", message]);
    }
    assert_contains(&outcome(deep).exits(1).stderr(), &["at 0x7f", "is outside memory"]);
}

#[test]
fn a_hazard_fails_a_program_and_its_executable() {
    let body = "%row = memref.alloc() : memref<1x16xi8>\n%at = arith.constant 16 : i64\ngemmini.config_st %at : i64
                gemmini.mvout %row %at : memref<1x16xi8> i64\nreturn";
    let sandbox = with_main("", body);
    sandbox.merlin("compile p.mlir --target gemmini -o p.elf").exits(0);
    for program in ["p.mlir", "p.mlir --no-verify", "p.elf"] {
        let outcome = sandbox.merlin(&format!("run {program} --target gemmini --json"));
        assert_contains(&outcome.exits(1).stderr(), &[outcome.json()["hazards"][0].as_str().unwrap()]);
        assert_eq!(outcome.json()["status"], "hazard");
    }
}

#[test]
fn mistakes_name_their_line_or_flag() {
    let sandbox = with_main("", "gemmini.flush %missing : i64\nreturn");
    // The first use of the dialect may build it, and say so.
    sandbox.merlin(&format!("compile {LAYER} --target gemmini --emit mlir -o -")).exits(0);
    sandbox.check_error(RUN, 1, &["p.mlir:3:15: use of undeclared SSA value"]);
    with_main("", &"scf.execute_region {".repeat(20_000)).check_error(RUN, 1, &["p.mlir:3: brackets nest deeper"]);
    for flag in ["--input a.npy", "--save y", "--require-offload", "--csv t.csv", "--dim n=1", "--layer x"] {
        let name = flag.split(' ').next().unwrap();
        sandbox.check_error(&format!("{RUN} {flag}"), 2, &["is a whole program", name]);
    }
    sandbox.check_error("compile p.mlir --target gemmini --emit c", 2, &["choose from: elf, mlir, llvm, asm"]);
    assert_contains(&sandbox.merlin("gate p.mlir --target gemmini").exits(1).stdout(), &["`merlin run` runs it"]);
}

/// The plain C plugin, which now claims `.x` and `.mlir` files. Its empty tape prints only `DONE`.
fn claiming(claim: serde_json::Value, reference: &str) -> Sandbox {
    let claim = claim.to_string();
    let stages = format!(
        r#"static MerlinError *claim(const MerlinCall *call) {{ return reply(call, {claim:?}, NULL); }}
           static MerlinError *translate(const MerlinCall *call) {{
               MerlinBytes file = bytes_of(json_is(json_get(request(call), "kind"), "ast") ? "a tree" : "");
               return reply(call, "{{\"contents\": 0}}", &file);
           }}
           static MerlinError *reference(const MerlinCall *call) {{
               print(call->host, {reference:?});
               return reply(call, "{{}}", NULL);
           }}"#
    );
    let sandbox = on_path(&[
        ("/* ---- The table ---- */", &stages),
        (".run = run,", ".run = run, .claim = claim, .translate = translate, .reference = reference,"),
        (r#"\"simulators\":"#, r#"\"claims\": [\"x\", \"mlir\"], \"simulators\":"#),
    ]);
    sandbox.write("p.x", "");
    sandbox
}

#[test]
fn the_host_compares_with_a_reference_that_the_plugin_supplies() {
    let claim = json!({"whole": true, "reference": "the source run by hand"});
    let right = claiming(claim.clone(), "DONE\n");
    let report = right.merlin("run p.x --target plainc --json").exits(0).json();
    assert_eq!([&report["status"], &report["plugin_reference"]], ["verified", "the source run by hand"]);
    assert_eq!(right.merlin("run p.x --target plainc --json --no-verify").exits(0).json()["status"], "ran");
    assert_contains(
        &claiming(claim, "UNDONE\n").merlin("run p.x --target plainc").exits(1).stderr(),
        &["differs from the plugin's reference", r#"line 1: expected "UNDONE\n", actual "DONE\n""#],
    );
}

#[test]
fn a_source_with_a_command_buffer_may_have_forms_of_its_own_and_print_its_results() {
    let sandbox = claiming(json!({"emits": ["ast"], "prints_results": true}), "");
    assert_eq!(sandbox.merlin("compile p.x --target plainc --emit ast -o -").exits(0).stdout(), "a tree");
    let words = "compile matmul.mlir --target plainc --emit ast --run builtin --input W=w.npy --input A=a.npy";
    assert_contains(&sandbox.merlin(words).exits(0).stdout(), &["  -4 8\n  125 -376\n", "verified"]);
    assert_eq!(sandbox.read("matmul.ast"), b"a tree");
}
