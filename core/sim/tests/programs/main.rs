//! Runs small assembly programs on the simulator.

mod contention;
mod faults;
mod float;
mod host;
mod integer;
mod observing;
mod support;
mod timing;
#[path = "../tools/mod.rs"]
mod tools;
mod vector;
mod vector_timing;
