//! What Atlas has done: in all, and for each command that its programs named in their mailbox.

use merlin_atlas_compiler::COMMAND_MAILBOX;
use merlin_atlas_device::Event;
use merlin_atlas_hardware::op::{MatrixOp, Unit, VectorOp};
use merlin_atlas_hardware::{Op, SIDE, timing};
use merlin_plugin::{Metrics, Span};
use std::collections::HashMap;

pub const UNITS: [&str; 7] = ["DMA", "MXU0", "MXU1", "VPU", "XLU", "LSU", "scalar core"];
/// Upstream's classes of instruction. It has withdrawn the last four, but early capsules still name them.
const CLASSES: [&str; 11] = [
    "TensorBaseOffset",
    "MXUWeightPush",
    "MXUMatMul",
    "MXUAccumulatorPop",
    "MXUAccumulatorPopE1",
    "TensorComputeBinary",
    "TensorComputeUnary",
    "CONFIG_EX",
    "GMEM_LD",
    "GMEM_ST",
    "FMA",
];
/// How many events pass between two looks at whether the user has given up.
const EVENTS_PER_LOOK: u64 = 1 << 16;

#[derive(Clone, Default)]
pub struct Counts {
    pub cycles: u64,
    pub dram_bytes: u64,
    busy: [u64; UNITS.len()],
    /// From its first cycle to its last, by the host's clock.
    pub span: Option<Span>,
}

#[derive(Default)]
pub struct Usage {
    pub total: Counts,
    pub commands: HashMap<usize, Counts>,
    classes: [u64; CLASSES.len()],
    /// When each unit worked, if anyone asks.
    pub activity: Option<[Vec<Span>; UNITS.len()]>,
    /// The host's cycle at which the running program started.
    started: u64,
    /// The command that is being charged, and since when.
    current: (Option<usize>, u64, Counts),
    events: u64,
}

impl Counts {
    pub fn busy(&self) -> Metrics {
        UNITS.into_iter().map(String::from).zip(self.busy).collect()
    }

    fn add(&mut self, later: &Self) {
        (self.cycles, self.dram_bytes) = (self.cycles + later.cycles, self.dram_bytes + later.dram_bytes);
        self.busy.iter_mut().zip(later.busy).for_each(|(cycles, more)| *cycles += more);
        self.span = later.span.map(|end| Span::between(self.span.unwrap_or(end).start, end.start + end.cycles));
    }
}

impl Usage {
    pub fn classes(&self) -> Metrics {
        CLASSES.into_iter().map(String::from).zip(self.classes).collect()
    }

    pub fn start(&mut self, now: u64) {
        (self.started, self.current.1) = (now, 0);
    }

    pub fn halt(&mut self, cycles: u64) {
        self.charge(cycles);
    }

    /// Returns whether it is time to look up.
    pub fn note(&mut self, event: Event) -> bool {
        match event {
            Event::Issued { op, cycle } => {
                classes_of(op).iter().for_each(|&class| self.classes[class] += 1);
                work_of(op).into_iter().for_each(|(unit, cycles)| self.work(unit, cycle, cycles.into()));
            }
            Event::Transferred { cycles, bytes } => {
                self.current.2.dram_bytes += bytes;
                self.work(0, cycles.start, cycles.end - cycles.start);
            }
            Event::Posted { mailbox, value, cycle } if mailbox == COMMAND_MAILBOX => {
                // What comes before a program's first mark belongs to it.
                if self.current.0.is_some() {
                    self.charge(cycle);
                }
                self.current.0 = Some(value as usize);
            }
            Event::Posted { .. } => {}
        }
        self.events += 1;
        self.events.is_multiple_of(EVENTS_PER_LOOK)
    }

    fn work(&mut self, unit: usize, start: u64, cycles: u64) {
        self.current.2.busy[unit] += cycles;
        let Some(spans) = self.activity.as_mut().map(|all| &mut all[unit]) else { return };
        // Gaps of a few cycles would make millions of spans that no eye can tell apart.
        let start = self.started + start;
        match spans.last_mut().filter(|last| last.start + last.cycles + SIDE as u64 >= start) {
            Some(last) => *last = Span::between(last.start, start + cycles),
            None => spans.push(Span::between(start, start + cycles)),
        }
    }

    fn charge(&mut self, until: u64) {
        let (command, since, counts) = std::mem::replace(&mut self.current, (None, until, Counts::default()));
        let counts = Counts {
            cycles: until - since,
            span: Some(Span::between(self.started + since, self.started + until)),
            ..counts
        };
        self.total.add(&counts);
        command.into_iter().for_each(|command| self.commands.entry(command).or_default().add(&counts));
    }
}

/// Positions in [`CLASSES`].
fn classes_of(op: Op) -> &'static [usize] {
    match op {
        Op::LoadTile | Op::StoreTile => &[0],
        Op::Matrix(_, MatrixOp::PushWeights) => &[1],
        Op::Matrix(_, MatrixOp::Multiply | MatrixOp::Accumulate) => &[2, 10],
        Op::Matrix(_, MatrixOp::PopBf16) => &[3],
        Op::Matrix(_, MatrixOp::PopFp8) => &[4],
        Op::Vector(VectorOp::Binary(_)) => &[5],
        Op::Vector(VectorOp::Unary(_) | VectorOp::FoldRows(_) | VectorOp::FoldColumns(_)) | Op::Transpose => &[6],
        Op::DmaConfig => &[7],
        Op::DmaLoad => &[8],
        Op::DmaStore => &[9],
        _ => &[],
    }
}

/// A position in [`UNITS`], and for how long the instruction keeps it busy.
fn work_of(op: Op) -> Option<(usize, u32)> {
    Some(match op {
        Op::Matrix(unit, MatrixOp::Multiply | MatrixOp::Accumulate) => {
            (if unit == Unit::Systolic { 1 } else { 2 }, SIDE as u32)
        }
        Op::Vector(op) => (3, timing::vector_slot_cycles(op)),
        Op::Transpose => (4, op.transit().write_free),
        Op::LoadTile | Op::StoreTile => (5, SIDE as u32),
        Op::Store(_) => (6, 1),
        _ if op.is_scalar_load() => (6, timing::LOAD_WRITES - 1),
        _ => return None,
    })
}
