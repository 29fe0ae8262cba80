//! Gemmini's own passes over the command buffer, which suit an int8 array beside a scalar CPU.
//!
//! They run after the shared ones, and the host checks them as it does those. Beside them is the search for a
//! [`recipe`], with which the compiler computes a table of bytes.

mod diagonals;
mod floats;
mod interleave;
mod offsets;
mod pairs;
mod pools;
pub mod recipe;
mod signs;
#[cfg(test)]
mod tests;

pub use diagonals::spread_depthwise;
pub use floats::tabulate_floats;
pub use interleave::interleave_rows;
pub use offsets::fold_offsets;
pub use pairs::tabulate_pairs;
pub use pools::{POOL_LIMIT, convolve_pools};
pub use signs::split_signs;
