//! The Radiance plugin as a shared library.

merlin_plugin::export!(merlin_radiance::Radiance);
