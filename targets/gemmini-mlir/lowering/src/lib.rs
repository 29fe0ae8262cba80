//! Gemmini's own passes over the command buffer, which suit an int8 array beside a scalar CPU.
//!
//! They run after the shared ones, and the host checks them as it does those.

mod adds;
mod offsets;
mod pairs;
#[cfg(test)]
mod tests;

pub use adds::{ScaledSum, approximate_adds, linearise_adds};
pub use offsets::fold_offsets;
pub use pairs::tabulate_pairs;
