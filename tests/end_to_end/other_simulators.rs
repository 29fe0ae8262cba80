//! `--sim spike`, `verilator` and `cmd:`, with scripts that stand in for those simulators.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::io::Read;
use std::process::Stdio;

const RUN: &str = "run matmul.mlir --target gemmini";
const CHIPYARD_MODEL: &str = "chip yard/sims/verilator/simulator-chipyard.harness-";

/// A simulator that makes `checks` on its arguments, runs the ELF in `$1`, and prints 777 cycles.
fn mock(sandbox: &Sandbox, name: &str, checks: &str) {
    let run = format!(r#"'{MERLIN}' run "$1" --target gemmini | sed 's/^METRIC cycles.*/METRIC cycles 777/'"#);
    sandbox.write_script(name, &format!("{checks}\ntest $# = 1\n{run}"));
}

/// Knows of no installed simulator, and keeps its ELFs in a folder whose name a shell would take apart.
fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    for name in
        ["MERLIN_CHIPYARD", "MERLIN_GEMMINI_SPIKE", "MERLIN_GEMMINI_VERILATOR", "MERLIN_GEMMINI_VERILATOR_CONFIG"]
    {
        sandbox.set(name, "");
    }
    fs::create_dir(sandbox.path("a $b; 'c")).unwrap();
    sandbox.set("TMPDIR", sandbox.path("a $b; 'c"));
    sandbox
}

/// Runs `merlin` on a simulator whose name may have spaces.
fn on(sandbox: &Sandbox, words: &str, simulator: &str) -> Outcome {
    Outcome(sandbox.command(MERLIN).args(words.split_whitespace()).args(["--sim", simulator]).output().unwrap())
}

#[track_caller]
fn check_oracle(sandbox: &Sandbox, flags: &str, simulator: &str, kind: &str, is_rtl: bool) {
    let report = on(sandbox, &format!("{RUN} --json {flags}"), simulator).exits(0).json();
    assert_eq!(report["status"], "verified");
    assert_eq!(report["oracle"], json!({"kind": kind, "derived_from_rtl": is_rtl}));
    assert_eq!(report["metrics"]["cycles"], if is_rtl { json!(777) } else { Value::Null });
}

#[test]
fn a_command_is_rtl_only_if_the_user_says_so() {
    let sandbox = sandbox();
    mock(&sandbox, "my sim", r#"test "$1" = "+load=$2"; shift"#);
    let simulator = "cmd:'./my sim' +load={elf} {elf}";
    check_oracle(&sandbox, "", simulator, "cmd", false);
    check_oracle(&sandbox, "--set rtl=true", simulator, "cmd", true);
    assert!(sandbox.list("a $b; 'c").is_empty());
}

#[test]
fn spike_is_found_as_upstream_finds_it_and_is_never_rtl() {
    let mut sandbox = sandbox();
    let checks = r#"test "$1" = --extension=gemmini; shift"#;
    let library = r#"test "${LD_LIBRARY_PATH%%:*}" = "chip yard/.conda-env/riscv-tools/lib""#;
    mock(&sandbox, "chip yard/.conda-env/riscv-tools/bin/spike", &format!("{library}; {checks}"));
    sandbox.set("MERLIN_CHIPYARD", "chip yard");
    check_oracle(&sandbox, "--set rtl=true", "spike", "spike", false);
    sandbox.set("MERLIN_GEMMINI_SPIKE", "./absent");
    sandbox.check_error(&format!("{RUN} --sim spike"), 1, &["cannot start ./absent", "MERLIN_GEMMINI_SPIKE"]);
}

#[test]
fn spike_is_told_of_a_cpu_with_vectors() {
    let mut sandbox = sandbox();
    let checks = r#"test "$1 $2" = "--isa=rv64gcv_zicntr_zvl256b --extension=gemmini""#;
    sandbox.write_script("spike", &format!("{checks}\n'{MERLIN}' run \"$3\" --target gemmini --set cpu=vector"));
    sandbox.set("MERLIN_GEMMINI_SPIKE", "./spike");
    check_oracle(&sandbox, "--set cpu=vector", "spike", "spike", false);
}

#[test]
fn verilator_is_found_as_upstream_finds_it() {
    let mut sandbox = sandbox();
    let run = format!("{RUN} --sim verilator");
    sandbox.check_error(&run, 1, &["MERLIN_GEMMINI_VERILATOR", "MERLIN_CHIPYARD"]);
    mock(&sandbox, &format!("{CHIPYARD_MODEL}GemminiRocketConfig"), "");
    sandbox.set("MERLIN_CHIPYARD", "chip yard");
    check_oracle(&sandbox, "", "verilator", "verilator", true);
    sandbox.set("MERLIN_GEMMINI_VERILATOR_CONFIG", "Lean");
    sandbox.check_error(&run, 1, &[&format!("cannot start {CHIPYARD_MODEL}Lean")]);
}

#[test]
fn a_run_on_rtl_certifies() {
    let mut sandbox = sandbox();
    mock(&sandbox, "sim", "");
    sandbox.set("MERLIN_GEMMINI_VERILATOR", "./sim");
    let gate = "gate matmul.mlir --target gemmini --tiers L3";
    assert_contains(&sandbox.merlin(gate).exits(0).stdout(), &["1 certified"]);
    sandbox.set("MERLIN_GEMMINI_VERILATOR", "./absent");
    assert_contains(
        &on(&sandbox, &format!("{gate} --set rtl=true"), "cmd:./sim {elf}").exits(0).stdout(),
        &["1 certified"],
    );
    assert_contains(&on(&sandbox, gate, "cmd:./sim {elf}").exits(1).stdout(), &["L3 needs RTL", "--set rtl=true"]);
}

#[test]
fn a_bare_elf_passes_on_its_console_and_status() {
    let sandbox = sandbox();
    sandbox.write("theirs.elf", "their program");
    sandbox.write_script("sim", r#"cat "$1"; echo trouble >&2; exit 7"#);
    let outcome = on(&sandbox, "run theirs.elf --target gemmini", "cmd:./sim {elf}");
    assert_eq!(outcome.exits(7).stdout(), "their program");
    assert_contains(&outcome.stderr(), &["trouble"]);
}

#[test]
fn failures_name_their_cause() {
    let sandbox = sandbox();
    for (simulator, cause) in [
        ("cmd", "pass it {elf}"),
        ("cmd:./sim", "pass it {elf}"),
        ("cmd:'./sim {elf}", "unclosed quote"),
        ("spike:fast", "only `cmd:` takes an argument"),
        ("cmd:./absent {elf}", "cannot start ./absent"),
        ("cmd:sh -c 'echo no licence >&2; exit 3' {elf}", "sh ended with exit status: 3; it said:\nno licence"),
        ("cmd:sh -c 'kill -9 $$' {elf}", "signal: 9"),
        ("cmd:true {elf}", "DONE"),
    ] {
        assert_contains(&on(&sandbox, RUN, simulator).exits(1).stderr(), &[cause]);
    }
}

#[test]
fn a_failed_assertion_is_shown_wherever_and_however_the_simulator_ends() {
    const PLACE: &str = "at LoadController.scala:136 assert(block_stride >= rows)";
    const FAILED: &str = "*** FAILED *** (tohost = 1337)";
    let sandbox = sandbox();
    sandbox.write("theirs.elf", "");
    mock(&sandbox, "sound", "");
    let assertion = format!("echo '[91] %Error: Top.sv:4: Assertion failed'; echo '    {PLACE}'");
    for (script, run, line) in [
        (format!("{assertion}; exit 1"), RUN, PLACE),
        (format!("{assertion}; kill -ABRT $$"), RUN, PLACE),
        (format!("{assertion}; seq 9000; exit 1"), RUN, PLACE),
        (format!("({assertion}; seq 9000) >&2; exit 1"), RUN, PLACE),
        (format!("./sound \"$1\"; printf '{FAILED}'"), RUN, FAILED),
        (format!("echo '{FAILED}'"), "run theirs.elf --target gemmini", FAILED),
        (format!("{assertion}; sleep 100"), "run theirs.elf --target gemmini --timeout 2", PLACE),
        ("echo 'TRAP 2'; seq 9000; exit 99".into(), RUN, "the program said: TRAP 2"),
    ] {
        sandbox.write_script("sim", &script);
        assert_contains(&on(&sandbox, run, "cmd:./sim {elf}").exits(1).stderr(), &[line]);
    }
}

/// Starts a simulator whose child ignores SIGTERM and holds a pipe open, which ends only when that child does.
fn check_nothing_survives(flags: &str, then: &str, kills_merlin: bool, said: &str) {
    let sandbox = sandbox();
    sandbox.write("theirs.elf", "");
    sandbox.run("mkfifo", "alive").exits(0);
    sandbox.write_script("sim", &format!("trap '' TERM; exec 3>alive; (sleep 100; echo survived >&3) & {then}"));
    let mut command = sandbox.command(MERLIN);
    command.args(["run", "theirs.elf", "--target", "gemmini", "--sim", "cmd:./sim {elf}"]);
    let mut merlin = command.args(flags.split_whitespace()).stderr(Stdio::piped()).spawn().unwrap();
    let mut alive = fs::File::open(sandbox.path("alive")).unwrap();
    if kills_merlin {
        merlin.kill().unwrap();
    }
    assert_eq!(alive.read(&mut [0]).unwrap(), 0);
    assert_contains(&Outcome(merlin.wait_with_output().unwrap()).stderr(), &[said]);
}

#[test]
fn the_time_limit_ends_the_whole_group() {
    check_nothing_survives("--timeout 2", "wait", false, "--timeout");
}

#[test]
fn the_group_ends_with_the_simulator_or_with_merlin() {
    check_nothing_survives("", "exit", false, "");
    check_nothing_survives("", "wait", true, "");
}
