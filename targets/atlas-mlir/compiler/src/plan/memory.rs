//! Gives blocks their addresses as a register allocator would, and works out what each step and each job waits for.
//!
//! A load gets the memory that has been free longest, so that the mover can run far ahead. A store is put off until a load
//! would have to wait as long, since the mover takes its jobs in order.

use super::dense::contiguous;
use super::{Action, Base, Block, Event, Job, Move, Place, Spot, Step};
use merlin_atlas_hardware::{REGISTER_BYTES, VMEM_BYTES};
use std::collections::VecDeque;
use std::ops::Range;

/// VMEM is given out in these, which a tile's address must be a multiple of.
const PAGE: usize = REGISTER_BYTES;
const PAGES: usize = VMEM_BYTES / PAGE;

/// How many steps, loads and stores there had been when some memory was last used by each. Loads count among all jobs.
#[derive(Clone, Copy, Default, PartialEq)]
struct History {
    steps: usize,
    writing_steps: usize,
    loads: usize,
    stores: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Page {
    owner: Option<usize>,
    /// While it has no owner.
    history: History,
}

#[derive(Clone, Default)]
struct State {
    pages: Option<Range<usize>>,
    history: History,
    /// What had used its memory before it.
    inherited: History,
    /// The positions of the actions still to come that use it.
    uses: VecDeque<usize>,
    spilled_at: Option<Place>,
    /// Whether evicting it would lose something.
    is_dirty: bool,
}

struct Allocator<'a> {
    blocks: &'a [Block],
    states: Vec<State>,
    pages: Vec<Page>,
    /// Those that must stay where they are.
    pinned: Vec<usize>,
    now: usize,
    command: usize,
    events: Vec<Event>,
    steps: usize,
    jobs: usize,
    /// For each store that has its place among the jobs, how many those were with it. The others follow, in order.
    placed_stores: Vec<usize>,
    pending_stores: VecDeque<(Job, Range<i64>, usize)>,
    /// What the latest job stored.
    last_store: Option<(Base, Range<i64>)>,
    scratch_bytes: usize,
}

/// The events, and the bytes of scratch memory with what is spilled.
pub fn allocate(actions: &[(usize, Action)], blocks: &[Block], scratch_bytes: usize) -> (Vec<Event>, usize) {
    let mut states = vec![State::default(); blocks.len()];
    for (position, (_, action)) in actions.iter().enumerate() {
        action.blocks().into_iter().for_each(|(block, _)| states[block].uses.push_back(position));
    }
    let (pinned, events, placed_stores, pending_stores) = Default::default();
    let pages = vec![Page::default(); PAGES];
    let mut allocator = Allocator {
        blocks,
        states,
        pages,
        pinned,
        now: 0,
        command: 0,
        events,
        steps: 0,
        jobs: 0,
        placed_stores,
        pending_stores,
        last_store: None,
        scratch_bytes,
    };
    for (position, (command, action)) in actions.iter().enumerate() {
        (allocator.now, allocator.command) = (position, *command);
        allocator.perform(action);
        for (block, _) in action.blocks() {
            allocator.states[block].uses.pop_front();
            if allocator.states[block].uses.is_empty() {
                allocator.release(block);
            }
        }
    }
    allocator.place_stores(usize::MAX);
    (allocator.events, allocator.scratch_bytes)
}

impl Allocator<'_> {
    fn perform(&mut self, action: &Action) {
        let (used, pinned_before) = (action.blocks(), self.pinned.len());
        self.pinned.extend(used.iter().map(|it| it.0));
        // Weights come last among a product's arguments, but should not wait behind rows that are still being stored.
        for &(block, _) in used.iter().rev() {
            self.bring(block, matches!(action, Action::Move(_)));
        }
        self.pinned.truncate(pinned_before);
        match action {
            Action::Move(transfer) => self.transfer(transfer),
            Action::Run { kernel, arguments, .. } => {
                let mut after_jobs = 0;
                self.steps += 1;
                for (block, is_written) in used {
                    let State { history, inherited, .. } = self.states[block];
                    let stores = if is_written { history.stores.max(inherited.stores) } else { 0 };
                    after_jobs = after_jobs.max(history.loads).max(self.place_stores(stores));
                    let state = &mut self.states[block];
                    state.history.steps = self.steps;
                    if is_written {
                        (state.history.writing_steps, state.is_dirty) =
                            (self.steps, self.blocks[block].fill.is_empty());
                    }
                }
                let addresses = arguments.iter().map(|&spot| self.address(spot)).collect();
                self.events.push(Event::Step(Step {
                    kernel: kernel.clone(),
                    addresses,
                    after_jobs,
                    command: self.command,
                }));
            }
        }
    }

    fn address(&self, Spot { block, offset }: Spot) -> usize {
        self.states[block].pages.as_ref().expect("it has been brought").start * PAGE + offset
    }

    fn bring(&mut self, block: usize, is_moved: bool) {
        if self.states[block].pages.is_some() {
            return;
        }
        let (Block { bytes, fill, .. }, spilled_at) = (&self.blocks[block], self.states[block].spilled_at);
        self.settle(block, is_moved || spilled_at.is_some() || matches!(fill.last(), Some(Action::Move(_))));
        let reload = spilled_at.map(|place| contiguous(true, Spot { block, offset: 0 }, place, *bytes));
        let actions = reload.as_ref().unwrap_or(fill);
        for (position, action) in actions.iter().enumerate() {
            self.perform(action);
            let is_spent = |stage: usize| {
                actions.get(position + 1).is_none_or(|next| next.blocks().iter().all(|it| it.0 != stage))
            };
            let stages = action.blocks().into_iter().map(|it| it.0).filter(|&stage| stage != block && is_spent(stage));
            stages.for_each(|stage| self.release(stage));
        }
    }

    /// Finds it memory, and evicts what is there.
    fn settle(&mut self, block: usize, is_loaded: bool) {
        let count = self.blocks[block].bytes.div_ceil(PAGE);
        let start = self.best_start(count, is_loaded).expect("the blocks of one kernel leave a gap as wide as any");
        let mut inherited = History::default();
        for page in start..start + count {
            self.pages[page].owner.into_iter().for_each(|victim| self.evict(victim));
            let history = self.pages[page].history;
            (inherited.steps, inherited.stores) =
                (inherited.steps.max(history.steps), inherited.stores.max(history.stores));
            self.pages[page] = Page { owner: Some(block), history: History::default() };
        }
        let state = &mut self.states[block];
        (state.pages, state.history, state.inherited, state.is_dirty) =
            (Some(start..start + count), History::default(), inherited, false);
    }

    fn best_start(&self, count: usize, is_loaded: bool) -> Option<usize> {
        let edges = (0..=PAGES).filter(|&at| at == 0 || at == PAGES || self.pages[at - 1] != self.pages[at]);
        let starts = edges
            .flat_map(|edge| [Some(edge), edge.checked_sub(count)])
            .flatten()
            .filter(|start| start + count <= PAGES);
        let cost = |start: usize| {
            let (mut loss, mut steps, mut stores) = (0, 0, 0);
            for run in self.pages[start..start + count].chunk_by(PartialEq::eq) {
                let history = run[0].owner.map_or(run[0].history, |victim| self.states[victim].history);
                (steps, stores) = (steps.max(history.steps), stores.max(history.stores));
                if let Some(victim) = run[0].owner {
                    loss += self.loss(victim)?;
                }
            }
            Some(if is_loaded { (loss, steps, PAGES - start, start) } else { (loss, stores, start, start) })
        };
        starts.filter_map(cost).min().map(|best| best.3)
    }

    /// The traffic of evicting a block, over the time for which that frees its memory. `None` if it has to stay.
    fn loss(&self, block: usize) -> Option<u64> {
        let state = &self.states[block];
        let next_use = state.uses.front().filter(|_| !self.pinned.contains(&block))?;
        let traffic = self.blocks[block].bytes as u64 * (1 + u64::from(state.is_dirty));
        Some(1 + (traffic << 16) / (next_use - self.now + 1) as u64)
    }

    fn evict(&mut self, block: usize) {
        if self.states[block].is_dirty {
            let bytes = self.blocks[block].bytes.next_multiple_of(PAGE);
            let place = *self.states[block].spilled_at.get_or_insert_with(|| {
                self.scratch_bytes += bytes;
                Place { base: Base::Scratch, offset: (self.scratch_bytes - bytes) as i64 }
            });
            contiguous(false, Spot { block, offset: 0 }, place, bytes).iter().for_each(|store| self.perform(store));
        }
        self.release(block);
    }

    fn release(&mut self, block: usize) {
        let State { history, inherited, .. } = self.states[block];
        let history = History {
            steps: history.steps.max(inherited.steps),
            stores: history.stores.max(inherited.stores),
            ..History::default()
        };
        if let Some(pages) = self.states[block].pages.take() {
            self.pages[pages].fill(Page { owner: None, history });
        }
    }

    fn transfer(&mut self, Move { transfer, vmem, dram, span, patches }: &Move) {
        let State { history, inherited, .. } = self.states[vmem.block];
        let job = |after_steps| Job {
            transfer: transfer.clone(),
            vmem: self.address(*vmem),
            dram: *dram,
            patches: *patches,
            after_steps,
            drains: false,
        };
        if !transfer.is_load() {
            self.pending_stores.push_back((job(history.writing_steps), span.clone(), history.loads));
            self.states[vmem.block].history.stores = self.placed_stores.len() + self.pending_stores.len();
            return;
        }
        let mut job = job(history.steps.max(inherited.steps));
        let overlaps = |base: Base, stored: &Range<i64>| {
            let is_padding = patches.is_some_and(|(_, padding)| padding.base == base);
            is_padding || (base == dram.base && stored.start < span.end && span.start < stored.end)
        };
        let is_due = |(store, span, _): &(Job, Range<i64>, usize)| {
            store.after_steps <= job.after_steps || overlaps(store.dram.base, span)
        };
        let due = self.pending_stores.iter().rposition(is_due).map_or(0, |last| self.placed_stores.len() + last + 1);
        self.place_stores(due);
        let follows_at_once = self.place_stores(inherited.stores) == self.jobs;
        job.drains = self.last_store.take().is_some_and(|(base, stored)| follows_at_once || overlaps(base, &stored));
        self.events.push(Event::Job(job));
        self.jobs += 1;
        let state = &mut self.states[vmem.block];
        state.history.loads = self.jobs;
        // A stage that is read before it is stored has nowhere else to come from.
        state.is_dirty |= state.spilled_at.is_none() && self.blocks[vmem.block].fill.is_empty();
    }

    /// Gives the first `count` stores their places, and returns how many jobs there were with the last of them.
    fn place_stores(&mut self, count: usize) -> usize {
        while self.placed_stores.len() < count {
            let Some((job, span, loads)) = self.pending_stores.pop_front() else { break };
            let drains = loads == self.jobs && loads > 0;
            self.last_store = Some((job.dram.base, span));
            self.events.push(Event::Job(Job { drains, ..job }));
            self.jobs += 1;
            self.placed_stores.push(self.jobs);
        }
        self.placed_stores[..count.min(self.placed_stores.len())].last().copied().unwrap_or(0)
    }
}
