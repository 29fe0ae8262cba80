//! The cycles at which a shared resource is taken, for requests that come in any order.

/// The calendar remembers this many pages of 64 cycles; before them, the resource counts as free.
const PAGES: usize = 256;
pub(super) const LONGEST_RESERVATION: u64 = 64;

#[derive(Clone, Copy, Default)]
struct Page {
    number: u64,
    taken: u64,
}

pub(super) struct Calendar {
    pages: Box<[Page; PAGES]>,
}

impl Calendar {
    pub fn new() -> Self {
        Self { pages: Box::new([Page::default(); PAGES]) }
    }

    /// Takes the first `length` consecutive free cycles from `cycle` on, at most [`LONGEST_RESERVATION`], and returns the first.
    pub fn reserve(&mut self, cycle: u64, length: u64) -> u64 {
        let first = self.first_free(cycle, length);
        let cycles = u128::from(u64::MAX >> (64 - length)) << (first % 64);
        self.take(first / 64, cycles as u64);
        self.take(first / 64 + 1, (cycles >> 64) as u64);
        first
    }

    /// What [`Self::reserve`] would return.
    pub fn first_free(&self, mut cycle: u64, length: u64) -> u64 {
        loop {
            let (number, offset) = (cycle / 64, cycle % 64);
            let taken = ((u128::from(self.taken(number + 1)) << 64 | u128::from(self.taken(number))) >> offset) as u64;
            let Some(last_clash) = (taken & u64::MAX >> (64 - length)).checked_ilog2() else { return cycle };
            cycle += u64::from(last_clash + (taken >> last_clash).trailing_ones());
        }
    }

    fn taken(&self, number: u64) -> u64 {
        let page = self.pages[number as usize % PAGES];
        if page.number == number { page.taken } else { 0 }
    }

    fn take(&mut self, number: u64, cycles: u64) {
        let taken = self.taken(number) | cycles;
        let page = &mut self.pages[number as usize % PAGES];
        if page.number <= number {
            *page = Page { number, taken };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_takes_the_first_gap_that_fits() {
        let mut calendar = Calendar::new();
        let requests = [(62, 4), (60, 4), (58, 4), (0, 1), (59, 1), (1_000_000, 8), (62, 1)];
        let starts = requests.map(|(cycle, length)| calendar.reserve(cycle, length));
        assert_eq!(starts, [62, 66, 58, 0, 70, 1_000_000, 71]);
    }
}
