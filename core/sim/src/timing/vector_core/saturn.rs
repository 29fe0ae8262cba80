//! Saturn's vector unit. It runs behind the core: each of its units takes instructions from a queue, a beat a cycle, and
//! follows the first beats of their operands. Its loads and stores go straight to the L2.

use super::access::Caches;
use super::cost::{Cost, ExecutionUnit, Shape, UNITS, members};
use super::issue::{Backend, Progress, Work};
use crate::vector::{Addressing, FloatOp, Instruction, IntegerOp, MaskOp, Operation, Permutation, Reduction, State};
use crate::{Clock, Coprocessor};

/// From the core's issue stage, through its last one, to the queue.
const HANDOVER: u64 = 3;
/// The queue that all instructions pass in order, and each unit's own.
const DISPATCHED: usize = 4;
const WAITING: usize = 3;
/// The beats that loads, and likewise stores, may have asked of memory.
const IN_FLIGHT: usize = 16;
/// Cycles for each element of an indexed access.
const INDEXED: u64 = 15;
/// Cycles for each store of less than a word of the L2, and those that each store instruction adds.
const NARROW_STORE: u64 = 3;
const WORD_BYTES: u64 = 8;
const STORE_START: u64 = 4;
/// From reading a beat to reading its result.
const DEPTH: u32 = 2;
const MULTIPLIER_DEPTH: u32 = 4;
const FLOAT_DEPTH: u32 = 5;

/// The latest `N` times.
#[derive(Clone, Copy)]
struct Ring<const N: usize> {
    times: [u64; N],
    oldest: usize,
}

impl<const N: usize> Default for Ring<N> {
    fn default() -> Self {
        Self { times: [0; N], oldest: 0 }
    }
}

impl<const N: usize> Ring<N> {
    fn oldest(&self) -> u64 {
        self.times[self.oldest % N]
    }

    fn push(&mut self, time: u64) {
        self.times[self.oldest % N] = time;
        self.oldest += 1;
    }
}

/// When the first beat of something happens, and when the last.
#[derive(Clone, Copy, Default)]
struct Span {
    first: u64,
    last: u64,
}

impl Span {
    fn max(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.max(other.last) }
    }
}

/// The way to memory of loads, or of stores.
#[derive(Default)]
struct Path {
    /// When it can ask for another beat.
    free: u64,
    answers: Ring<IN_FLIGHT>,
}

#[derive(Default)]
pub(crate) struct Saturn {
    /// When each register can be read, and when it was last.
    written: [Span; 32],
    read: [Span; 32],
    free: [u64; UNITS],
    /// When instructions left the first queue, and those of each unit.
    dispatched: Ring<DISPATCHED>,
    started: [Ring<WAITING>; UNITS],
    /// When the latest instruction issued, and when it left the first queue.
    latest: (u64, u64),
    loads: Path,
    stores: Path,
    idle: u64,
}

impl Backend for Saturn {
    const PREFETCHES: bool = false;

    #[inline(always)]
    fn elements(state: &State) -> usize {
        state.vl
    }

    fn cycles(instruction: &Instruction, shape: Shape) -> (u32, u32) {
        cycles(instruction, shape)
    }

    #[inline(always)]
    fn accepts_at(&self, _: &Cost) -> u64 {
        (self.latest.0 + 1).max(self.dispatched.oldest().saturating_sub(HANDOVER))
    }

    #[inline(always)]
    fn run(&mut self, work: Work, caches: &mut Caches, coprocessor: &mut dyn Coprocessor) -> Progress {
        let (Work { cost, cycle, .. }, unit) = (work, work.cost.unit as usize);
        let dispatched = (cycle + HANDOVER).max(self.latest.1 + 1).max(self.started[unit].oldest());
        self.latest = (cycle, dispatched);
        self.dispatched.push(dispatched);

        let mut span = Span { first: self.free[unit].max(dispatched + 1), last: 0 };
        span = members(cost.reads).fold(span, |span, v| span.max(self.written[v]));
        span = members(cost.writes).fold(span, |span, v| span.max(self.read[v]));
        if matches!(cost.unit, ExecutionUnit::Load | ExecutionUnit::Store) {
            coprocessor.catch_up(Clock { now: cycle, system: &mut caches.system });
            span = span.max(self.access(work, span.first, caches));
        }
        span.last = span.last.max(span.first + u64::from(cost.occupancy) - 1);
        self.started[unit].push(span.first);
        self.free[unit] = span.last + 1;

        let latency = u64::from(cost.latency);
        let written = Span { first: span.first + latency, last: span.last + latency.min(FLOAT_DEPTH.into()) };
        members(cost.reads).for_each(|v| self.read[v] = self.read[v].max(span));
        members(cost.writes).for_each(|v| self.written[v] = written);
        self.idle = self.idle.max(written.last);
        Progress { passed: cycle, busy: span.last + 1 - span.first, done: written.last + HANDOVER }
    }

    fn idle_at(&self) -> u64 {
        self.idle
    }
}

impl Saturn {
    /// Returns when a load's beats arrive, or when a store's leave. Loads ask ahead of their turn, which is at `start`.
    fn access(&mut self, work: Work, start: u64, caches: &mut Caches) -> Span {
        let is_load = work.cost.unit == ExecutionUnit::Load;
        let is_indexed = work.instruction.vs2.count > 0;
        let (path, beat) =
            (if is_load { &mut self.loads } else { &mut self.stores }, u64::from(work.datapath_bits / 8));
        path.free = path.free.max(if is_load && !is_indexed { work.cycle + HANDOVER } else { start });
        let mut span = None::<Span>;
        work.pieces(|first, bytes| {
            let end = first + bytes;
            for address in (first / beat * beat..end).step_by(beat as usize) {
                let (bytes, address) = (end.min(address + beat) - first.max(address), first.max(address));
                let (asked, system) = (path.free.max(path.answers.oldest()), &mut caches.system);
                let answered =
                    if is_load { system.read(address, bytes, asked) } else { system.write(address, bytes, asked) };
                // A loaded beat keeps its place until the register takes it.
                path.answers.push(answered.max(start));
                path.free = asked
                    + if is_indexed {
                        INDEXED
                    } else if is_load || bytes >= WORD_BYTES {
                        1
                    } else {
                        NARROW_STORE
                    };
                self.idle = self.idle.max(answered);
                let moved = if is_load { answered } else { asked };
                span =
                    Some(span.map_or(Span { first: moved, last: moved }, |it| Span { last: it.last.max(moved), ..it }));
            }
        });
        path.free += if is_load { 0 } else { STORE_START };
        span.unwrap_or_default()
    }
}

/// A latency as long as the occupancy means that no beat of the result comes early.
fn cycles(instruction: &Instruction, shape: Shape) -> (u32, u32) {
    let Instruction { operation, vd, vs2, vs1, fields, .. } = *instruction;
    let beats = shape.beats(vd.bits.max(vs2.bits).max(vs1.bits));
    let at_once = |cycles: u32| (cycles, cycles + DEPTH);
    // Parts of a beat are written one after another.
    let packing = match vd.bits {
        1 => 2 * beats - 1,
        bits if bits < vs2.bits => 2 * beats,
        _ => beats,
    };
    // The divider gives a bit a cycle, of one element at a time.
    let division = shape.elements.max(1) * u32::from(vs2.bits);
    match operation {
        Operation::Configure => (1, 1),
        Operation::Matrix(op) => (shape.matrix_cycles(instruction, op), FLOAT_DEPTH),
        Operation::Load(addressing) | Operation::Store(addressing) => match addressing {
            Addressing::Mask => (1, DEPTH),
            Addressing::Whole => (shape.whole_beats(vd), DEPTH),
            _ if fields > 1 => (shape.elements.max(u32::from(fields) * shape.beats(vd.bits)), DEPTH),
            _ => (shape.beats(vd.bits), DEPTH),
        },
        Operation::Integer(op) => {
            use IntegerOp::*;
            match op {
                Div | Rem => (division, MULTIPLIER_DEPTH),
                Mul | MulHigh | FractionalMul | Accumulate | NegAccumulate | MulAdd | NegMulAdd => {
                    (beats, MULTIPLIER_DEPTH)
                }
                _ => (packing, DEPTH),
            }
        }
        Operation::Float(FloatOp::Div | FloatOp::ReverseDiv | FloatOp::Sqrt) => (division * 3 / 4, FLOAT_DEPTH),
        Operation::Float(_) => (packing, FLOAT_DEPTH),
        Operation::Reduce(op) => {
            let halvings = (shape.datapath_bits / u32::from(vs2.bits)).max(1).ilog2();
            at_once(match op {
                Reduction::OrderedSum => 5 * shape.elements + 2,
                Reduction::UnorderedSum => 5 * beats + 3 * halvings + 1,
                _ => 2 * (beats + halvings),
            })
        }
        Operation::Mask(MaskOp::Count | MaskOp::First) => at_once(3),
        Operation::Mask(MaskOp::Iota | MaskOp::Index) => (beats + 1, DEPTH),
        Operation::Mask(_) => (shape.beats(1), DEPTH),
        Operation::Permute(op) => match op {
            Permutation::ToScalar | Permutation::FromScalar => at_once(2),
            Permutation::Gather if vs1.count > 0 => at_once(2 * shape.elements.max(1)),
            Permutation::Compress => at_once(2 * shape.elements.max(1)),
            Permutation::MoveWhole => (shape.whole_beats(vd), DEPTH),
            _ => (beats, DEPTH),
        },
    }
}
