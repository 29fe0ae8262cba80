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
//!     let vectors = Vectors::new(256);
//!     KernelBuilder::new(program, Vec::new()).offloading_to(accelerator).with_cpu_feature(&vectors).compile("kernel")
//! }
//! ```

mod contraction;
mod cores;
pub mod isa;
mod maps;

pub use cores::Core;
pub use isa::MatrixUnit;

use merlin_buffer::Op;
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
    /// One of [`VLENS`]. Without a matrix unit, the code is right at any greater length too.
    pub vlen: usize,
    pub core: Core,
    /// It takes the products of bytes for which it should be quicker.
    pub matrix: Option<MatrixUnit>,
    /// Whether it has f16 arithmetic. If not, that takes several instructions on f32.
    pub zvfh: bool,
}

impl Vectors {
    /// Tuned for the X60, and with nothing beyond the V extension.
    pub const fn new(vlen: usize) -> Self {
        Self { vlen, core: Core::X60, matrix: None, zvfh: false }
    }

    /// The same core for a baseline, in which clang vectorises scalar loops as it can.
    pub fn left_to_llvm(&self) -> Cpu {
        Cpu { tune: "spacemit-x60", level: 3, auto_vectorise: true, ..self.cpu() }
    }
}

impl Unit for Vectors {
    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
        let Offer { program, command, .. } = offer;
        let stored = command.op.operands().into_iter().chain(command.results()).map(|it| program.type_of(it).dtype);
        let nodes = if let Op::Generic(op) = &command.op { [&op.init.nodes[..], &op.body.nodes] } else { [&[][..]; 2] };
        if let Some(dtype) = stored.chain(nodes.into_iter().flatten().map(|it| it.dtype)).find(|it| it.is_minifloat()) {
            return Err(Decline::cannot(format!("the vector unit has no {dtype}")));
        }
        match Contraction::of(program, command) {
            Some(op) => contraction::claim(offer, op, *self),
            None => maps::claim(offer, *self),
        }
    }
}

impl CpuFeature for Vectors {
    fn cpu(&self) -> Cpu {
        let [plain, with_halves] = match self.vlen {
            ..256 => ["rv64gcv_zvl128b", "rv64gcv_zvfh_zvl128b"],
            256..512 => ["rv64gcv_zvl256b", "rv64gcv_zvfh_zvl256b"],
            512..1024 => ["rv64gcv_zvl512b", "rv64gcv_zvfh_zvl512b"],
            _ => ["rv64gcv_zvl1024b", "rv64gcv_zvfh_zvl1024b"],
        };
        let arch = if self.zvfh { with_halves } else { plain };
        // Left to vectorise, LLVM would choose conversions that crash QEMU 7.2.
        Cpu { arch, auto_vectorise: false, header: Some("riscv_vector.h"), ..Cpu::ROCKET }
    }
}
