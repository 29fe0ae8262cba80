//! What the device has done: instructions by class, and memory traffic.

use crate::Unit;
use crate::instruction::Instruction;

/// The classes of instruction, as contracts name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Flush,
    ConfigEx,
    ConfigLd,
    ConfigSt,
    Mvin,
    Mvout,
    Preload,
    ComputePreloaded,
    ComputeAccumulate,
}

impl Class {
    pub const ALL: [Self; 9] = [
        Self::Flush,
        Self::ConfigEx,
        Self::ConfigLd,
        Self::ConfigSt,
        Self::Mvin,
        Self::Mvout,
        Self::Preload,
        Self::ComputePreloaded,
        Self::ComputeAccumulate,
    ];

    pub(crate) fn of(instruction: &Instruction) -> Self {
        match instruction {
            Instruction::Flush => Self::Flush,
            Instruction::ConfigExecute(_) => Self::ConfigEx,
            Instruction::ConfigLoad { .. } => Self::ConfigLd,
            Instruction::ConfigStore(_) | Instruction::ConfigNormaliser(_) => Self::ConfigSt,
            Instruction::Load { .. } => Self::Mvin,
            Instruction::Store { .. } | Instruction::StoreLocal { .. } | Instruction::Measure { .. } => Self::Mvout,
            Instruction::Preload { .. } => Self::Preload,
            Instruction::Compute { uses_preload: true, .. } => Self::ComputePreloaded,
            Instruction::Compute { uses_preload: false, .. } => Self::ComputeAccumulate,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Flush => "FLUSH",
            Self::ConfigEx => "CONFIG_EX",
            Self::ConfigLd => "CONFIG_LD",
            Self::ConfigSt => "CONFIG_ST",
            Self::Mvin => "MVIN",
            Self::Mvout => "MVOUT",
            Self::Preload => "PRELOAD",
            Self::ComputePreloaded => "COMPUTE_PRELOADED",
            Self::ComputeAccumulate => "COMPUTE_ACCUMULATE",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Bytes that loads asked for. A zero fill reads none, and a stride of 0 reads its row once.
    pub dram_bytes_read: u64,
    pub dram_bytes_written: u64,
    /// Hardware loops that were launched. What they unroll into counts by class.
    pub loops: u64,
    /// The estimated cycles in which any unit had work in hand.
    pub active_cycles: u64,
    instructions: [u64; Class::ALL.len()],
    pub(crate) busy: [u64; Unit::ALL.len()],
}

impl Counters {
    pub fn instructions(&self, class: Class) -> u64 {
        self.instructions[class as usize]
    }

    /// The estimated cycles in which a unit had work in hand. They are 0 with timing off, and complete after a fence.
    pub fn busy_cycles(&self, unit: Unit) -> u64 {
        self.busy[unit as usize]
    }

    pub(crate) fn record(&mut self, class: Class) {
        self.instructions[class as usize] += 1;
    }
}

impl std::ops::Sub for Counters {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            dram_bytes_read: self.dram_bytes_read - earlier.dram_bytes_read,
            dram_bytes_written: self.dram_bytes_written - earlier.dram_bytes_written,
            loops: self.loops - earlier.loops,
            active_cycles: self.active_cycles - earlier.active_cycles,
            instructions: Class::ALL.map(|class| self.instructions(class) - earlier.instructions(class)),
            busy: Unit::ALL.map(|unit| self.busy_cycles(unit) - earlier.busy_cycles(unit)),
        }
    }
}
