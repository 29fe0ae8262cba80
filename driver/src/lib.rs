//! Merlin as a library: open a target, load a model, compile it, run it on tensors in memory, and get a report.
//!
//! ```
//! use merlin_driver::{CompileOptions, Input, LoadOptions, RunOptions, Session, SessionOptions, Status, npy};
//! use std::path::Path;
//! use std::sync::Arc;
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
//! let session = Session::open("gemmini", SessionOptions::default(), Arc::new(()))?;
//! let model = session.load(Path::new("examples/lenet5/model.onnx"), &LoadOptions::default())?;
//! let compiled = session.compile(&model, &CompileOptions::default())?;
//!
//! // Only `compile` needs LLVM, however many inputs follow.
//! let digit = npy::read(Path::new("examples/lenet5/digit.npy"))?;
//! let report = compiled.run(&model.bind(vec![Input::new(digit)])?, &RunOptions::default())?;
//! assert_eq!(report.status, Status::Verified);
//! assert_eq!(merlin_driver::predictions(report.outputs[0].values()?[0]), [Some(8)]);
//! println!("{} estimated cycles", report.metrics["cycles"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Start from |
//! |---|---|
//! | Choose a target and its options | [`Session::open`] |
//! | Read a program, or take one from memory | [`Session::load`], [`Model::new`] |
//! | Get C, MLIR or a library, or build one layer | [`Session::lower`] |
//! | Run a program that has its own `main`, or someone's executable | [`Session::source`], [`Session::run_whole`] |
//! | Certify cases | [`certify`] |
//! | Turn a float model into an int8 one | [`quantize()`] |
//!
//! This crate prints nothing, and writes only in temporary folders and caches. It knows no command line: a message
//! mentions an option as `«timeout»`, for a front end to [spell](spell_options) in its own way.

mod approximation;
mod bundled;
pub mod certify;
mod champion;
mod compiled;
mod error;
mod frontend;
mod images;
mod input_files;
mod inputs;
mod labels;
mod layers;
mod limits;
mod lowered;
mod model;
pub mod npy;
mod precision;
mod quantize;
mod report;
mod session;
mod source;
mod spelling;
mod whole;

pub use approximation::Difference;
pub use bundled::HOMES;
pub use champion::Identity;
pub use compiled::{Compiled, RunOptions};
pub use error::{Error, ErrorKind, Result};
pub use frontend::{Dumps, Frontend};
pub use images::Normalisation;
pub use inputs::{Input, Samples};
pub use labels::{Accuracy, Labels, largest, predictions};
pub use lowered::{CompileOptions, Lowered};
pub use merlin_import::model_in;
pub use merlin_plugin::spell_options;
pub use merlin_quantize::{Agreement, Format, Quantized, Top1, accepts as can_quantize};
pub use merlin_upstream::Document;
pub use model::{LoadOptions, Model};
pub use quantize::{Calibration, format_for, quantize};
pub use report::{CYCLES, Layer, Operator, Output, Report, Status, WrongLayer};
pub use session::{Compiler, Session, SessionOptions, registry};
pub use source::{BUFFER, Source};
pub use whole::Outcome;
