//! Compares the estimate with cycle counts from Gemmini's RTL, on the programs of the shared corpus.

use merlin_gemmini_device::Gemmini;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{Machine, Timing};
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;

const FLAGS: &str = "--target=riscv64-unknown-elf -march=rv64gc -mabi=lp64d -mcmodel=medany -O2 -ffreestanding \
                     -fno-math-errno -nostdlib -fuse-ld=lld -I. -T link.ld crt0.S";

type Case = HashMap<String, String>;

#[test]
#[ignore = "needs the shared corpus"]
fn the_estimate_is_close_to_rtl() {
    let folder = PathBuf::from(std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED")).join("corpus/cycles");
    let mut table = csv::Reader::from_path(folder.join("cases.csv")).unwrap();
    let cases = table.deserialize().map(Result::unwrap);
    let programs: Vec<_> = cases.map(|case: Case| (build(&folder, &case), case)).collect();
    assert!(programs.len() >= 52);

    let (mean, worst) = errors(&programs, 30, "rtl_cycles");
    assert!(mean <= 4.0 && worst <= 15.0);
    let (mean, _) = errors(&programs, 100, "rtl_cycles_latency_100");
    assert!(mean <= 6.0);
}

/// Prints each program's error in percent, and returns the mean and the worst.
fn errors(programs: &[(Vec<u8>, Case)], memory_latency: u32, column: &str) -> (f64, f64) {
    let (mut sum, mut worst) = (0.0, 0.0);
    for (elf, case) in programs {
        let (estimated, measured) = (estimate(elf, memory_latency), case[column].parse::<f64>().unwrap());
        let error = 100.0 * (estimated / measured - 1.0);
        println!("{:28} {estimated:8} {measured:8} {error:+6.1}%", case["case"]);
        (sum, worst) = (sum + error.abs(), error.abs().max(worst));
    }
    let mean = sum / programs.len() as f64;
    println!("latency {memory_latency}: mean error {mean:.2}%, worst {worst:.2}%");
    (mean, worst)
}

fn build(folder: &Path, case: &Case) -> Vec<u8> {
    let output = tempfile::tempdir().unwrap();
    let elf = output.path().join("case.elf");
    let llvm = std::env::var_os("MERLIN_LLVM_BIN").map(PathBuf::from).unwrap_or_default();
    let clang = |name| {
        let flags = FLAGS.split(' ').chain(case["flags"].split_whitespace());
        Command::new(llvm.join(name)).args(flags).args([&case["source"], "-o"]).arg(&elf).current_dir(folder).output()
    };
    let built = clang("clang-22").or_else(|_| clang("clang")).expect("clang and lld, on PATH or in MERLIN_LLVM_BIN");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    std::fs::read(elf).unwrap()
}

fn estimate(elf: &[u8], memory_latency: u32) -> f64 {
    let mut machine = Machine::load(elf).unwrap();
    machine.set_timing(Timing { memory_latency });
    let (mut device, mut console) = (Gemmini::new(&Hardware::chipyard_default()), Vec::new());
    assert_eq!(machine.run(&mut device, &mut console, |_, _| ControlFlow::Continue(())).unwrap().code, 0);
    let console = String::from_utf8(console).unwrap();
    console.lines().find_map(|line| line.strip_prefix("METRIC cycles ")).expect("a cycle count").parse().unwrap()
}
