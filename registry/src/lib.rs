//! Finds target homes and loads their plugins.
