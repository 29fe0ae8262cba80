//! Decodes a model straight from its file, so that each tensor owns its bytes and no copy of the file is held.

use crate::file::read_exactly;
use bytes::{Buf, Bytes};
use std::io::{self, BufRead, BufReader, Read, Seek};

/// Gives `decode` the `length` bytes of a file. Its result counts only if they could all be read and held.
pub fn decode<R: Read + Seek, T>(file: R, length: u64, decode: impl FnOnce(&mut Stream<R>) -> T) -> io::Result<T> {
    let mut stream = Stream { file: BufReader::new(file), remaining: length as usize, failure: None };
    stream.advance(0);
    let decoded = decode(&mut stream);
    stream.failure.map_or(Ok(decoded), Err)
}

/// A [`Buf`] cannot fail, so after a failure this one gives zeros, at which a protobuf decoder stops.
pub struct Stream<R> {
    file: BufReader<R>,
    remaining: usize,
    failure: Option<io::Error>,
}

impl<R: Read> Stream<R> {
    /// Passes over `count` bytes with `read`, and buffers the next ones.
    fn pass<T: Default>(&mut self, count: usize, read: impl FnOnce(&mut BufReader<R>) -> io::Result<T>) -> T {
        self.remaining -= count;
        if self.failure.is_some() {
            return T::default();
        }
        let value = read(&mut self.file).and_then(|value| match self.file.fill_buf()? {
            [] if self.remaining > 0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(value),
        });
        value.map_err(|error| self.failure = Some(error)).unwrap_or_default()
    }
}

impl<R: Read + Seek> Buf for Stream<R> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        let chunk = if self.failure.is_some() { &[0] } else { self.file.buffer() };
        &chunk[..chunk.len().min(self.remaining)]
    }

    fn advance(&mut self, count: usize) {
        self.pass(count, |file| file.seek_relative(count as i64));
    }

    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        self.pass(count, |file| read_exactly(file, count)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::onnx::proto::{Graph, Tensor};
    use prost::Message;

    /// Its fields straddle the ends of the buffer.
    fn graph() -> Graph {
        let tensor = |index: usize| Tensor {
            name: "é".repeat(index * 97),
            float_data: vec![0.5; index * 101],
            int64_data: vec![-1; index * 53],
            raw_data: Some(vec![index as u8; index * 1013].into()),
            ..Tensor::default()
        };
        Graph { initializer: (0..12).map(tensor).collect(), ..Graph::default() }
    }

    #[test]
    fn a_file_that_shrinks_while_it_is_read_is_an_error() {
        let whole = graph().encode_to_vec();
        let read = |bytes| decode(io::Cursor::new(bytes), whole.len() as u64, |stream| Graph::decode(stream));
        assert_eq!(read(&whole[..]).unwrap(), Ok(graph()));
        for length in (0..whole.len()).step_by(997) {
            assert_eq!(read(&whole[..length]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof, "{length}");
        }
    }

    #[test]
    fn bytes_that_cannot_be_held_are_an_error() {
        let error = decode(io::Cursor::new([0]), u64::MAX, |stream| stream.copy_to_bytes(1 << 62)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::OutOfMemory);
    }
}
