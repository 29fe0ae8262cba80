//! The Gemmini target plugin.
