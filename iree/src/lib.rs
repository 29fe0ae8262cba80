//! Merlin inside stock IREE, as a front end over the driver.
//!
//! IREE cuts a model into dispatches, and prints each as a `hal.executable`. The [`Hook`] compiles one that its target
//! accelerates, and hands back an executable that only calls that code. [`compile`] and [`run`] drive IREE's own tools.

mod call;
mod compile;
mod dispatch;
mod executable;
mod flags;
mod forward;
mod hook;
mod run;
mod tools;

pub use compile::{Module, Options, compile};
pub use hook::{Hook, Offer};
pub use run::{Agreement, Outcome, run};
pub use tools::INSTALL;
