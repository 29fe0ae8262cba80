//! Loads a plugin from a shared library.

use crate::Error;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use merlin_plugin::{Client, abi};
use object::{Object, ObjectSegment, elf::ELFMAG};
use std::fs;
use std::mem::ManuallyDrop;
use std::path::Path;

pub(crate) fn load(path: &Path) -> Result<Client, Error> {
    tracing::debug!("loading {}", path.display());
    let fault = |problem: String| Error::at(path, problem);
    let unloadable = |cause: &dyn std::fmt::Display| fault(format!("cannot load the plugin: {cause}"));
    let contents = fs::read(path).map_err(|error| unloadable(&error))?;
    if is_cut_short(&contents) {
        let size = contents.len();
        return Err(unloadable(&format!(
            "the library is truncated or damaged ({size} bytes); fetch or build it again"
        )));
    }
    // Bound lazily, a symbol that the library needs and nothing defines would end the process at its first use.
    // SAFETY: loading runs the library's initialisers, which the user allowed by trusting its home.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| unloadable(&error))?;
    // Never unloaded: clients point into it, and so may the destructors of its thread-locals.
    let library = ManuallyDrop::new(library);
    // SAFETY: the ABI fixes the type of this symbol.
    let query = unsafe { library.get::<abi::Query>(abi::QUERY_SYMBOL.to_bytes_with_nul()) };
    let query = query.map_err(|_| fault(format!("not a plugin: it does not export {:?}", abi::QUERY_SYMBOL)))?;
    // SAFETY: a library that exports the symbol promises to obey the ABI, and it stays loaded.
    unsafe { Client::connect(*query) }.map_err(|error| fault(error.message))
}

/// The system's loader maps segments without asking whether the file holds them, and then dies of SIGBUS.
fn is_cut_short(contents: &[u8]) -> bool {
    let is_whole = |file: object::File| file.segments().all(|segment| segment.data().is_ok());
    ELFMAG.starts_with(contents) || contents.starts_with(&ELFMAG) && !object::File::parse(contents).is_ok_and(is_whole)
}
