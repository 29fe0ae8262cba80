//! Single-source C++ on the AIE emulator: the examples, the gate, and each way in which a run goes wrong.

use crate::support::*;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

const RUN: &str = "run p.cpp --target aie";

/// Two neighbouring tiles. What follows starts on line 6.
const START: &str = "#include \"aie++.hpp\"
#include <cstdio>
int main() {
  aie::device<aie::npu1> d; auto shim = d.tile<1, 0>(); auto a = d.tile<1, 2>(); auto b = d.tile<1, 3>();
  auto x = a.buffer<int, 8>();
";

fn program(lines: &[&str]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("p.cpp", format!("{START}{}\n}}\n", lines.join("\n")));
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.set("TMPDIR", sandbox.path("tmp"));
    sandbox
}

#[track_caller]
fn check_fails(lines: &[&str], parts: &[&str]) {
    let sandbox = program(lines);
    sandbox.check_error(RUN, 1, parts);
    assert!(sandbox.list("tmp").is_empty());
}

#[test]
fn the_examples_run_and_gate() {
    let sandbox = Sandbox::new();
    sandbox.copy_folder(&repository().join("targets/aie-mlir/examples"), "aie");
    for (name, console) in [
        ("one_tile", "1 + ... + 100 = 5050\n1 + ... + 1024 = 524800\n"),
        ("pipeline", "block 0: 85344\nblock 1: 605536\nblock 2: 1650016\nblock 3: 3218784\n"),
        ("matmul", "512 of 512 values equal the host's product\n"),
    ] {
        let report = sandbox.merlin(&format!("run aie/{name}.cpp --target aie --json")).exits(0).json();
        assert_eq!(
            [&report["status"], &report["console"], &report["oracle"]["kind"]],
            ["verified", console, "emulation"]
        );
        assert_eq!(report["metrics"], serde_json::json!({}));
    }
}

#[test]
fn a_silent_program_is_gated_on_its_buffers() {
    let outcome = program(&["a.program([&] { x[3] = 14; }); d.run();"]).merlin(RUN);
    assert_contains(&outcome.exits(0).stderr(), &["verified: the output on aie (emulation)"]);
}

/// Only extraction sees the macro, so only the extracted core is wrong.
#[test]
fn a_wrong_core_fails_the_gate() {
    let lines = ["a.program([&] { x[3] = 14;", "#ifdef AIE_MARKERS_ONLY", "x[3] = 15;", "#endif", "}); d.run();"];
    check_fails(&lines, &["differs from the plugin's reference", "buffer0 (line 5)[3]: expected 14, actual 15"]);
}

#[test]
fn a_cycle_of_waits_is_a_deadlock_even_of_endless_cores() {
    check_fails(
        &[
            "auto up = a.channel_to<int, 1>(b); auto down = b.channel_to<int, 1>(a);",
            "a.program([&] { for (;;) { auto i = down.in_acquire_release(); auto o = up.out_acquire_release(); } });",
            "b.program([&] { for (;;) { auto i = up.in_acquire_release(); auto o = down.out_acquire_release(); } });",
            "d.run();",
        ],
        &[
            "deadlock",
            "p.cpp:7: tile (1, 2) waits for 1 object of channel1 (line 6) from tile (1, 3), which also waits",
            "p.cpp:8: tile (1, 3) waits for 1 object of channel0 (line 6) from tile (1, 2), which also waits",
        ],
    );
}

#[test]
fn a_core_that_cannot_reach_its_end_is_a_deadlock() {
    check_fails(
        &[
            "auto up = a.channel_to<int, 1>(b, 2); auto in = shim.channel_to<int, 2>(d.tile<2, 2>());",
            "a.program([&] { for (int i = 0; i < 3; ++i) auto o = up.out_acquire_release(); });",
            "d.tile<2, 2>().program([&] { auto i = in.in_acquire_release(2); });",
            "b.program([] {}); d.run();",
        ],
        &[
            "p.cpp:7: tile (1, 2) waits for room for 1 object in channel0 (line 6) to tile (1, 3), which has ended",
            "p.cpp:8: tile (2, 2) waits for 2 objects of channel1 (line 6) from tile (1, 0), where the host sent no more",
        ],
    );
}

#[test]
fn the_host_does_not_wait() {
    let lines =
        ["auto out = a.channel_to<int, 1>(shim); a.program([] {}); d.run(); auto o = out.in_acquire_release();"];
    check_fails(&lines, &["the host acquires 1 object of channel0 (line 6), but the cores have sent it only 0"]);
}

#[test]
fn cores_that_share_a_buffer_without_a_channel_race() {
    check_fails(
        &["a.program([&] { x[1] = 1; });", "b.program([&] { x[2] = x[1]; });", "d.run();"],
        &["a race on byte 4 of buffer0 (line 5)", "p.cpp:6: tile (1, 2) writes it", "p.cpp:7: tile (1, 3) reads it"],
    );
}

#[test]
fn a_channel_orders_its_cores_both_ways_in_every_run() {
    let sandbox = program(&[
        "auto turn = a.channel_to<int, 1>(b, 1);",
        "a.program([&] { for (int i = 0; i < 50; ++i) { auto t = turn.out_acquire_release(); x[0] += 1; } });",
        "b.program([&] { for (;;) { auto t = turn.in_acquire_release(); x[1] += x[0]; } });",
        r#"d.run(); d.run(); std::printf("%d\n", x[1]); return 3;"#,
    ]);
    let report = sandbox.merlin(&format!("{RUN} --json")).exits(3).json();
    assert_eq!([&report["status"], &report["console"]], ["verified", "5050\n"]);
}

#[test]
fn an_access_out_of_bounds_names_its_line() {
    check_fails(
        &["a.program([&] { x[x[0]] = 1; });", "x[0] = 8; d.run();"],
        &["p.cpp:6: tile (1, 2) writes at byte 32 of the 32 in buffer0 (line 5), which is out of bounds"],
    );
}

#[test]
fn a_crash_names_its_tile() {
    check_fails(&["a.program([&] { if (!x[0]) __builtin_trap(); });", "d.run();"], &["tile (1, 2) crashed", "p.cpp:6"]);
}

#[test]
fn an_endless_loop_ends_with_the_time_limit_or_with_merlin() {
    let sandbox = program(&[
        "a.program([&] { for (;;) x[x[0] & 7]++; });",
        r#"std::puts("started"); std::fflush(stdout); d.run();"#,
    ]);
    sandbox.merlin("compile p.cpp --target aie -o p.elf").exits(0);
    let outcome = sandbox.merlin("run p.elf --target aie --timeout 0.2");
    assert_contains(&outcome.exits(1).stderr(), &["the program was stopped", "--timeout"]);
    assert!(sandbox.list("tmp").is_empty() && !runs_from(&sandbox.path("tmp")));

    let mut command = sandbox.command(MERLIN);
    let mut merlin = command.args(["run", "p.elf", "--target", "aie"]).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(merlin.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "started");
    assert!(runs_from(&sandbox.path("tmp")));
    merlin.kill().and(merlin.wait()).unwrap();
    let is_gone = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        !runs_from(&sandbox.path("tmp"))
    };
    assert!((0..1000).any(is_gone) && sandbox.list("tmp").is_empty());
}

fn runs_from(folder: &Path) -> bool {
    let mut programs =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path().join("exe")).ok());
    programs.any(|program| program.starts_with(folder))
}
