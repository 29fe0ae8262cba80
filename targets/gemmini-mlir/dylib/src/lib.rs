//! The Gemmini plugin as a loadable library.
