//! Rocket's predictors: the branch history table, the branch target buffer and the return address stack.

const DIRECTIONS: usize = 512;
const TARGETS: usize = 28;
const RETURNS: usize = 6;

/// One bit of the history table. The front end runs ahead, and so may still read the bit that an update replaces.
#[derive(Clone, Copy, Default)]
struct Direction {
    taken: bool,
    was_taken: bool,
    since: u64,
}

pub(super) struct Directions {
    table: [Direction; DIRECTIONS],
}

impl Directions {
    pub fn new() -> Self {
        Self { table: [Direction::default(); DIRECTIONS] }
    }

    /// Returns the prediction for the branch in `word` at cycle `read`, and learns `taken` from cycle `written` on.
    #[inline(always)]
    pub fn exchange(&mut self, word: u32, history: u8, read: u64, taken: bool, written: u64) -> bool {
        let hash = word ^ (word >> 9 & 3) ^ u32::from(history.wrapping_mul(0xdd) >> 5) << 6;
        let entry = &mut self.table[hash as usize % DIRECTIONS];
        let prediction = if read >= entry.since { entry.taken } else { entry.was_taken };
        if entry.taken != taken {
            *entry = Direction { taken, was_taken: entry.taken, since: written };
        }
        prediction
    }
}

/// The targets of taken branches and jumps, by the word in which they end. The least recently used one makes room.
#[derive(Default)]
pub(super) struct Targets {
    words: [u32; TARGETS],
    targets: [u32; TARGETS],
    used: [u64; TARGETS],
    /// Where a word was last found, which saves searching.
    hints: [[u8; 32]; 8],
}

impl Targets {
    #[inline(always)]
    pub fn find(&mut self, word: u32) -> Option<usize> {
        let hint = &mut self.hints.as_flattened_mut()[word as usize % 256];
        if self.words.get(usize::from(*hint)) != Some(&word) {
            *hint = self.words.iter().position(|&known| known == word)? as u8;
        }
        Some(usize::from(*hint))
    }

    /// The target in `slot`, which thereby counts as used.
    #[inline(always)]
    pub fn follow(&mut self, slot: usize, cycle: u64) -> u32 {
        self.used[slot] = cycle;
        self.targets[slot]
    }

    pub fn learn(&mut self, word: u32, target: u32, cycle: u64) {
        let slot = self.find(word).or_else(|| (0..TARGETS).min_by_key(|&slot| self.used[slot])).unwrap_or_default();
        (self.words[slot], self.targets[slot], self.used[slot]) = (word, target, cycle);
    }
}

/// A full stack forgets its oldest address.
#[derive(Default)]
pub(super) struct Returns {
    addresses: [u32; RETURNS],
    top: usize,
    depth: usize,
}

impl Returns {
    pub fn push(&mut self, address: u32) {
        (self.top, self.depth) = ((self.top + 1) % RETURNS, RETURNS.min(self.depth + 1));
        self.addresses[self.top] = address;
    }

    pub fn pop(&mut self) -> Option<u32> {
        self.depth = self.depth.checked_sub(1)?;
        let address = self.addresses[self.top];
        self.top = (self.top + RETURNS - 1) % RETURNS;
        Some(address)
    }
}
