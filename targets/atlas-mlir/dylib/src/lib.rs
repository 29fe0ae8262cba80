//! The Atlas plugin as a shared library.

merlin_plugin::export!(merlin_atlas::Atlas);
