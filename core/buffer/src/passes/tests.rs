//! Each pass on a small program.
