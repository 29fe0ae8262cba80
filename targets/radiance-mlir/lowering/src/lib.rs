//! The rewrites that bring a program to what Radiance does well.

mod singles;
mod stages;

pub use singles::narrow_doubles;
pub use stages::{finished, split_pools};
