//! Finds the simulators that are not ours, where upstream Merlin and Chipyard put them.

use merlin_plugin::external::{ELF, Simulator};
use merlin_plugin::{Context, Error, Oracle, Result};
use merlin_testbed::variable;
use std::path::PathBuf;

const SPIKE: &str = "spike";
const VERILATOR: &str = "verilator";
pub const NAMES: [&str; 2] = [SPIKE, VERILATOR];

const CHIPYARD: &str = "MERLIN_CHIPYARD";

/// `vlen` is that of the CPU's vector unit, if it has one.
pub fn simulator(context: &Context, name: &str, vlen: Option<usize>) -> Option<Result<Simulator>> {
    match name {
        SPIKE => Some(Ok(spike(vlen))),
        VERILATOR => Some(verilator(context)),
        _ => None,
    }
}

fn spike(vlen: Option<usize>) -> Simulator {
    let isa = vlen.map(|vlen| format!("--isa=rv64gcv_zicntr_zvl{vlen}b"));
    let tools = variable(CHIPYARD).map(|root| PathBuf::from(root).join(".conda-env/riscv-tools"));
    let program = variable("MERLIN_GEMMINI_SPIKE").or_else(|| Some(tools.as_ref()?.join("bin/spike").into()));
    // Spike loads libgemmini.so by name.
    let libraries = tools.map(|tools| {
        let folders: Vec<_> = [tools.join("lib").into()].into_iter().chain(variable("LD_LIBRARY_PATH")).collect();
        ("LD_LIBRARY_PATH", folders.join(":".as_ref()))
    });
    Simulator {
        oracle: Oracle { kind: SPIKE.into(), derived_from_rtl: false },
        program: program.unwrap_or(SPIKE.into()),
        arguments: isa.into_iter().chain(["--extension=gemmini".into(), ELF.into()]).collect(),
        environment: libraries.into_iter().collect(),
        advice: format!("set MERLIN_GEMMINI_SPIKE to a Spike that has libgemmini, or {CHIPYARD} to a Chipyard"),
    }
}

fn verilator(context: &Context) -> Result<Simulator> {
    let advice = format!("set MERLIN_GEMMINI_VERILATOR to a built simulator, or {CHIPYARD} to a Chipyard that has one");
    let in_chipyard = || {
        let declared = context.target.contract["runtime"]["rtl_sim_config"].as_str().unwrap_or("GemminiRocketConfig");
        let mut program = variable(CHIPYARD)?;
        program.push("/sims/verilator/simulator-chipyard.harness-");
        program.push(variable("MERLIN_GEMMINI_VERILATOR_CONFIG").unwrap_or(declared.into()));
        Some(program)
    };
    let program = variable("MERLIN_GEMMINI_VERILATOR").or_else(in_chipyard);
    Ok(Simulator {
        oracle: Oracle { kind: VERILATOR.into(), derived_from_rtl: true },
        program: program.ok_or_else(|| Error::failed(format!("no Verilator model of Gemmini is known; {advice}")))?,
        arguments: vec![ELF.into()],
        environment: Vec::new(),
        advice,
    })
}
