//! For a target's tests: seeded programs, compiled, run and compared with the reference bit for bit.
//!
//! Each program holds many independent commands, because building an ELF takes longer than running it.
//! Whatever goes wrong here panics. [`whole`] only generates: its programs are for `merlin run`.

mod check;
mod contractions;
pub mod nests;
mod program;
pub mod random_nests;
pub mod whole;

pub use check::{Subject, check_kernel};
pub use contractions::{Case, Form};
pub use program::Program;
