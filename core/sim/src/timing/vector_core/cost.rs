//! What a vector instruction needs, and what it costs when its data is at hand.

use crate::vector::{Instruction, Masking, MatrixOp, Operand, Operation};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ExecutionUnit {
    #[default]
    Integer,
    Float,
    Load,
    Store,
    Matrix,
}

pub(super) const UNITS: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub unit: ExecutionUnit,
    /// Cycles for which it takes its unit.
    pub occupancy: u32,
    /// Cycles from its start until an instruction that needs the result can start.
    pub latency: u32,
    /// The registers of its widest operand.
    pub registers: u32,
    /// A bit for each vector register that it reads, and for each that it writes.
    pub reads: u32,
    pub writes: u32,
}

/// The sizes that a cost depends on.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub vlen: u32,
    pub datapath_bits: u32,
    /// Those that take time: `vl` or `VLMAX`.
    pub elements: u32,
}

impl Shape {
    /// Cycles that a group of elements of this width takes through one pipe.
    pub fn beats(self, bits: u8) -> u32 {
        (self.elements * u32::from(bits)).div_ceil(self.datapath_bits).max(1)
    }

    pub fn whole_beats(self, group: Operand) -> u32 {
        (u32::from(group.count) * self.vlen).div_ceil(self.datapath_bits)
    }

    /// The cycles of a matrix instruction, which are the unit's own and not the core's.
    pub fn matrix_cycles(self, instruction: &Instruction, op: MatrixOp) -> u32 {
        let Instruction { vd, vs2, vs1, .. } = *instruction;
        match op {
            MatrixOp::Dot => self.whole_beats(vs2).div_ceil(2),
            MatrixOp::OuterProduct => self.whole_beats(vs1) * self.whole_beats(vs2),
            MatrixOp::Read => self.whole_beats(vd),
            MatrixOp::Write | MatrixOp::WriteAll => self.whole_beats(vs2),
        }
    }
}

impl Cost {
    pub fn new(instruction: &Instruction, (occupancy, latency): (u32, u32)) -> Self {
        let Instruction { operation, vd, vs2, vs1, masking, fields, is_float, .. } = *instruction;
        let unit = match operation {
            Operation::Load(_) => ExecutionUnit::Load,
            Operation::Store(_) => ExecutionUnit::Store,
            Operation::Matrix(_) => ExecutionUnit::Matrix,
            _ if is_float => ExecutionUnit::Float,
            _ => ExecutionUnit::Integer,
        };
        let set = |group: Operand| group.registers().fold(0u32, |set, register| set | 1 << register);
        let data = set(Operand { count: vd.count * fields, ..vd });
        let reads_data =
            unit == ExecutionUnit::Store || instruction.accumulates() || operation == Operation::Matrix(MatrixOp::Dot);
        Self {
            unit,
            occupancy,
            latency,
            registers: data.count_ones().max(vs2.count.into()),
            reads: set(vs2) | set(vs1) | u32::from(masking != Masking::None) | if reads_data { data } else { 0 },
            writes: if unit == ExecutionUnit::Store { 0 } else { data },
        }
    }
}

/// The positions of the bits that are set.
#[inline(always)]
pub(super) fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then_some(set.trailing_zeros() as usize % 32);
        set &= set.wrapping_sub(1);
        lowest
    })
}
