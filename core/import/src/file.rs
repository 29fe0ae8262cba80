//! Reads a user's file, after making sure that it ends and is not too large.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// The most bytes of a command buffer, of MLIR or of any other source text.
pub const TEXT_LIMIT: u64 = 1 << 30;
/// The most bytes of a model, its weights, an array or an executable.
pub const BINARY_LIMIT: u64 = 2 << 30;
/// Less than for a file, since a stream shows its size only by filling memory.
const STREAM_LIMIT: u64 = 256 << 20;

/// The contents of a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    length(path, limit).and_then(|_| fs::read(path))
}

/// The length of a regular file of at most `limit` bytes. A device may never end, and a pipe may never open.
pub(crate) fn length(path: &Path, limit: u64) -> io::Result<u64> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!("the file is over the limit of {} MiB", limit >> 20)));
    }
    Ok(metadata.len())
}

/// The next `count` bytes, in an allocation of just that size.
pub(crate) fn read_exactly(reader: impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = allocate(count)?;
    let found = reader.take(count as u64).read_to_end(&mut bytes)?;
    if found == count { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Room for `count` bytes, or an error where the process would otherwise abort.
pub(crate) fn allocate(count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(count).map_err(|_| {
        let cause = format!("out of memory for another {} MiB; give this process more", count.div_ceil(1 << 20));
        io::Error::new(io::ErrorKind::OutOfMemory, cause)
    })?;
    Ok(bytes)
}

/// As [`read`], for a file that is opened only once, and so may be a pipe.
pub fn read_once(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    if fs::metadata(path)?.file_type().is_fifo() { read_stream(File::open(path)?) } else { read(path, limit) }
}

/// All of a pipe or of standard input.
pub fn read_stream(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if stream.take(STREAM_LIMIT + 1).read_to_end(&mut bytes)? as u64 > STREAM_LIMIT {
        return Err(io::Error::other(format!("it is over the limit of {} MiB; name a file", STREAM_LIMIT >> 20)));
    }
    Ok(bytes)
}
