//! Lets processes take turns.

use std::fs::File;
use std::io;

/// Locks `file` until it is closed, however the process ends. If another holds it, says what is being waited for.
pub(crate) fn take(file: File, awaited: &str) -> io::Result<File> {
    if file.try_lock().is_err() {
        tracing::warn!("waiting for {awaited}");
        file.lock()?;
    }
    Ok(file)
}
