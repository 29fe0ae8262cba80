//! Small tools for reasoning about queues by the cycles at which things leave them.

/// The cycle of something that is not yet known to happen.
pub(super) const NEVER: u64 = u64::MAX / 2;

/// The cycles of the latest events of one kind. An item may enter a queue of `n` when the `n`th before it has left.
#[derive(Default)]
pub(super) struct History {
    cycles: [u64; Self::LENGTH],
    count: usize,
}

impl History {
    const LENGTH: usize = 16;

    pub fn push(&mut self, cycle: u64) {
        self.cycles[self.count % Self::LENGTH] = cycle;
        self.count += 1;
    }

    /// The latest event is 1 ago. Those before the first were at cycle 0.
    pub fn ago(&self, events: usize) -> u64 {
        debug_assert!((1..=Self::LENGTH).contains(&events));
        self.cycles[self.count.wrapping_sub(events) % Self::LENGTH]
    }
}

/// Things of which each is taken for a while, and which come back in any order.
pub(super) struct Pool {
    free_at: Vec<u64>,
    first_free: usize,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { free_at: vec![0; size], first_free: 0 }
    }

    pub fn next_free(&self) -> u64 {
        self.free_at[self.first_free]
    }

    /// Takes the one that is free first, until `cycle`, and returns its index.
    pub fn take(&mut self, cycle: u64) -> usize {
        let index = self.first_free;
        self.free_at[index] = cycle;
        self.first_free = (0..self.free_at.len()).min_by_key(|&other| self.free_at[other]).unwrap_or(index);
        index
    }

    /// Sets the return of one that was taken until [`NEVER`].
    pub fn release(&mut self, index: usize, cycle: u64) {
        self.free_at[index] = cycle;
        if cycle < self.next_free() {
            self.first_free = index;
        }
    }
}
