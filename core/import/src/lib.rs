//! Front ends that turn models and capsules into command buffers.

mod builder;
pub mod file;
pub mod iface;
mod linalg;
mod load;
mod misfit;
pub mod onnx;

pub use iface::capsule::MANIFEST as CAPSULE_FILE;
pub use load::{ImportError, Loaded, Options, ReadManifest, load, load_with};
pub use misfit::shape_advice;
