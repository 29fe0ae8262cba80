//! Happens-before, as the reservation station enforces it.
//!
//! Each queue issues in order, and a command waits for those of other queues whose span of rows overlaps its own.
//! Executes and stores also finish in order, so a count says which are done. Loads do not: one is known to be done
//! only through a command that waited for it.

use super::memory::common;
use std::ops::Range;

/// Loads older than this many are taken to be done, which bounds time and memory.
pub(super) const WINDOW: usize = 1024;

/// The queues whose commands wait for loads.
#[derive(Clone, Copy)]
pub(super) enum Waiter {
    Execute,
    Store,
}

/// How many executes and stores are known to come before some point.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Clock([u64; 2]);

impl Clock {
    const NEVER: Self = Self([u64::MAX; 2]);

    pub fn of(self, queue: Waiter) -> u64 {
        self.0[queue as usize]
    }

    fn join(self, other: &Self) -> Self {
        Self([self.0[0].max(other.0[0]), self.0[1].max(other.0[1])])
    }
}

/// Rows are numbered through the scratchpad and on through the accumulator.
pub(super) struct Order {
    /// As the latest command of each queue issues.
    pub load: Clock,
    pub execute: Clock,
    pub store: Clock,
    /// For each row, the clock of the latest such command whose span covers it.
    loaded: Marks,
    read_by_execute: Marks,
    written_by_execute: Marks,
    stored: Marks,
    /// Loads are numbered from 0. Those in this range may be in flight.
    pub open: Range<u64>,
    /// For each open load, the first command of each queue that waited for it.
    waiters: Vec<Clock>,
    unawaited: [Unawaited; 2],
}

/// The loads that no command of one queue has waited for.
#[derive(Clone)]
struct Unawaited {
    loads: Vec<(u64, Range<usize>)>,
    /// False for a row that none of them covers, which spares most commands the search.
    may_cover: Vec<bool>,
}

impl Order {
    pub fn new(rows: usize) -> Self {
        let clocks = || Marks::new(rows);
        let unawaited = Unawaited { loads: Vec::new(), may_cover: vec![false; rows] };
        Self {
            load: Clock::default(),
            execute: Clock::default(),
            store: Clock::default(),
            loaded: clocks(),
            read_by_execute: clocks(),
            written_by_execute: clocks(),
            stored: clocks(),
            open: 0..0,
            waiters: vec![Clock::NEVER; WINDOW],
            unawaited: [unawaited.clone(), unawaited],
        }
    }

    pub fn fence(&mut self) {
        let now = self.execute.join(&self.store);
        (self.load, self.execute, self.store) = (now, now, now);
        self.open.start = self.open.end;
        self.unawaited.iter_mut().for_each(|queue| queue.loads.clear());
    }

    /// Returns the load's number.
    pub fn issue_load(&mut self, span: Range<usize>) -> u64 {
        for earlier in [&self.read_by_execute, &self.written_by_execute, &self.stored] {
            self.load = earlier.join(&span, self.load);
        }
        self.loaded.set(&span, self.load);
        let number = self.open.end;
        self.open = self.open.start.max((number + 1).saturating_sub(WINDOW as u64))..number + 1;
        self.waiters[slot(number)] = Clock::NEVER;
        for queue in &mut self.unawaited {
            if queue.loads.len() >= 2 * WINDOW {
                queue.loads.retain(|(number, _)| self.open.contains(number));
            }
            queue.may_cover[span.clone()].fill(true);
            queue.loads.push((number, span.clone()));
        }
        number
    }

    /// What the loads that an execute waits for knew is left out: the queues that could learn it know it already.
    pub fn issue_execute(&mut self, reads: [Range<usize>; 2], writes: Range<usize>) {
        self.execute.0[Waiter::Execute as usize] += 1;
        if !writes.is_empty() {
            self.execute = self.stored.join(&writes, self.execute);
            self.await_loads(Waiter::Execute, self.execute, &writes);
            self.written_by_execute.set(&writes, self.execute);
        }
        for span in reads.into_iter().filter(|span| !span.is_empty()) {
            self.await_loads(Waiter::Execute, self.execute, &span);
            self.read_by_execute.set(&span, self.execute);
        }
    }

    pub fn issue_store(&mut self, span: Range<usize>) {
        self.store.0[Waiter::Store as usize] += 1;
        for earlier in [&self.loaded, &self.written_by_execute] {
            self.store = earlier.join(&span, self.store);
        }
        self.await_loads(Waiter::Store, self.store, &span);
        self.stored.set(&span, self.store);
    }

    /// Whether a load is sure to have finished at `clock`.
    pub fn is_load_done(&self, number: u64, clock: Clock) -> bool {
        let waiters = self.waiters[slot(number)].0;
        number < self.open.start || waiters[0] <= clock.0[0] || waiters[1] <= clock.0[1]
    }

    pub fn is_load_awaited(&self, number: u64) -> bool {
        self.waiters[slot(number)].0 != Clock::NEVER.0
    }

    /// Whether every execute that writes `row` is sure to have finished at `clock`.
    pub fn is_result_done(&self, row: usize, clock: Clock) -> bool {
        self.written_by_execute.join(&(row..row + 1), clock).of(Waiter::Execute) == clock.of(Waiter::Execute)
    }

    #[inline]
    fn await_loads(&mut self, queue: Waiter, now: Clock, span: &Range<usize>) {
        let Unawaited { loads, may_cover } = &mut self.unawaited[queue as usize];
        let may_cover = &mut may_cover[span.clone()];
        if !may_cover.iter().fold(false, |any, &row| any | row) {
            return;
        }
        may_cover.fill(false);
        loads.retain(|(number, rows)| {
            let overlaps = rows.start < span.end && span.start < rows.end;
            if overlaps && self.open.contains(number) {
                self.waiters[slot(*number)].0[queue as usize] = now.of(queue);
            }
            !overlaps
        });
    }
}

/// A clock for each row, set by one queue and so never lowered. Chunks keep the spans of wide loads cheap.
struct Marks {
    rows: Vec<Clock>,
    /// For each chunk, the latest clock set on any of its rows, and on all of them at once.
    any: Vec<Clock>,
    all: Vec<Clock>,
}

impl Marks {
    const CHUNK: usize = 64;

    fn new(rows: usize) -> Self {
        let chunks = vec![Clock::default(); rows.div_ceil(Self::CHUNK)];
        Self { rows: vec![Clock::default(); rows], any: chunks.clone(), all: chunks }
    }

    #[inline]
    fn set(&mut self, span: &Range<usize>, clock: Clock) {
        for (chunk, rows) in Self::chunks(span) {
            self.any[chunk] = clock;
            match rows.len() {
                Self::CHUNK => self.all[chunk] = clock,
                _ => self.rows[rows].fill(clock),
            }
        }
    }

    /// Advances `clock` past every row of `span`.
    #[inline]
    fn join(&self, span: &Range<usize>, clock: Clock) -> Clock {
        Self::chunks(span).fold(clock, |clock, (chunk, rows)| match clock.join(&self.any[chunk]) {
            latest if latest == clock || rows.len() == Self::CHUNK => latest,
            _ => self.rows[rows].iter().fold(clock.join(&self.all[chunk]), Clock::join),
        })
    }

    #[inline]
    fn chunks(span: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let chunks = if span.is_empty() { 0..0 } else { span.start / Self::CHUNK..span.end.div_ceil(Self::CHUNK) };
        chunks.map(|chunk| (chunk, common(span, &(chunk * Self::CHUNK..(chunk + 1) * Self::CHUNK))))
    }
}

/// Where an open load is kept in a ring of [`WINDOW`].
pub(super) fn slot(number: u64) -> usize {
    (number % WINDOW as u64) as usize
}
