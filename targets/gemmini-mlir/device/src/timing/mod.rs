//! When commands start and finish. Their effects on data are not this module's business.
//!
//! The model is a set of stages. Each says when its next step is due, and the earliest goes first, so that requests
//! reach the memory system and the banks in order of time. A step is one command, one pass through the array, one bus
//! request or one local row. The model lags behind the core, and runs only when the core needs an answer.
//!
//! Queue sizes and latencies are those of Gemmini's default configuration, which its header does not describe.

mod activity;
mod array;
mod banks;
mod cycles;
mod dma;
mod front;
mod job;
mod load;
mod station;
mod store;
mod unroller;

pub use activity::{Span, Timing, Unit};

use crate::instruction::Instruction;
use crate::loops::{LoopKind, Unrolled};
use activity::Activity;
use array::Array;
use banks::Banks;
use cycles::NEVER;
use front::{Command, Front};
use job::Planner;
use load::Loader;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{Answer, Clock, MemorySystem};
use station::Station;
use store::Storer;
use unroller::Loop;

/// What the three units work on together.
struct Shared {
    station: Station,
    banks: Banks,
    activity: Activity,
}

pub(crate) struct Model {
    planner: Planner,
    front: Front,
    shared: Shared,
    loader: Loader,
    array: Array,
    storer: Storer,
    /// The cycle of the latest step.
    now: u64,
}

impl Model {
    pub fn new(hardware: &Hardware) -> Self {
        Self {
            planner: Planner::new(hardware),
            front: Front::default(),
            shared: Shared { station: Station::new(), banks: Banks::new(hardware), activity: Activity::default() },
            loader: Loader::new(hardware),
            array: Array::new(hardware),
            storer: Storer::new(hardware),
            now: 0,
        }
    }

    pub fn keep_timeline(&mut self, keep: bool) {
        self.shared.activity.timeline = keep.then(Vec::new);
    }

    pub fn timeline(&self) -> &[Span] {
        self.shared.activity.timeline.as_deref().unwrap_or_default()
    }

    pub fn busy_cycles(&self) -> [u64; Unit::ALL.len()] {
        self.shared.activity.busy
    }

    pub fn active_cycles(&self) -> u64 {
        self.shared.activity.active
    }

    /// Takes an instruction from the core, and returns the cycle at which there was room for it.
    pub fn offer(&mut self, instruction: &Instruction, clock: Clock<'_>) -> u64 {
        let command = self.planner.plan(instruction).map_or(Command::Other, Command::Job);
        self.accept(command, clock)
    }

    /// Likewise for a command that sets operands of a loop.
    pub fn offer_loop_operands(&mut self, clock: Clock<'_>) -> u64 {
        self.accept(Command::LoopOperands, clock)
    }

    /// Likewise for a command that starts a loop.
    pub fn offer_loop(&mut self, kind: LoopKind, unrolled: &Unrolled, clock: Clock<'_>) -> u64 {
        let jobs = Loop::new(kind, unrolled, &mut self.planner);
        self.accept(Command::Loop(Box::new(jobs)), clock)
    }

    /// Takes a command that reads a counter, and returns the cycle of the answer. It waits for no unit.
    pub fn offer_query(&mut self, clock: Clock<'_>) -> u64 {
        let Clock { now, system } = clock;
        self.accept(Command::Other, Clock { now, system });
        self.run_until(Front::is_empty, system);
        self.front.last_busy() + 1
    }

    /// A unit's jobs in the reservation station at the cycle of the latest answer.
    pub fn waiting(&self, unit: Unit, cycle: u64) -> u64 {
        self.shared.station.occupied(unit, cycle) as u64
    }

    fn accept(&mut self, command: Command, clock: Clock<'_>) -> u64 {
        self.run_until(Front::has_room, clock.system);
        self.front.accept(command, clock.now)
    }

    fn run_until(&mut self, is_reached: impl Fn(&Front) -> bool, system: &mut MemorySystem) {
        while !is_reached(&self.front) {
            if !self.step(NEVER, system) {
                self.array.abandon_preload(self.now, &mut self.shared);
            }
        }
    }

    /// Takes every step whose request would reach memory before one that the core makes at `clock.now`.
    pub fn catch_up(&mut self, clock: Clock<'_>) {
        let limit = clock.system.ahead_of_core(clock.now).saturating_sub(dma::TO_BUS);
        while self.step(limit, clock.system) {}
    }

    /// Finishes all commands, and returns the first idle cycle.
    pub fn drain(&mut self, system: &mut MemorySystem) -> u64 {
        while self.step(NEVER, system) {}
        self.front.last_busy().max(self.shared.station.last_done).max(self.storer.last_acknowledged) + 1
    }

    /// Takes the earliest step, if one is due before `limit`.
    fn step(&mut self, limit: u64, system: &mut MemorySystem) -> bool {
        let Self { front, shared, loader, array, storer, .. } = self;
        let due = [
            system.answer_due().unwrap_or(NEVER),
            loader.write_due(),
            storer.write_due(),
            array.due(&shared.station),
            loader.request_due(&shared.station),
            storer.read_due(&shared.station),
            front.due(&shared.station),
        ];
        let (mut stage, mut now) = (due.len(), limit);
        for (index, cycle) in due.into_iter().enumerate() {
            if cycle < now {
                (stage, now) = (index, cycle);
            }
        }
        match stage {
            0 => match system.next_answer() {
                Some(Answer { ticket, cycle }) if ticket < dma::FIRST_STORE_TICKET => loader.receive(ticket, cycle),
                Some(Answer { ticket, cycle }) => storer.acknowledge(ticket - dma::FIRST_STORE_TICKET, cycle),
                None => return false,
            },
            1 => loader.write(shared),
            2 => storer.write(now, shared, system),
            3 => array.step(now, shared),
            4 => loader.request(now, shared, system),
            5 => storer.read(now, shared),
            6 => front.step(now, &mut shared.station),
            _ => return false,
        }
        self.now = self.now.max(now);
        true
    }
}
