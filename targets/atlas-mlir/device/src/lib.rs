//! A model of Atlas: exact in bits and in on-chip cycles for a program that keeps the scheduling rules.
//!
//! The hardware checks none of those rules. Here each instruction takes effect at once, and a broken rule is a [`Hazard`].
//!
//! ```
//! use merlin_atlas_device::{Atlas, DramTiming, Window};
//! use merlin_atlas_hardware::Instruction;
//!
//! let program = ["vli.all m0, 0x3f80", "delay 60", "vadd m2, m0, m0", "ecall"];
//! let words = program.map(|text| text.parse::<Instruction>().and_then(Instruction::encode).unwrap());
//! let run = Atlas::new(DramTiming::SOC).run(&words, &mut Window::default(), 1000)?;
//! assert_eq!(
//!     run.hazards[0].to_string(),
//!     "word 2 (vadd m2, m0, m0): word 0 (vli.all m0, 16256) is still writing m0; wait 3 more cycles"
//! );
//! # Ok::<(), merlin_atlas_device::Fault>(())
//! ```

mod dma;
mod fault;
mod hazards;
mod machine;
mod scalar;
mod tensor;

pub use dma::{Dram, DramTiming, Window};
pub use fault::{Cause, Fault};
pub use hazards::{Cure, Hazard, Place, Rule};
pub use machine::{Atlas, Event, Halt, Run};
