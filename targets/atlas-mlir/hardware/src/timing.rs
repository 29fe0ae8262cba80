//! What each instruction occupies, in cycles after its issue. Nothing stalls, so software must keep these apart.

use crate::op::{Fold, Function, MatrixOp, Op, Region, Unit, VectorOp};
use crate::{Instruction, Kind, SIDE};
use std::ops::RangeInclusive;

const ROWS: u32 = SIDE as u32;
/// When a scalar load writes its register. It can be used a cycle later.
pub const LOAD_WRITES: u32 = 3;
/// For how long a matrix unit's read port is taken.
pub const PORT_CYCLES: u32 = ROWS;
/// The operations that the vector unit can have under way.
pub const VECTOR_SLOTS: usize = 2;
/// No instruction but the DMA's holds anything for longer.
pub const LONGEST: u32 = 130;

/// The rows of one tensor register, as they are read or written in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    pub register: u8,
    pub is_written: bool,
    pub first: u32,
    /// The cycles from one row to the next.
    pub step: u32,
}

impl Stream {
    pub fn last(self) -> u32 {
        self.first + (ROWS - 1) * self.step
    }

    pub fn moves_at(self, cycle: u32) -> bool {
        (self.first..=self.last()).contains(&cycle) && (cycle - self.first).is_multiple_of(self.step)
    }
}

/// How an operation uses tensor registers. Reading starts at `read`, and writing at `write`.
#[derive(Clone, Copy, Debug)]
pub struct Transit {
    read: u32,
    write: u32,
    /// From the first register of a pair to the second.
    lag: u32,
    passes: u32,
    write_step: u32,
    /// When its sources may be overwritten, and when its results may be used.
    pub read_free: u32,
    pub write_free: u32,
}

const NONE: Transit = Transit { read: 0, write: 0, lag: 0, passes: 1, write_step: 1, read_free: 0, write_free: 0 };
const IN_TURN: Transit = Transit { lag: ROWS, ..NONE };

impl Op {
    pub fn transit(self) -> Transit {
        use VectorOp::*;
        match self {
            Op::LoadTile => Transit { write: 3, write_free: 35, ..NONE },
            Op::StoreTile => Transit { read: 1, read_free: 35, ..NONE },
            Op::Transpose => Transit { read: 1, read_free: 34, write: 34, write_free: 66, ..NONE },
            Op::Matrix(..) => Transit { read_free: 33, write: 1, write_free: 33, ..NONE },
            Op::Vector(Binary(_) | Unary(_)) => Transit { read_free: 64, write: 2, write_free: 66, ..IN_TURN },
            Op::Vector(FoldRows(Fold::Sum)) => Transit { read_free: 32, write: 7, write_free: 39, ..NONE },
            Op::Vector(FoldRows(_)) => Transit { read_free: 32, write: 2, write_free: 34, ..NONE },
            Op::Vector(FoldColumns(_)) => Transit { passes: 2, read_free: 128, write: 66, write_free: 130, ..IN_TURN },
            Op::Vector(Pack) => Transit { read_free: 64, write: 3, write_step: 2, write_free: 66, ..IN_TURN },
            Op::Vector(Unpack) => Transit { read_free: 32, write: 3, write_free: 67, ..IN_TURN },
            Op::Vector(Fill(Region::All | Region::FirstRow)) => Transit { write: 1, write_free: 65, ..IN_TURN },
            Op::Vector(Fill(_)) => Transit { write: 1, write_free: 33, ..NONE },
            _ => NONE,
        }
    }

    /// When the load and store unit holds a bank of VMEM for it.
    pub fn bank_cycles(self) -> Option<RangeInclusive<u32>> {
        match self {
            Op::LoadTile => Some(1..=32),
            Op::StoreTile => Some(3..=34),
            Op::Store(_) => Some(1..=1),
            _ => self.is_scalar_load().then_some(1..=1),
        }
    }

    pub fn is_scalar_load(self) -> bool {
        matches!(self, Op::Load(_) | Op::LoadUnsigned(_) | Op::LoadScale)
    }
}

impl Instruction {
    /// An operand that is named twice is read once.
    pub fn streams(self) -> Vec<Stream> {
        let (transit, mut streams) = (self.op.transit(), Vec::new());
        for (operand, number) in self.operands().filter(|it| matches!(it.0.kind, Kind::Tile | Kind::Pair)) {
            let (registers, is_written) = (if operand.kind == Kind::Pair { 2 } else { 1 }, operand.is_written);
            let (first, step, passes) =
                if is_written { (transit.write, transit.write_step, 1) } else { (transit.read, 1, transit.passes) };
            for turn in 0..registers * passes {
                let register = number as u8 + (turn % registers) as u8;
                let stream = Stream { register, is_written, first: first + turn * transit.lag, step };
                streams.extend(Some(stream).filter(|stream| !streams.contains(stream)));
            }
        }
        streams
    }
}

/// The least distance between two instructions that use the same unit, whatever their tensor registers.
pub fn unit_gap(earlier: Instruction, later: Instruction) -> u32 {
    match (earlier.op, later.op) {
        (Op::LoadTile, Op::LoadTile) | (Op::StoreTile, Op::StoreTile) => 35,
        (Op::Transpose, Op::Transpose) => 66,
        (first, second) if first.is_scalar_load() && second.is_scalar_load() => LOAD_WRITES,
        (Op::Vector(first), Op::Vector(second)) if !may_overlap(first, second) => vector_slot_cycles(first),
        (Op::Matrix(unit, first), Op::Matrix(other, second)) if unit == other => {
            let shares = |kind| {
                let [one, other] = [earlier, later].map(|it| it.operands().find(|it| it.0.kind == kind).map(|it| it.1));
                one.is_some() && one == other
            };
            let applies = |gap: &&Gap| gap.0.contains(&first) && gap.1.contains(&second) && gap.2.is_none_or(shares);
            MATRIX_GAPS.iter().filter(applies).map(|gap| gap.3[usize::from(unit == Unit::Trees)]).max().unwrap_or(0)
        }
        _ => 0,
    }
}

/// The next operation may take its slot in the cycle of its last write.
pub fn vector_slot_cycles(op: VectorOp) -> u32 {
    Op::Vector(op).transit().write_free - 1
}

/// Each takes one of the two read ports, and they need different circuits.
fn may_overlap(first: VectorOp, second: VectorOp) -> bool {
    let circuit = |op| match op {
        VectorOp::Binary(_) | VectorOp::FoldRows(_) => None,
        VectorOp::Unary(Function::Exp2) => Some(VectorOp::Unary(Function::Exp)),
        VectorOp::Unary(Function::Cos) => Some(VectorOp::Unary(Function::Sin)),
        VectorOp::Unary(Function::Cube) => Some(VectorOp::Unary(Function::Square)),
        VectorOp::Fill(_) => Some(VectorOp::Fill(Region::All)),
        _ => Some(op),
    };
    circuit(first).zip(circuit(second)).is_some_and(|(first, second)| first != second)
}

/// The earlier operations, the later ones, what they must have in common, and the gap on each unit.
struct Gap(&'static [MatrixOp], &'static [MatrixOp], Option<Kind>, [u32; 2]);

const PRODUCTS: &[MatrixOp] = &[MatrixOp::Multiply, MatrixOp::Accumulate];
const ACCUMULATE: &[MatrixOp] = &[MatrixOp::Accumulate];
const POPS: &[MatrixOp] = &[MatrixOp::PopFp8, MatrixOp::PopBf16];
const PUSHES: &[MatrixOp] = &[MatrixOp::PushFp8, MatrixOp::PushBf16];
const WEIGHTS: &[MatrixOp] = &[MatrixOp::PushWeights];
const ACCUMULATOR: Option<Kind> = Some(Kind::Accumulator);
const SLOT: Option<Kind> = Some(Kind::Weights);

/// The read ports add their own waits.
const MATRIX_GAPS: &[Gap] = &[
    Gap(PRODUCTS, PRODUCTS, None, [32, 32]),
    Gap(PRODUCTS, PRODUCTS, ACCUMULATOR, [64, 32]),
    Gap(PRODUCTS, POPS, ACCUMULATOR, [64, 4]),
    Gap(ACCUMULATE, POPS, ACCUMULATOR, [64, 32]),
    Gap(PRODUCTS, PUSHES, ACCUMULATOR, [94, 34]),
    Gap(PRODUCTS, WEIGHTS, SLOT, [63, 32]),
    Gap(WEIGHTS, PRODUCTS, SLOT, [1, 32]),
    Gap(PUSHES, PRODUCTS, ACCUMULATOR, [2, 33]),
    Gap(PUSHES, POPS, ACCUMULATOR, [2, 2]),
    Gap(POPS, ACCUMULATE, ACCUMULATOR, [32, 32]),
    Gap(POPS, POPS, None, [32, 32]),
    Gap(WEIGHTS, WEIGHTS, None, [32, 32]),
    Gap(PUSHES, PUSHES, None, [32, 32]),
    Gap(PUSHES, &[MatrixOp::PushFp8], ACCUMULATOR, [32, 33]),
];
