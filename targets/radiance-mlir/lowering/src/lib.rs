//! The rewrites that bring a program to what Radiance does well.

mod blocks;
mod singles;
mod stages;

pub use blocks::scale_by_blocks;
pub use singles::narrow_doubles;
pub use stages::{finished, split_pools};
