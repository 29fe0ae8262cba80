//! Front ends that turn models and capsules into command buffers.

mod builder;
pub mod file;
pub mod iface;
mod image;
pub mod impostors;
mod linalg;
mod load;
mod misfit;
pub mod onnx;
pub mod tflite;

pub use iface::capsule::MANIFEST as CAPSULE_FILE;
pub use image::ImageAxes;
pub use load::{ImportError, Loaded, MODEL_KINDS, Options, ReadManifest, load, load_with, model_in};
pub use misfit::shape_advice;
