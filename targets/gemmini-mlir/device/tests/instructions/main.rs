//! Drives the device with encoded instructions, as a core would.

mod compute;
mod convolution_loop;
mod faults;
mod hazards;
mod matmul_loop;
mod normaliser;
mod performance;
mod stops;
mod support;
mod timing;
mod transfers;
