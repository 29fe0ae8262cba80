//! Starts the simulators that are not ours on a core with the chosen VLEN.

use merlin_plugin::Oracle;
use merlin_plugin::external::{ELF, Simulator};
use std::process::{Command, Stdio};

const QEMU: &str = "qemu";
const SPIKE: &str = "spike";
pub const NAMES: [&str; 2] = [QEMU, SPIKE];

pub fn simulator(name: &str, vlen: usize) -> Option<Simulator> {
    match name {
        QEMU => Some(qemu(vlen)),
        SPIKE => Some(spike(vlen)),
        _ => None,
    }
}

fn qemu(vlen: usize) -> Simulator {
    let cpu = format!("rv64,v=true,vext_spec=v1.0,vlen={vlen},elen=64,rvv_ta_all_1s=true,rvv_ma_all_1s=true");
    // The memory is the most that ours has. Without `-icount`, `instret` would read the host's clock.
    let arguments = format!(
        "-machine spike -cpu {cpu} -m 2G -icount shift=0,sleep=off -nodefaults -display none -serial stdio \
         -bios none -kernel {ELF}"
    );
    let install = "install QEMU 7.2 or later (on Debian: sudo apt-get install qemu-system-misc)";
    let mut simulator = functional(QEMU, "qemu-system-riscv64", "MERLIN_RVV_QEMU", &arguments, install);
    let answer = Command::new(&simulator.program).arg("--version").stdin(Stdio::null()).output();
    if answer.is_ok_and(|answer| names_zvfh(&String::from_utf8_lossy(&answer.stdout))) {
        simulator.arguments.iter_mut().filter(|it| **it == cpu).for_each(|cpu| cpu.push_str(",zfh=true,zvfh=true"));
    }
    simulator
}

/// Before 8.2 QEMU knows no such option. 7.2 has f16 vectors all the same.
fn names_zvfh(version: &str) -> bool {
    let numbers = version.strip_prefix("QEMU emulator version ").unwrap_or_default().split('.').take(2);
    numbers.filter_map(|number| number.parse().ok()).collect::<Vec<u32>>() >= vec![8, 2]
}

fn spike(vlen: usize) -> Simulator {
    let install = "build Spike (riscv-isa-sim) from July 2024 or later and put it on PATH";
    functional(SPIKE, "spike", "MERLIN_RVV_SPIKE", &format!("--isa=rv64gcv_zicntr_zvfh_zvl{vlen}b {ELF}"), install)
}

/// A simulator with no model of time. `variable` overrides `program`.
fn functional(kind: &str, program: &str, variable: &str, arguments: &str, install: &str) -> Simulator {
    Simulator {
        oracle: Oracle { kind: kind.into(), derived_from_rtl: false },
        program: merlin_testbed::variable(variable).unwrap_or(program.into()),
        arguments: arguments.split(' ').map(String::from).collect(),
        environment: Vec::new(),
        advice: format!("{install}, or set {variable} to its `{program}`"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_qemu_that_knows_zvfh_is_asked_for_it() {
        let asked = ["7.2.19 (Debian)", "8.1.5", "8.2.2", "10.0.2"]
            .map(|it| super::names_zvfh(&format!("QEMU emulator version {it}")));
        assert_eq!(asked, [false, false, true, true]);
        assert!(!super::names_zvfh("something else 9.9"));
    }
}
