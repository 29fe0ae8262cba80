//! Places buffers in one arena, sharing memory between those that are never live together.

use std::collections::BTreeMap;

/// Every buffer starts on a cache line.
pub const ALIGNMENT: usize = 64;

/// A buffer that is live from the start of region `first` to the end of region `last`.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

#[derive(Default)]
pub struct Arena {
    /// By offset.
    live: BTreeMap<usize, Lifetime>,
    size: usize,
}

impl Arena {
    /// The offset of the first gap that holds a buffer. Lifetimes come in order of `first`.
    pub fn place(&mut self, buffer: Lifetime) -> usize {
        self.place_within(buffer, usize::MAX).expect("there is no limit")
    }

    /// As [`Self::place`], unless the buffer would end past `limit`.
    pub fn place_within(&mut self, buffer: Lifetime, limit: usize) -> Option<usize> {
        self.live.retain(|_, other| other.last >= buffer.first);
        // An empty buffer takes a line too, since `live` holds one buffer for each offset.
        let bytes = buffer.bytes.max(1).next_multiple_of(ALIGNMENT);
        let mut offset = 0;
        for (&start, other) in &self.live {
            if offset + bytes <= start {
                break;
            }
            offset = start + other.bytes;
        }
        (offset + bytes <= limit).then(|| {
            self.live.insert(offset, Lifetime { bytes, ..buffer });
            self.size = self.size.max(offset + bytes);
            offset
        })
    }

    /// Where the buffers so far that are live in a region end.
    pub fn end_during(&self, region: usize) -> usize {
        self.live.iter().rfind(|(_, it)| it.last >= region).map_or(0, |(start, it)| start + it.bytes)
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(buffers: &[(usize, usize, usize)], offsets: &[usize], size: usize) {
        let mut arena = Arena::default();
        let placed = buffers.iter().map(|&(bytes, first, last)| arena.place(Lifetime { bytes, first, last }));
        assert_eq!(placed.collect::<Vec<_>>(), offsets);
        assert_eq!(arena.size(), size);
    }

    #[test]
    fn a_chain_needs_two_buffers() {
        check(&[(100, 0, 1), (100, 1, 2), (100, 2, 3), (100, 3, 4)], &[0, 128, 0, 128], 256);
    }

    #[test]
    fn a_skip_connection_stays_put() {
        check(&[(64, 0, 3), (64, 1, 2), (64, 2, 3), (64, 3, 4)], &[0, 64, 128, 64], 192);
    }

    #[test]
    fn an_empty_buffer_displaces_no_other() {
        check(&[(64, 0, 2), (0, 1, 1), (64, 2, 2)], &[0, 64, 64], 128);
    }

    #[test]
    fn a_gap_that_is_too_small_is_passed_over() {
        check(&[(64, 0, 1), (64, 1, 2), (65, 2, 2)], &[0, 64, 128], 256);
    }
}
