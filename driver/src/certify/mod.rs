//! Certifies cases: takes each up the ladder of tiers, in parallel, and records what ran.
//!
//! ```
//! use merlin_driver::certify::{self, GateOptions, record::Status};
//! use merlin_driver::{Session, SessionOptions};
//! use std::sync::Arc;
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
//! let session = Session::open("rvv", SessionOptions::default(), Arc::new(()))?;
//! let cases = certify::discover(&session, &["tests/programs/matmul.mlir".into()])?;
//! assert_eq!(certify::gate(&session, cases, &GateOptions::default())?.status, Status::Passed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod case;
mod conformance;
mod discover;
mod gate;
mod keys;
mod ladder;
mod manifest;
mod options;
mod policy;
mod stimulus;
mod stored;
mod trial;

pub use case::{Case, Program};
pub use conformance::Suite;
pub use discover::discover;
pub use gate::gate;
pub use merlin_registry::certification as record;
pub use options::{CaseDumps, CaseResults, GateOptions};
