//! A model of Gemmini for the built-in simulator.
//!
//! Each command is decoded into an `Instruction` and takes effect at once, in program order. On a timed machine
//! it then passes through a model of the queues and units, which tells how long it takes.

mod array;
mod counters;
mod execute;
mod fault;
mod features;
mod hazards;
mod instruction;
mod load;
mod local;
mod loops;
mod normaliser;
mod operation;
mod performance;
mod scale;
mod stopwatch;
mod store;
mod timing;

pub use counters::{Class, Counters};
pub use stopwatch::Stopwatch;
pub use timing::{Span, Timing, Unit};

use execute::Executor;
use fault::Fault;
use hazards::Hazards;
use instruction::{Instruction, LoadConfig, StoreConfig};
use local::Local;
use loops::{LoopCommand, Loops};
use merlin_gemmini_hardware::{Features, Hardware, Isa};
use merlin_sim::{Clock, Command, Coprocessor, Memory, Refusal, Response};
use normaliser::Normaliser;
use operation::Operation;
use performance::{CounterAccess, PerformanceCounters, Signal};

/// Gemmini listens on the opcode `custom-3`.
const CUSTOM_OPCODE: u8 = 3;

/// One Gemmini, to pass to [`merlin_sim::Machine::run`].
pub struct Gemmini {
    local: Local,
    loads: [LoadConfig; instruction::LOAD_SLOTS],
    store: StoreConfig,
    executor: Executor,
    normaliser: Normaliser,
    loops: Loops,
    performance: PerformanceCounters,
    isa: Isa,
    features: Features,
    counters: Counters,
    hazards: Hazards,
    timing: Timing,
    model: timing::Model,
}

impl Gemmini {
    /// A device after reset, with zeroed memories and configuration.
    pub fn new(hardware: &Hardware) -> Self {
        Self {
            local: Local::new(hardware),
            loads: Default::default(),
            store: StoreConfig::default(),
            executor: Executor::new(hardware.dim),
            normaliser: Normaliser::new(hardware.isa),
            loops: Loops::new(hardware),
            performance: PerformanceCounters::default(),
            isa: hardware.isa,
            features: hardware.features,
            counters: Counters::default(),
            hazards: Hazards::new(hardware),
            timing: Timing::default(),
            model: timing::Model::new(hardware),
        }
    }

    /// Chooses how much the device knows of time. The default is [`Timing::On`].
    pub fn with_timing(mut self, timing: Timing) -> Self {
        self.timing = timing;
        self.model.keep_timeline(timing == Timing::Traced);
        self
    }

    /// What the units have finished since reset. It is empty unless timing is [`Timing::Traced`].
    pub fn timeline(&self) -> &[Span] {
        self.model.timeline()
    }

    /// The totals since reset. Subtract an earlier reading to measure a stretch of the program.
    pub fn counters(&self) -> Counters {
        let mut counters = self.counters;
        (counters.busy, counters.active_cycles) = (self.model.busy_cycles(), self.model.active_cycles());
        counters
    }

    /// One line for each hazard since reset, in which `locate` names the pc of each instruction.
    pub fn hazards<L: std::fmt::Display>(&self, locate: impl Fn(u64) -> L) -> Vec<String> {
        self.hazards.describe(locate)
    }

    fn apply(&mut self, instruction: Instruction, memory: &mut Memory) -> Result<(), Fault> {
        let Self { local, executor, normaliser, counters, .. } = self;
        match features::admit(instruction, &self.features)? {
            // It empties the TLB, and nothing here is translated.
            Instruction::Flush => {}
            Instruction::ConfigExecute(config) => executor.configure(config),
            Instruction::ConfigLoad { slot, config } => self.loads[slot] = config,
            Instruction::ConfigStore(config) => {
                self.store.update(config);
                normaliser.end_softmax();
            }
            Instruction::ConfigNormaliser(config) => normaliser.configure(config)?,
            Instruction::Load { slot, from, to } => {
                counters.dram_bytes_read += load::load(&self.loads[slot], from, to, local, memory)?;
            }
            Instruction::Store { from, to } => {
                counters.dram_bytes_written += store::store(&self.store, normaliser, from, to, local, memory)?;
                normaliser.restart();
            }
            Instruction::StoreLocal { from, to, stride } => {
                store::store_local(&self.store, normaliser, from, (to, stride), local)?;
                normaliser.restart();
            }
            Instruction::Measure { from, statistic } => normaliser.measure(from, statistic, local)?,
            Instruction::Preload { stationary, result } => executor.preload(stationary, result),
            Instruction::Compute { a, streamed, uses_preload } => executor.compute(a, streamed, uses_preload, local)?,
        }
        counters.record(Class::of(&instruction));
        Ok(())
    }

    /// Carries out an instruction of the CPU or of a loop, and returns the effort that it took.
    fn issue(&mut self, instruction: Instruction, memory: &mut Memory) -> Result<u64, String> {
        let outcome = self.apply(instruction, memory);
        self.hazards.observe(&instruction, &outcome, memory);
        outcome.map_err(|fault| format!("{}: {fault}", Class::of(&instruction).name()))?;
        let rows = match (instruction, self.store.pooling) {
            (Instruction::Store { .. }, Some(pooling)) => pooling.rows_read(),
            _ => self.local.dim,
        };
        Ok((rows * self.local.dim) as u64)
    }

    fn issue_loop(
        &mut self,
        command: LoopCommand,
        memory: &mut Memory,
        clock: Option<Clock<'_>>,
    ) -> Result<Response, String> {
        let name = command.kind.name();
        let Some(unrolled) = self.loops.accept(command).map_err(|fault| format!("{name}: {fault}"))? else {
            let accepted = clock.map_or(0, |clock| self.model.offer_loop_operands(clock));
            return Ok(Response { accepted, ..Response::default() });
        };
        self.counters.loops += 1;
        let efforts = unrolled.instructions().map(|instruction| self.issue(instruction, memory));
        let effort = efforts.sum::<Result<_, _>>().map_err(|fault| format!("{name}, in its {fault}"))?;
        let accepted = clock.map_or(0, |clock| self.model.offer_loop(command.kind, &unrolled, clock));
        Ok(Response { result: 0, effort, accepted })
    }

    fn read_counter(&mut self, access: CounterAccess, clock: Option<Clock<'_>>) -> Result<Response, String> {
        let answered = clock.map(|clock| self.model.offer_query(clock));
        let busy = |unit: Unit| answered.map(|_| self.model.busy_cycles()[unit as usize]);
        let waiting = |unit| answered.map(|cycle| self.model.waiting(unit, cycle));
        let total = |signal| match signal {
            Signal::BytesRead => Some(self.counters.dram_bytes_read),
            Signal::BytesWritten => Some(self.counters.dram_bytes_written),
            Signal::LoadCycles => busy(Unit::Load),
            Signal::ExecuteCycles => busy(Unit::Execute),
            Signal::StoreCycles => busy(Unit::Store),
            Signal::WaitingLoads => waiting(Unit::Load),
            Signal::WaitingExecutes => waiting(Unit::Execute),
            Signal::WaitingStores => waiting(Unit::Store),
        };
        let value = self.performance.access(access, total).map_err(|fault| format!("COUNTER: {fault}"))?;
        Ok(Response { result: value.into(), effort: 0, accepted: answered.unwrap_or(0) })
    }
}

impl Coprocessor for Gemmini {
    fn core_access(&mut self, access: merlin_sim::CoreAccess) {
        self.hazards.observe_core(access);
    }

    fn execute(
        &mut self,
        command: Command,
        memory: &mut Memory,
        clock: Option<Clock<'_>>,
    ) -> Result<Response, Refusal> {
        let Command { custom: CUSTOM_OPCODE, funct, rs1, rs2, .. } = command else { return Err(Refusal::Illegal) };
        self.hazards.pc = command.pc;
        let operation = Operation::decode(self.isa, funct, rs1, rs2)
            .map_err(|fault| Refusal::Fault(format!("gemmini: {fault}")))?;
        let refuse = |fault| Refusal::Fault(format!("gemmini {fault}"));
        let clock = clock.filter(|_| self.timing != Timing::Off);
        self.hazards.observe_command(&command, &operation);
        match operation {
            Operation::Single(instruction) => {
                let effort = self.issue(instruction, memory).map_err(refuse)?;
                let accepted = clock.map_or(0, |clock| self.model.offer(&instruction, clock));
                Ok(Response { result: 0, effort, accepted })
            }
            Operation::Loop(command) => self.issue_loop(command, memory, clock).map_err(refuse),
            Operation::Counter(access) => self.read_counter(access, clock).map_err(refuse),
            Operation::GateClock => Ok(Response::default()),
        }
    }

    fn fence(&mut self, memory: &mut Memory, clock: Option<Clock<'_>>) -> Result<u64, Refusal> {
        self.hazards.fence(memory);
        Ok(clock.map_or(0, |clock| self.model.drain(clock.system)))
    }

    fn catch_up(&mut self, clock: Clock<'_>) {
        self.model.catch_up(clock);
    }
}

/// Each row and column of a rectangle, row by row.
fn grid(rows: usize, cols: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |y| (0..cols).map(move |x| (y, x)))
}
