//! Compiles a lowered program for one Radiance cluster, with stock LLVM.
//!
//! All sixteen warps run each layer, with barriers between its steps. They compute only on shared memory, where small
//! tensors stay from one layer to the next. Two warps of each core bring in the rest, a tile at a time.

mod array;
mod executable;
mod loops;
mod residence;
mod transcode;
mod transfer;

pub use executable::{DONE, Executable, silenced};

use merlin_buffer::{Op, Verified};
use merlin_codegen::ir::Team;
use merlin_codegen::{Cpu, Kernel, KernelBuilder, LayerError, Placement, ToolchainError};
use merlin_radiance_hardware::{CORES, LANES, STREAMING_WARPS, WARPS};
use residence::Residence;

/// Zicond keeps most selects from becoming branches. Muon lacks it, so the transcoder spells it out.
const MUON: Cpu = Cpu {
    triple: "riscv32-unknown-elf",
    abi: "ilp32",
    arch: "rv32im_zfinx_zicond",
    tune: "generic-rv32",
    level: 2,
    auto_vectorise: false,
    header: None,
};

const EVERYONE: Team = Team { warps: CORES * WARPS, all_warps: CORES * WARPS, lanes: LANES };
/// The warps that may load from global memory.
const MOVERS: Team = Team { warps: CORES * STREAMING_WARPS, ..EVERYONE };

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Layer(#[from] LayerError),
    #[error("its tensors take {0} MiB, which is more than Muon's 32-bit addresses leave room for; split the model")]
    TooLarge(usize),
    /// LLVM's code breaks one of the rules that lanes in lockstep need.
    #[error("{function}: LLVM gave code that Muon cannot run: {cause}; use LLVM 22, or report this")]
    Unsuitable { function: String, cause: String },
    #[error(transparent)]
    Toolchain(#[from] ToolchainError),
}

/// A kernel, and what building it has to know.
struct Compiled {
    kernel: Kernel,
    /// Whether some layer computes in f64 or divides in 64 bits.
    is_wide: bool,
}

/// `stack_bytes` at the top of shared memory are left alone.
fn compile(program: &Verified, stack_bytes: usize) -> Result<Compiled, LayerError> {
    let (residence, mut notes) = (Residence::plan(program, stack_bytes), std::collections::HashMap::new());
    let mut is_wide = false;
    let builder = KernelBuilder::new(program, Vec::new()).sharing_functions().copying_with(transfer::copy_global);
    let mut kernel = builder.build("kernel", |layer| {
        match &layer.command.op {
            Op::View { src } => {
                let (from, to) = (layer.operand(src), layer.result());
                transfer::copy_global(&mut layer.code, &from, &to, program.type_of(src).bytes());
            }
            Op::Scaled(op) => array::compile(layer, op, &residence),
            _ => {
                let slowness = loops::compile(layer, &residence)?;
                is_wide |= slowness == Some(loops::Slowness::LanesApart);
                notes.extend(slowness.map(|why| (&layer.command.dst, why.to_string())));
            }
        }
        Ok(Placement::Accelerator)
    })?;
    kernel.layers.iter_mut().for_each(|layer| layer.note = notes.remove(&program.commands()[layer.command].dst));
    Ok(Compiled { kernel: Kernel { cpu: MUON, ..kernel }, is_wide })
}
