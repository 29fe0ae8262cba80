//! Front ends that turn models and capsules into command buffers.

mod load;

pub use load::{ImportError, Options, load};
