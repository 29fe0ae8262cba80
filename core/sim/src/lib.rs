//! A bare-metal RV64GC simulator with HTIF, a coprocessor port and an optional vector unit.
//!
//! It knows no accelerator, starts no process and reads no environment variable.
//!
//! ```no_run
//! use merlin_sim::{EventKind, Machine, NoCoprocessor};
//! use std::ops::ControlFlow;
//!
//! let mut machine = Machine::load(&std::fs::read("model.elf")?)?;
//! machine.watch("kernel")?;
//! let exit = machine.run(&mut NoCoprocessor, &mut std::io::stdout(), |event, _coprocessor| {
//!     if let EventKind::Returned(function) = event.kind {
//!         eprintln!("{function} returned after {} instructions", event.instructions);
//!     }
//!     ControlFlow::Continue(())
//! })?;
//! assert_eq!(exit.code, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod blocks;
mod compressed;
mod coprocessor;
mod csr;
mod decode;
mod elf;
mod error;
mod float;
mod hart;
mod htif;
mod machine;
mod memory;
mod op;
mod sharing;
mod timing;
mod vector;
mod watch;

pub use coprocessor::{Clock, Command, Coprocessor, NoCoprocessor, Refusal, Response};
pub use elf::{memory_needed, section};
pub use error::{Access, Error, Fault, Location};
pub use machine::{Event, EventKind, Exit, Machine};
pub use memory::{MEMORY_BASE, MEMORY_LIMIT, Memory};
pub use sharing::CoreAccess;
pub use timing::{Answer, Core, LINE_BYTES, MemorySystem, Timing, Traffic, VectorActivity, VectorTiming};
pub use vector::MatrixUnit;
