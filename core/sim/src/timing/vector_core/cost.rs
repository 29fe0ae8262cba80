//! What a vector instruction costs when its data is at hand. As on the X60, that does not depend on `vl`.

use crate::vector::{
    Addressing, FloatOp, Instruction, IntegerOp, MaskOp, Masking, Operand, Operation, Permutation, Reduction,
};

/// The least cycles until a result, and the same for one that passes through a multiplier and an adder.
const DEPTH: u32 = 4;
const MULTIPLIER_DEPTH: u32 = 5;
/// Cycles until a result is in a scalar register.
const TO_SCALAR: u32 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ExecutionUnit {
    #[default]
    Integer,
    Float,
    Memory,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub unit: ExecutionUnit,
    /// Cycles for which it takes its unit.
    pub occupancy: u32,
    /// Cycles from issue until an instruction that needs the result can issue.
    pub latency: u32,
    /// A bit for each vector register that must be ready, the destination's included, and for each that it writes.
    pub waits_for: u32,
    pub writes: u32,
}

/// The sizes that a cost depends on.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub vlen: u32,
    pub datapath_bits: u32,
    /// `VLMAX`.
    pub elements: u32,
}

impl Shape {
    /// Cycles that a group of elements of this width takes through one pipe.
    fn beats(self, bits: u8) -> u32 {
        (self.elements * u32::from(bits)).div_ceil(self.datapath_bits)
    }

    fn whole_beats(self, group: Operand) -> u32 {
        (u32::from(group.count) * self.vlen).div_ceil(self.datapath_bits)
    }
}

impl Cost {
    pub fn of(instruction: &Instruction, shape: Shape) -> Self {
        let Instruction { operation, vd, vs2, vs1, masking, fields, is_float, .. } = *instruction;
        let (occupancy, latency) = cycles(instruction, shape);
        let unit = match operation {
            Operation::Load(_) | Operation::Store(_) => ExecutionUnit::Memory,
            _ if is_float => ExecutionUnit::Float,
            _ => ExecutionUnit::Integer,
        };
        let registers = |group: Operand| group.registers().fold(0, |set, register| set | 1 << register);
        let data = registers(Operand { count: vd.count * fields, ..vd });
        let waits_for = data | registers(vs2) | registers(vs1) | u32::from(masking != Masking::None);
        let writes = if matches!(operation, Operation::Store(_)) { 0 } else { data };
        Self { unit, occupancy, latency: latency.max(occupancy), waits_for, writes }
    }
}

/// Returns the occupancy, and the latency unless the occupancy is more.
fn cycles(instruction: &Instruction, shape: Shape) -> (u32, u32) {
    let Instruction { operation, vd, vs2, vs1, masking, .. } = *instruction;
    let widest = vd.bits.max(vs2.bits).max(vs1.bits);
    let one_pipe = shape.beats(widest);
    // Only one of the two pipes reads masks.
    let both_pipes = if masking == Masking::None { one_pipe.div_ceil(2) } else { one_pipe };
    let comparison = (one_pipe, DEPTH.max(one_pipe + 2));
    match operation {
        Operation::Configure => (1, 1),
        Operation::Load(addressing) | Operation::Store(addressing) => (access(instruction, addressing, shape), DEPTH),
        Operation::Integer(op) => {
            use IntegerOp::*;
            match op {
                Add | Sub | ReverseSub | Min | Max | SaturatingAdd | SaturatingSub | AverageAdd | AverageSub => {
                    (both_pipes, DEPTH)
                }
                Mul | MulHigh | FractionalMul | Accumulate | NegAccumulate | MulAdd | NegMulAdd => {
                    (if vs2.bits == 64 { 2 * one_pipe } else { both_pipes }, MULTIPLIER_DEPTH)
                }
                And | Or | Xor | ShiftLeft | ShiftRight | ScalingShift | Clip => (one_pipe, DEPTH),
                AddCarry | SubBorrow | Merge | Move | Extend => (one_pipe, DEPTH),
                Eq | Ne | Lt | Le | Gt | CarryOut | BorrowOut => comparison,
                Div | Rem => (12 * one_pipe, DEPTH),
            }
        }
        Operation::Float(op) => {
            use FloatOp::*;
            match op {
                Add | Sub | ReverseSub | Mul | Min | Max => (both_pipes, DEPTH),
                Fused { .. } => (both_pipes, MULTIPLIER_DEPTH),
                CopySign | CopyNegatedSign | XorSign | Class => (one_pipe, DEPTH),
                ReciprocalEstimate | ReciprocalRootEstimate => (one_pipe, DEPTH),
                ToInteger { .. } | FromInteger | Widen | Narrow | NarrowToOdd => (one_pipe, DEPTH),
                Eq | Ne | Lt | Le | Gt | Ge => comparison,
                Div | ReverseDiv | Sqrt => (20 * one_pipe, DEPTH),
            }
        }
        Operation::Reduce(op) => {
            use Reduction::*;
            let beats = shape.beats(vs2.bits);
            let tree = beats.max(beats * beats / 8).max(2);
            match op {
                Sum | And | Or | Xor | Min | Max => (tree, 2 * beats + 3),
                UnorderedSum | FloatMin | FloatMax => (2 * tree + 4, 3 * beats + 9),
                OrderedSum => (3 * shape.elements, DEPTH),
            }
        }
        Operation::Mask(op) => match op {
            MaskOp::Logic(_) | MaskOp::BeforeFirst | MaskOp::IncludingFirst | MaskOp::OnlyFirst => (1, DEPTH),
            MaskOp::Count | MaskOp::First => (2, TO_SCALAR),
            MaskOp::Iota | MaskOp::Index => (one_pipe, DEPTH),
        },
        Operation::Permute(op) => {
            use Permutation::*;
            let beats = shape.beats(vd.bits);
            match op {
                ToScalar => (2, TO_SCALAR),
                FromScalar => (1, DEPTH),
                // Each beat of the result may need any beat of the source.
                Gather if vs1.count > 0 => (one_pipe * beats, DEPTH),
                Compress => (beats * (beats + 1) / 2, DEPTH),
                Gather | SlideUp | SlideOneUp => (beats, DEPTH),
                SlideDown | SlideOneDown => (beats + 1, DEPTH),
                MoveWhole => (shape.whole_beats(vd), DEPTH),
            }
        }
    }
}

fn access(instruction: &Instruction, addressing: Addressing, shape: Shape) -> u32 {
    let fields = u32::from(instruction.fields);
    let beats = fields * shape.beats(instruction.vd.bits);
    let is_load = matches!(instruction.operation, Operation::Load(_));
    let cycles = match (addressing, fields) {
        (Addressing::Mask, _) => 1,
        (Addressing::Whole, _) => shape.whole_beats(instruction.vd),
        (Addressing::Unit, 1) => beats,
        (Addressing::FaultOnlyFirst, 1) => beats + 3,
        (Addressing::Unit | Addressing::FaultOnlyFirst, 2..=4) => (3 * beats).div_ceil(if is_load { 1 } else { 2 }),
        _ => fields * shape.elements,
    };
    cycles.max(2)
}
