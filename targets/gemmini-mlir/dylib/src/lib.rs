//! The Gemmini plugin as a shared library.

merlin_plugin::export!(merlin_gemmini::Gemmini);
