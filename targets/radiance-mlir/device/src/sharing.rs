//! Finds words of shared memory that pass between warps with nothing to order them. A barrier alone orders no store.

use merlin_radiance_hardware::{CORES, SHARED_BYTES, WARPS};

const NOBODY: u8 = u8::MAX;

#[derive(Clone, Copy)]
struct Word {
    writer: u8,
    /// The fences that the writer had made before.
    fences: u32,
    /// A bit for each warp that has read it since barrier number `epoch`.
    readers: u16,
    epoch: u32,
}

pub struct Sharing {
    words: Vec<Word>,
    fences: [u32; CORES * WARPS],
    /// Each warp's fences before the last barrier that it passed.
    published: [u32; CORES * WARPS],
    epoch: u32,
}

impl Default for Sharing {
    fn default() -> Self {
        let words = vec![Word { writer: NOBODY, fences: 0, readers: 0, epoch: 0 }; SHARED_BYTES / 4];
        Self { words, fences: Default::default(), published: Default::default(), epoch: 0 }
    }
}

impl Sharing {
    /// Whether the load races with a store.
    #[inline]
    pub fn load(&mut self, warp: usize, address: u32) -> bool {
        let word = &mut self.words[address as usize / 4];
        word.readers = if word.epoch == self.epoch { word.readers } else { 0 } | 1 << warp;
        word.epoch = self.epoch;
        usize::from(word.writer) != warp
            && self.published.get(usize::from(word.writer)).is_some_and(|&fences| fences <= word.fences)
    }

    /// Whether the store races with a load.
    #[inline]
    pub fn store(&mut self, warp: usize, address: u32) -> bool {
        let word = &mut self.words[address as usize / 4];
        (word.writer, word.fences) = (warp as u8, self.fences[warp]);
        word.epoch == self.epoch && word.readers & !(1 << warp) != 0
    }

    /// Whether the array, at the word of `warp`, would read a store that may not have landed.
    pub fn is_unsettled(&self, warp: usize, address: usize) -> bool {
        let word = self.words[address / 4];
        let fences = if usize::from(word.writer) == warp { &self.fences } else { &self.published };
        fences.get(usize::from(word.writer)).is_some_and(|&fences| fences <= word.fences)
    }

    pub fn fence(&mut self, warp: usize) {
        self.fences[warp] += 1;
    }

    pub fn barrier(&mut self, warps: impl Iterator<Item = usize>) {
        warps.for_each(|warp| self.published[warp] = self.fences[warp]);
        self.epoch += 1;
    }
}
