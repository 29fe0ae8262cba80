//! Loads a plugin from a shared library.

use crate::Error;
use libloading::Library;
use merlin_plugin::{Client, abi};
use std::mem::ManuallyDrop;
use std::path::Path;

pub(crate) fn load(path: &Path) -> Result<Client, Error> {
    tracing::debug!("loading {}", path.display());
    let fault = |problem: String| Error::at(path, problem);
    // SAFETY: loading runs the library's initialisers, which the user allowed by listing its home.
    let library = unsafe { Library::new(path) }.map_err(|error| fault(format!("cannot load the plugin: {error}")))?;
    // Never unloaded: clients point into it, and so may the destructors of its thread-locals.
    let library = ManuallyDrop::new(library);
    // SAFETY: the ABI fixes the type of this symbol.
    let query = unsafe { library.get::<abi::Query>(abi::QUERY_SYMBOL.to_bytes_with_nul()) };
    let query = query.map_err(|_| fault(format!("not a plugin: it does not export {:?}", abi::QUERY_SYMBOL)))?;
    // SAFETY: a library that exports the symbol promises to obey the ABI, and it stays loaded.
    unsafe { Client::connect(*query) }.map_err(|error| fault(error.message))
}
