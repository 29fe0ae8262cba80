//! The plugin interface: a C table, the safe [`Plugin`] trait behind it, the host's [`Client`] in
//! front of it, and the stages that most targets share.
//!
//! | To | Start from |
//! |---|---|
//! | Write a target | [`Plugin`], [`export!`] and the requests and replies in [`message`] |
//! | Call one, as the host or a test does | [`Client`] |
//! | Read and judge what a program printed | [`console`] and [`gate`] |
//! | Run an ELF on a simulator that is another program | [`external`] |
//! | Report where the cycles went | [`Timing`] |
//!
//! This crate knows no target.

#![deny(missing_docs)]

#[allow(unsafe_code)]
pub mod abi;
#[allow(unsafe_code)]
mod client;
pub mod console;
mod error;
#[allow(unsafe_code)]
mod export;
pub mod external;
pub mod gate;
mod logging;
mod lowering;
pub mod message;
mod options;
mod plugin;
mod timing;
mod wire;

pub use client::Client;
pub use error::{Error, ErrorKind, Result};
pub use export::query;
pub use lowering::OwnPass;
pub use message::*;
pub use options::spell_options;
pub use plugin::{Context, Host, Plugin};
pub use timing::{Bandwidth, Peaks, Span, Timeline, Timing, Track};
pub use wire::ProgramText;
