//! A kernel that is right in the simulator and left to chance on hardware.

use crate::support::*;

/// C for one of Gemmini's instructions.
fn command(funct: u8, rs1: &str, rs2: &str) -> String {
    format!(r#"__asm__ volatile(".insn r 0x7b, 3, {funct}, x0, %0, %1" :: "r"({rs1}), "r"({rs2}));"#)
}

/// Each layer first stores a zero, and reads it back with no fence.
fn unfenced() -> Sandbox {
    let element = "0x1000100000000";
    let commands = [(0, "0x10001", "0"), (0, "2", "0"), (2, "0", element), (3, "&byte", element)];
    let commands = commands.map(|(funct, rs1, rs2)| command(funct, rs1, rs2)).concat();
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with(&format!("static volatile char byte; {commands} (void)byte;"));
    sandbox
}

#[track_caller]
fn check_names_both(text: &str) {
    let line = text.lines().find(|line| line.starts_with("hazard: the CPU's load at pc 0x"));
    let parts = ["before the mvout at pc 0x", "(layer0_matmul+", "put a fence between them"];
    assert_contains(line.unwrap_or_else(|| panic!("no hazard in:\n{text}")), &parts);
}

#[test]
fn a_hazard_fails_a_run_whose_values_are_right() {
    let sandbox = unfenced();
    for flags in ["", "--no-verify", "--set timing=off"] {
        let outcome = sandbox.merlin(&format!("run matmul.mlir --target gemmini --json {flags}"));
        check_names_both(&outcome.exits(1).stderr());
        let report = outcome.json();
        assert!(report["status"] == "hazard" && report["mismatches"].is_null(), "{report}");
        check_names_both(report["hazards"][0].as_str().unwrap());
    }
}

#[test]
fn a_hazard_fails_the_gate() {
    let outcome = unfenced().merlin("gate matmul.mlir --target gemmini");
    assert_contains(&(outcome.exits(1).stdout() + &outcome.stderr()), &["hazard: the CPU's load"]);
}

#[test]
fn the_hazards_of_a_finished_program_go_to_standard_error() {
    let sandbox = unfenced();
    sandbox.merlin("compile matmul.mlir --target gemmini -o racy.elf").exits(0);
    let outcome = sandbox.merlin("run racy.elf --target gemmini");
    check_names_both(&outcome.exits(1).stderr());
    assert!(!outcome.stdout().contains("hazard"));
}

#[test]
fn a_row_out_of_range_stops_the_program_with_a_hazard() {
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with(&command(2, "0", "0x1000100100000"));
    let parts = ["\nhazard: the mvin at pc 0x", "(layer0_matmul+", "scratchpad row 1048576 is out of range"];
    sandbox.check_error("run matmul.mlir --target gemmini", 1, &parts);
}

#[test]
fn an_assertion_of_the_hardware_fails_a_run_whose_values_are_right() {
    let mut sandbox = Sandbox::new();
    sandbox.begin_layers_with(&(command(0, "0x10001", "0") + &command(2, "0", "0x2000100000000")));
    let outcome = sandbox.merlin("run matmul.mlir --target gemmini");
    assert_contains(&outcome.exits(1).stderr(), &["hazard: the mvin at pc 0x", "assert(block_stride >= rows)"]);
}
