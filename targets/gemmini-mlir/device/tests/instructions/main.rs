//! Drives the device with encoded instructions, as a core would.

mod compute;
mod faults;
mod support;
mod transfers;
