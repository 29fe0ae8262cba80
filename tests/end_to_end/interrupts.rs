//! A signal stops what `merlin` started, leaves nothing behind, and is how `merlin` ends.

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

const COMPILE: &str = "compile matmul.mlir --target gemmini";

/// A tool that has a child. Both hold the pipe `alive` open, and the child writes to it if it lives out its time.
const HANG: &str = r#"exec 3>"$ALIVE"; (sleep 30; echo survived >&3) & wait"#;

/// Its LLVM, its Cargo, its `llvm/sim` and the tool of the package `tiles` are this script.
fn with_tools(script: &str) -> Sandbox {
    let mut sandbox = crate::champions::sandbox();
    for tool in ["llvm/clang", "llvm/ld.lld", "llvm/mlir-opt", "llvm/sim", "rust/cargo", "tiles/tools/gemmini-opt"] {
        sandbox.write_script(tool, script);
    }
    sandbox.edit("tiles/manifest.yaml", "tiles/manifest.yaml", "language: python\n", "");
    sandbox.put_on_path(&[&sandbox.path("rust/cargo")]);
    sandbox.write("home/contracts/target_contract.yaml", "name: npu\nnative_plugin: {cargo: plugin}");
    sandbox.write("home/plugin/Cargo.toml", "package.name = 'npu'");
    sandbox.set("MERLIN_TARGET_PATH", "home");
    sandbox.write("theirs.elf", "");
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.run("mkfifo", "alive").exits(0);
    for (variable, name) in
        [("MERLIN_LLVM_BIN", "llvm"), ("TMPDIR", "tmp"), ("ALIVE", "alive"), ("XDG_CACHE_HOME", "rust")]
    {
        sandbox.set(variable, sandbox.path(name));
    }
    sandbox
}

/// Starts a job as a shell would, and returns once a tool has opened the pipe.
fn start(sandbox: &Sandbox, signals: &str, program: &str, words: &str) -> (Child, File) {
    let mut command = sandbox.command("env");
    command.args([signals, program]).args(shlex::split(words).unwrap()).process_group(0);
    let job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (path, (sender, receiver)) = (sandbox.path("alive"), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(File::open(path).unwrap()));
    (job, receiver.recv_timeout(std::time::Duration::from_secs(120)).expect("no tool started"))
}

/// A terminal sends Ctrl-C to the whole job. Any other signal goes to the command alone.
#[track_caller]
fn check(script: &str, program: &str, words: &str, signal: Signal) {
    let sandbox = with_tools(script);
    let before = sandbox.list(".");
    let (job, mut alive) = start(&sandbox, "--default-signal", program, words);
    let send = if signal == Signal::INT { kill_process_group } else { kill_process };
    send(Pid::from_child(&job), signal).unwrap();
    let outcome = Outcome(job.wait_with_output().unwrap());
    assert_eq!(outcome.0.status.signal(), Some(signal.as_raw()), "{}", outcome.stderr());
    assert_eq!(outcome.stdout() + &outcome.stderr(), "");
    assert_eq!(alive.read(&mut [0]).unwrap(), 0, "a process outlived {words}");
    assert_eq!((sandbox.list("."), sandbox.list("tmp")), (before, [].into()));
}

#[test]
fn a_compile_stops_with_its_tools() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        check(&format!("mktemp; {HANG}"), MERLIN, COMPILE, signal);
    }
}

#[test]
fn a_tool_that_ignores_the_request_is_killed() {
    check(&format!("trap '' INT TERM; {HANG}"), MERLIN, COMPILE, Signal::TERM);
}

#[test]
fn an_outside_simulator_stops() {
    check(HANG, MERLIN, "run theirs.elf --target gemmini --sim 'cmd:llvm/sim {elf}'", Signal::INT);
}

#[test]
fn a_packages_tool_stops() {
    check(HANG, MERLIN, &format!("{COMPILE} --backend tiles"), Signal::INT);
}

#[test]
fn a_time_limit_stops_all_that_a_packages_tool_started() {
    let sandbox = with_tools(HANG);
    let words = format!("{COMPILE} --backend tiles --timeout 5");
    let (job, mut alive) = start(&sandbox, "--default-signal", MERLIN, &words);
    assert_contains(&Outcome(job.wait_with_output().unwrap()).exits(1).stderr(), &["stopped at its time limit"]);
    assert_eq!(alive.read(&mut [0]).unwrap(), 0, "a process outlived the limit");
}

#[test]
fn the_build_of_a_plugin_stops() {
    check(HANG, MERLIN, "target build npu", Signal::TERM);
}

#[test]
fn a_gate_records_nothing() {
    check(HANG, MERLIN, "gate matmul.mlir --target gemmini --record record.json --junit gate.xml", Signal::INT);
}

#[test]
fn gemmini_opt_stops_with_mlir_opt() {
    let words = "examples/dialect/linalg-product.mlir --canonicalize -o out.mlir";
    check(HANG, GEMMINI_OPT, words, Signal::TERM);
}

#[test]
fn a_signal_that_nohup_ignores_stays_ignored() {
    let sandbox = with_tools(HANG);
    let (mut job, _alive) = start(&sandbox, "--ignore-signal=HUP", MERLIN, COMPILE);
    for signal in [Signal::HUP, Signal::TERM] {
        kill_process(Pid::from_child(&job), signal).unwrap();
    }
    assert_eq!(job.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
}
