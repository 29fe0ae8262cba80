//! A model of one Radiance cluster. It runs an ELF, estimates its cycles, and reports what would go wrong on the chip.
//!
//! Every instruction takes effect at once and memory is coherent. Hazards are therefore found from the program's
//! fences, barriers and waits, whatever the timing.

mod array;
mod caches;
mod cluster;
mod coherence;
mod execute;
mod float;
mod hazard;
mod image;
mod latency;
mod memory;
mod sharing;
mod warp;

pub use cluster::{Cluster, Counts, Observer, Outcome};
pub use hazard::{Fault, Hazard, Place};
pub use image::Image;
pub use latency::DMA_BYTES_A_CYCLE;
