//! A model of Gemmini for the built-in simulator.
//!
//! Each command is decoded into an [`Instruction`] and takes effect at once, in program order.

mod array;
mod counters;
mod execute;
mod fault;
mod instruction;
mod load;
mod local;
mod scale;
mod store;
mod timing;

pub use counters::{Class, Counters};
pub use fault::Fault;
pub use instruction::{
    Dataflow, ExecuteConfig, ExecuteMode, Instruction, LoadConfig, LocalAddress, Pooling, StoreConfig, Tile,
};
pub use timing::{Span, Timing, Unit};

use execute::Executor;
use local::Local;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{Clock, Command, Coprocessor, Memory, Refusal, Response};

/// Gemmini listens on the opcode `custom-3`.
const CUSTOM_OPCODE: u8 = 3;

/// One Gemmini, to pass to [`merlin_sim::Machine::run`].
pub struct Gemmini {
    local: Local,
    loads: [LoadConfig; instruction::LOAD_SLOTS],
    store: StoreConfig,
    executor: Executor,
    counters: Counters,
    timing: Timing,
    timeline: Vec<Span>,
}

impl Gemmini {
    /// A device after reset, with zeroed memories and configuration.
    pub fn new(hardware: &Hardware) -> Self {
        Self {
            local: Local::new(hardware),
            loads: Default::default(),
            store: StoreConfig::default(),
            executor: Executor::new(hardware.dim),
            counters: Counters::default(),
            timing: Timing::default(),
            timeline: Vec::new(),
        }
    }

    /// Chooses how much the device knows of time. The default is [`Timing::On`].
    pub fn with_timing(mut self, timing: Timing) -> Self {
        self.timing = timing;
        self
    }

    /// What the units have finished since reset. It is empty unless timing is [`Timing::Traced`].
    pub fn timeline(&self) -> &[Span] {
        &self.timeline
    }

    /// The totals since reset. Subtract an earlier reading to measure a stretch of the program.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Carries out one decoded instruction.
    pub fn apply(&mut self, instruction: Instruction, memory: &mut Memory) -> Result<(), Fault> {
        let Self { local, executor, counters, .. } = self;
        match instruction {
            // It empties the TLB, and nothing here is translated.
            Instruction::Flush => {}
            Instruction::ConfigExecute(config) => executor.configure(config),
            Instruction::ConfigLoad { slot, config } => self.loads[slot] = config,
            Instruction::ConfigStore(config) => self.store = config,
            Instruction::Load { slot, from, to } => {
                counters.dram_bytes_read += load::load(&self.loads[slot], from, to, local, memory)?;
            }
            Instruction::Store { from, to } => {
                counters.dram_bytes_written += store::store(&self.store, from, to, local, memory)?;
            }
            Instruction::Preload { stationary, result } => executor.preload(stationary, result),
            Instruction::Compute { a, streamed, uses_preload } => executor.compute(a, streamed, uses_preload, local)?,
        }
        counters.record(Class::of(&instruction));
        Ok(())
    }
}

impl Coprocessor for Gemmini {
    fn execute(&mut self, command: Command, memory: &mut Memory, _: Option<Clock<'_>>) -> Result<Response, Refusal> {
        let Command { custom: CUSTOM_OPCODE, funct, rs1, rs2, .. } = command else { return Err(Refusal::Illegal) };
        let instruction =
            Instruction::decode(funct, rs1, rs2).map_err(|fault| Refusal::Fault(format!("gemmini: {fault}")))?;
        let refuse = |fault| Refusal::Fault(format!("gemmini {}: {fault}", Class::of(&instruction).name()));
        self.apply(instruction, memory).map_err(refuse)?;
        let rows = match (instruction, self.store.pooling) {
            (Instruction::Store { .. }, Some(pooling)) => pooling.rows_read(),
            _ => self.local.dim,
        };
        Ok(Response { result: 0, accepted: 0, effort: (rows * self.local.dim) as u64 })
    }
}
