//! Vectors as a feature of a RISC-V CPU (RVV 1.0), for any target.
//!
//! Contractions and loop nests each have a scheduler. What those decline runs in scalar loops.
//!
//! ```
//! use merlin_buffer::Verified;
//! use merlin_codegen::{Kernel, KernelBuilder, LayerError, Unit};
//! use merlin_vector::Vectors;
//!
//! /// What `accelerator` declines is vectorised.
//! fn compile(program: &Verified, accelerator: &dyn Unit) -> Result<Kernel, LayerError> {
//!     let vectors = Vectors { vlen: 256 };
//!     KernelBuilder::new(program, Vec::new()).offloading_to(accelerator).with_cpu_feature(&vectors).compile("kernel")
//! }
//! ```

mod contraction;
pub mod isa;
mod maps;

use merlin_buffer::passes::Pass;
use merlin_codegen::{Claim, Contraction, Cpu, CpuFeature, Decline, Offer, Unit};

/// The lengths of a vector register, in bits, that code can be tuned for.
pub const VLENS: [usize; 4] = [128, 256, 512, 1024];

/// The host's passes that suit a vector unit, in order.
pub fn passes() -> Vec<Pass> {
    [Pass::standard(), vec![Pass::FuseMultiplyAdd]].concat()
}

/// A CPU's vector unit.
#[derive(Clone, Copy, Debug)]
pub struct Vectors {
    /// One of [`VLENS`]. The code is right at any greater length too.
    pub vlen: usize,
}

impl Vectors {
    /// The same core for a baseline, in which clang vectorises scalar loops as it can.
    pub fn left_to_llvm(&self) -> Cpu {
        Cpu { tune: "spacemit-x60", level: 3, auto_vectorise: true, ..self.cpu() }
    }
}

impl Unit for Vectors {
    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
        match Contraction::of(offer.program, offer.command) {
            Some(op) => contraction::claim(offer, op, self.vlen),
            None => maps::claim(offer, self.vlen),
        }
    }
}

impl CpuFeature for Vectors {
    fn cpu(&self) -> Cpu {
        let arch = match self.vlen {
            ..256 => "rv64gcv_zvl128b",
            256..512 => "rv64gcv_zvl256b",
            512..1024 => "rv64gcv_zvl512b",
            _ => "rv64gcv_zvl1024b",
        };
        // Left to vectorise, LLVM would choose conversions that crash QEMU 7.2.
        Cpu { arch, auto_vectorise: false, header: Some("riscv_vector.h"), ..Cpu::ROCKET }
    }
}
