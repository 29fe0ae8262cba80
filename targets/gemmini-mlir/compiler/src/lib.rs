//! Compiles a lowered command buffer for Gemmini.
//!
//! Each contraction is restated as a [`problem`] that the array can compute exactly ([`lower`]), tiled by
//! a search ([`schedule`]), and written as a software pipeline or as the hardware's loops ([`strategy`], [`emit`]). Sums
//! and copies of bytes are [`maps`]. The rest goes to the CPU.
//! [`tile`] does the same for one op of the dialect.

mod choice;
mod emit;
mod in_place;
pub mod isa;
mod known_terms;
mod layer;
mod lower;
mod maps;
mod mend;
mod method;
mod odd;
mod operands;
mod prefetch;
mod problem;
mod readout;
mod rounding;
mod schedule;
mod spelling;
mod strategy;
pub mod tile;
mod transfer;

pub use choice::Judge;
pub use strategy::Loops;

use choice::Chooser;
use merlin_buffer::passes::bodies::as_map;
use merlin_buffer::{DType, Op, Verified};
use merlin_codegen::ir::Prefetcher;
use merlin_codegen::{Claim, Contraction, CpuFeature, Decline, Kernel, KernelBuilder, LayerError, Offer, Unit};
use merlin_gemmini_hardware::Hardware;
use transfer::Transfer;

pub use spelling::spell;

/// The name that upstream's harness calls.
pub const ENTRY: &str = "gemmini_kernel";

/// Up to here each layer has its own function, which a hazard can then name. Beyond it, clang's time matters more.
const MOST_UNSHARED: usize = 1000;

/// The work on 8-bit integers that the home's contract gives to the accelerator.
#[derive(Clone, Copy, Debug)]
pub struct Claims {
    pub contraction: bool,
    pub elementwise_map: bool,
    pub movement: bool,
}

impl Claims {
    pub const ALL: Self = Self { contraction: true, elementwise_map: true, movement: true };

    fn require(is_claimed: bool, family: &str) -> Result<(), Decline> {
        is_claimed.then_some(()).ok_or_else(|| Decline::cannot(format!("the contract claims no int8 {family}")))
    }
}

/// One Gemmini, as a unit beside any CPU. Its kernels need [`isa::definitions`].
pub struct Accelerator<'h> {
    pub hardware: &'h Hardware,
    pub claims: Claims,
    pub loops: Loops,
    /// Roughly the CPU's cycles for an element that it copies, or computes from one byte or from more. Rocket's at first.
    pub cpu_cycles: [f64; 3],
    chooser: Chooser<'h>,
}

impl<'h> Accelerator<'h> {
    pub fn new(hardware: &'h Hardware, claims: Claims, loops: Loops) -> Self {
        Self { hardware, claims, loops, cpu_cycles: [3.0, 5.0, 12.0], chooser: Chooser::new(hardware, loops) }
    }

    /// Lets `judge` choose among the best schedules of each small layer. Without one, the search's estimate decides.
    pub fn judged_by(mut self, judge: &'h dyn Judge) -> Self {
        self.chooser.judge = Some(judge);
        self
    }

    /// The kernel for a Gemmini beside a Rocket core.
    pub fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        self.compile_beside(None, program)
    }

    /// The same beside a core that may have a feature, such as vectors.
    pub fn compile_beside(&self, feature: Option<&dyn CpuFeature>, program: &Verified) -> Result<Kernel, LayerError> {
        let builder = KernelBuilder::new(program, isa::definitions(self.hardware.isa)).offloading_to(self);
        let mut builder = feature.into_iter().fold(builder, KernelBuilder::with_cpu_feature);
        if program.commands().len() > MOST_UNSHARED {
            builder = builder.sharing_functions();
        }
        Ok(Kernel { dialect: spell, ..builder.compile(ENTRY)? })
    }
}

impl Unit for Accelerator<'_> {
    fn prefetcher(&self) -> Option<&dyn Prefetcher> {
        self.claims.movement.then_some(self)
    }

    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
        let (Self { hardware, claims, .. }, Offer { program, command, .. }) = (self, offer);
        if let Some(transfer) = Transfer::of(program, command) {
            match transfer {
                Transfer::AddBias { .. } => Claims::require(claims.elementwise_map, "elementwise_map")?,
                _ => Claims::require(claims.movement, "movement")?,
            }
            if !hardware.features.full_width_reads && !matches!(transfer, Transfer::Copy(_)) {
                return Err(Decline::cannot(readout::NO_FULL_WIDTH));
            }
            return Ok(Claim::new(move |layer| transfer.emit(layer, hardware)));
        }
        if let Some(body) = as_map(command) {
            return maps::claim(offer, body, self);
        }
        let Some(op) = Contraction::of(program, command) else {
            return Err(Decline::cannot(match command.op {
                Op::Pool(_) => "Gemmini takes pools of i8 that are not tiny, and maxima only of square windows",
                _ => maps::NO_INSTRUCTION,
            }));
        };
        let mut types = [op.input, op.weights].map(|name| program.type_of(name).dtype).into_iter();
        if let Some(dtype) = types.find(|dtype| !matches!(dtype, DType::I8 | DType::U8)) {
            return Err(Decline::cannot(format!("the array multiplies 8-bit integers, not {dtype}")));
        }
        Claims::require(claims.contraction, "contraction")?;
        lower::claim(offer, op, self)
    }
}
