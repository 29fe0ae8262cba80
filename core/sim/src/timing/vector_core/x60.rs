//! The X60's vector units. They are part of the pipeline: an instruction issues a register at a time, and all that
//! follows it waits for the last.

use super::access::Caches;
use super::cost::{Cost, ExecutionUnit, Shape, UNITS, members};
use super::issue::{Backend, Progress, Work};
use crate::Coprocessor;
use crate::timing::{LINE_BYTES, line_of};
use crate::vector::{
    Addressing, FloatOp, Instruction, IntegerOp, MaskOp, Masking, Operation, Permutation, Reduction, State,
};

/// The least cycles until a result, and the same for one that passes through a multiplier and an adder.
const DEPTH: u32 = 4;
const MULTIPLIER_DEPTH: u32 = 5;
const LOAD_DEPTH: u32 = 3;
/// Cycles until a result is in a scalar register.
const TO_SCALAR: u32 = 6;
/// An access that is scattered over this many lines takes three times as long.
const MANY_LINES: u32 = 128;

#[derive(Default)]
pub(crate) struct X60 {
    /// When an instruction that needs each register can issue.
    ready: [u64; 32],
    free: [u64; UNITS],
    /// When the next vector instruction can issue.
    next: u64,
    /// When a store can read each register that a load wrote.
    storable: [u64; 32],
}

/// Loads and stores share a unit.
fn unit(cost: &Cost) -> usize {
    (if cost.unit == ExecutionUnit::Store { ExecutionUnit::Load } else { cost.unit }) as usize
}

impl Backend for X60 {
    const PREFETCHES: bool = true;

    #[inline(always)]
    fn elements(state: &State) -> usize {
        state.vtype.vlmax(state.vlenb())
    }

    fn cycles(instruction: &Instruction, shape: Shape) -> (u32, u32) {
        cycles(instruction, shape)
    }

    #[inline(always)]
    fn accepts_at(&self, cost: &Cost) -> u64 {
        let free = self.next.max(self.free[unit(cost)]);
        let stored = if cost.unit == ExecutionUnit::Store { cost.reads } else { 0 };
        let free = members(stored).fold(free, |at, v| at.max(self.storable[v]));
        members(cost.reads | cost.writes).fold(free, |at, v| at.max(self.ready[v]))
    }

    #[inline(always)]
    fn run(&mut self, work: Work, caches: &mut Caches, coprocessor: &mut dyn Coprocessor) -> Progress {
        let Work { cost, cycle, .. } = work;
        // Every published f32 product runs as if this were so. Its cause is unknown.
        let mut occupancy = cost.occupancy << u32::from(work.has_new_factor);
        let (mut served, mut done) = (cycle, cycle + u64::from(cost.latency));
        if matches!(cost.unit, ExecutionUnit::Load | ExecutionUnit::Store) {
            let lines;
            (served, lines) = access(work, caches, coprocessor);
            occupancy *= if lines < MANY_LINES { 1 } else { 3 };
            done = done.max(served + u64::from(LOAD_DEPTH));
        }
        // A load that misses keeps only its own result waiting.
        let released = (cycle + u64::from(occupancy)).max(if cost.unit == ExecutionUnit::Store { served } else { 0 });
        let (passed, done) =
            (cycle + u64::from(occupancy - occupancy.div_ceil(cost.registers.max(1))), done.max(released));
        (self.free[unit(&cost)], self.next) = (released, passed + 1);
        let storable =
            if cost.unit == ExecutionUnit::Load { released.max(served) + u64::from(cost.registers) * 3 / 2 } else { 0 };
        members(cost.writes).for_each(|v| (self.ready[v], self.storable[v]) = (done, storable));
        Progress { passed, busy: released - cycle, done }
    }

    fn idle_at(&self) -> u64 {
        self.ready.iter().chain(&self.free).fold(0, |at, &it| at.max(it))
    }
}

/// Returns when the last line of a load is there, or the last of a store is accepted, and how many there are.
#[inline(always)]
fn access(work: Work, caches: &mut Caches, coprocessor: &mut dyn Coprocessor) -> (u64, u32) {
    let (mut served, mut latest, mut lines) = (work.cycle, 0, 0);
    work.pieces(|address, bytes| {
        let line = line_of(address);
        if std::mem::replace(&mut latest, line) != line {
            lines += 1;
            served = match work.cost.unit {
                ExecutionUnit::Store => caches.store(line, bytes == LINE_BYTES, served, coprocessor),
                _ => served.max(caches.load(line, work.cycle, coprocessor)),
            };
        }
    });
    (served, lines)
}

/// Returns the occupancy, and the latency unless the occupancy is more. Neither depends on `vl`.
fn cycles(instruction: &Instruction, shape: Shape) -> (u32, u32) {
    let Instruction { operation, vd, vs2, vs1, masking, .. } = *instruction;
    let widest = vd.bits.max(vs2.bits).max(vs1.bits);
    let one_pipe = shape.beats(widest);
    // Only one of the two pipes reads masks.
    let both_pipes = if masking == Masking::None { one_pipe.div_ceil(2) } else { one_pipe };
    // As measured, 11 cycles where wider elements take 16 or more.
    let comparing = if vs2.count == 8 && vs2.bits == 8 { one_pipe * 11 / 16 } else { one_pipe };
    let comparison = (comparing, DEPTH);
    match operation {
        Operation::Configure => (1, 1),
        Operation::Matrix(op) => (shape.matrix_cycles(instruction, op), MULTIPLIER_DEPTH),
        Operation::Load(addressing) | Operation::Store(addressing) => {
            (access_cycles(instruction, addressing, shape), LOAD_DEPTH)
        }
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
                Add | Sub if vs2.bits > vs1.bits => (one_pipe, DEPTH),
                Add | Sub | ReverseSub | Mul | Min | Max => (both_pipes, DEPTH),
                Fused { .. } => (both_pipes, MULTIPLIER_DEPTH),
                CopySign | CopyNegatedSign | XorSign | Class => (one_pipe, DEPTH),
                ReciprocalEstimate | ReciprocalRootEstimate => (one_pipe, DEPTH),
                ToInteger { .. } | FromInteger | Widen | Narrow | NarrowToOdd => (one_pipe, DEPTH),
                Eq | Ne | Lt | Le | Gt | Ge => comparison,
                Div | ReverseDiv if vs1.count == 0 => (14 * one_pipe, DEPTH),
                Div | ReverseDiv => (19 * one_pipe, DEPTH),
                Sqrt => (17 * one_pipe, DEPTH),
            }
        }
        Operation::Reduce(op) => {
            use Reduction::*;
            let beats = shape.beats(vs2.bits);
            let tree = beats.max(beats * beats / 8).max(2);
            match op {
                Sum | And | Or | Xor | Min | Max => (tree, 2 * beats + 3),
                UnorderedSum | FloatMin | FloatMax => (2 * tree + 4, 3 * beats + 9),
                OrderedSum => (3 * shape.elements / if vs2.count == 8 { 1 } else { 2 }, DEPTH),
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

fn access_cycles(instruction: &Instruction, addressing: Addressing, shape: Shape) -> u32 {
    let fields = u32::from(instruction.fields);
    let beats = fields * shape.beats(instruction.vd.bits);
    let is_load = matches!(instruction.operation, Operation::Load(_));
    let cycles = match (addressing, fields) {
        (Addressing::Mask, _) => 1,
        (Addressing::Whole, _) => shape.whole_beats(instruction.vd),
        (Addressing::Unit, 1) if is_load => beats,
        (Addressing::Unit, 1) => beats + beats.div_ceil(6),
        (Addressing::FaultOnlyFirst, 1) => beats + 3,
        (Addressing::Unit | Addressing::FaultOnlyFirst, 2..=4) if is_load => 3 * beats,
        (Addressing::Unit, 2..=4) => (3 * beats).div_ceil(2) + 1,
        _ if is_load => fields * shape.elements,
        _ => fields * shape.elements * 17 / 16,
    };
    cycles.max(2)
}
