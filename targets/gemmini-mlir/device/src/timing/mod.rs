//! When commands start and finish.

mod activity;

pub use activity::{Span, Timing, Unit};
