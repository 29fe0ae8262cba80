//! Seeded programs for a target's tests. This crate only generates them, so it suits a target with any CPU or none.
//!
//! A [`Program`] holds many independent commands, because building an executable takes longer than running it.
//! Those of [`whole`] are small networks for `merlin run`. Whatever goes wrong here panics.

mod contractions;
pub mod nests;
mod program;
pub mod random_nests;
mod short_cuts;
pub mod whole;

pub use contractions::{Case, Form};
pub use program::Program;
