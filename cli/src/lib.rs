//! A plugin-based compiler for accelerators.
