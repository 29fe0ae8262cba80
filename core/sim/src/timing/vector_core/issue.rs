//! The cycle at which each instruction issues: two a cycle, in order, once its registers and its unit are free.

use super::access::Caches;
use super::branches::Branches;
use super::cost::{Cost, Shape, UNITS};
use super::{VectorActivity, VectorTiming};
use crate::Coprocessor;
use crate::op::{FloatOp, Kind, Op, Scalars, SystemOp, field};
use crate::timing::port::{CommandQueue, Port};
use crate::timing::usage::{FLOAT, Unit, Usage};
use crate::timing::{LINE_BYTES, MemorySystem, Timer, Traffic, WRITE_BACK, line_of};
use crate::vector::{Instruction, Operation, State};

const ISSUE_WIDTH: u64 = VectorTiming::ISSUE_WIDTH;
/// From a line's being there to an instruction that uses what was loaded from it.
const LOAD: u64 = 4;
const ATOMIC: u64 = 12;
/// From setting `vl` to an instruction that uses it as a number.
const NEW_LENGTH: u64 = 3;
/// Between the starts of two multiplications of 64 bits.
const MULTIPLYING: u64 = 3;
/// What a misprediction costs, and anything else that empties the pipeline.
const REFILL: u64 = 9;
const KNOWN_COSTS: usize = 1024;

/// The vector side of a core.
pub(crate) trait Backend: Default {
    /// Whether the caches below the scalar side fetch ahead.
    const PREFETCHES: bool;

    /// The elements that an instruction's time depends on.
    fn elements(state: &State) -> usize;

    /// Returns the occupancy and the latency of a [`Cost`].
    fn cycles(instruction: &Instruction, shape: Shape) -> (u32, u32);

    /// The first cycle at which it takes an instruction.
    fn accepts_at(&self, cost: &Cost) -> u64;

    fn run(&mut self, work: Work, caches: &mut Caches, coprocessor: &mut dyn Coprocessor) -> Progress;

    /// When everything that it was given is done.
    fn idle_at(&self) -> u64;
}

/// An instruction that issues at `cycle`.
#[derive(Clone, Copy)]
pub(crate) struct Work<'a> {
    pub instruction: &'a Instruction,
    pub state: &'a State,
    pub cost: Cost,
    pub cycle: u64,
    pub datapath_bits: u32,
    /// The base and stride of an access.
    pub place: (u64, u64),
    /// Whether it multiplies by a float that is new since a vector instruction last read its register.
    pub has_new_factor: bool,
}

pub(crate) struct Progress {
    /// The cycle in which it leaves the issue stage, where one more instruction can join it.
    pub passed: u64,
    /// For how long it took its unit.
    pub busy: u64,
    /// When a scalar result is ready.
    pub done: u64,
}

impl Work<'_> {
    /// Visits the address and size of what an access touches, cut at the ends of lines.
    #[inline(always)]
    pub fn pieces(&self, mut visit: impl FnMut(u64, u64)) {
        self.state.accesses(self.instruction, self.place.0, self.place.1, |mut address, mut bytes| {
            while bytes > 0 {
                let part = bytes.min(LINE_BYTES - address % LINE_BYTES);
                visit(address, part);
                (address, bytes) = (address.wrapping_add(part), bytes - part);
            }
        });
    }
}

pub(crate) struct VectorCore<B> {
    backend: B,
    datapath_bits: u32,
    /// The issue slot of the latest instruction, counted from reset.
    slot: u64,
    /// When an instruction that needs each scalar register can issue. Any `u8` indexes it.
    ready: [u64; 256],
    /// What `ready` was for each float register when a vector instruction last read it.
    floats_seen: [u64; 32],
    /// When `vl` and `vtype` are ready.
    configured: u64,
    /// When the first integer pipe is free, which alone takes branches, divisions and `vsetvli`.
    first_pipe: u64,
    fpu: u64,
    multiplier: u64,
    /// When the scalar side of the current vector instruction is ready, and the scalar register that it writes.
    pending: (u64, u8),
    /// The line of code that the latest instruction came from.
    line: u32,
    caches: Caches,
    commands: CommandQueue,
    branches: Branches,
    /// By address, for the encoding, `vtype` and length that were last seen there.
    costs: Box<[(u64, Cost)]>,
    instructions: u64,
    busy: [u64; UNITS],
}

impl<B: Backend> VectorCore<B> {
    pub fn new(datapath_bits: u32, system: MemorySystem) -> Self {
        Self {
            datapath_bits: datapath_bits.max(8),
            slot: 0,
            ready: [0; 256],
            backend: B::default(),
            floats_seen: [0; 32],
            configured: 0,
            first_pipe: 0,
            fpu: 0,
            multiplier: 0,
            pending: (0, 0),
            line: 0,
            caches: Caches::new(system, B::PREFETCHES),
            commands: CommandQueue::default(),
            branches: Branches::new(),
            costs: vec![Default::default(); KNOWN_COSTS].into(),
            instructions: 0,
            busy: [0; UNITS],
        }
    }

    fn cycle(&self) -> u64 {
        self.slot / ISSUE_WIDTH
    }

    pub fn counts(&self) -> (Option<u64>, Traffic, VectorActivity) {
        let [integer, float, loads, stores, matrix] = self.busy;
        let activity =
            VectorActivity { instructions: self.instructions, integer, float, memory: loads + stores, matrix };
        (Some(self.cycle()), self.caches.system.traffic(), activity)
    }
}

impl<B: Backend> Timer for VectorCore<B> {
    #[inline(always)]
    fn issue(&mut self, op: &Op, usage: &Usage, x: &[u64; 256], _: &[u64], coprocessor: &mut dyn Coprocessor) {
        let [a, b, c, d] = usage.waits_for.map(|register| self.ready[usize::from(register)]);
        let mut ready = a.max(b).max(c.max(d));
        let line = line_of(op.pc.into());
        if line != self.line {
            self.line = line;
            ready = ready.max(self.caches.fetch(line, self.cycle(), coprocessor));
        }
        let accessed = || line_of(x[usize::from(op.rs1)].wrapping_add(op.imm as u64));
        self.ready[usize::from(usage.destination)] = match usage.unit {
            Unit::None => return,
            Unit::Vector => return self.pending = (ready, usage.destination),
            Unit::Alu => self.take_slot(ready) + 1,
            Unit::Coprocessor => self.take_slot(ready.max(self.commands.room_at().saturating_sub(WRITE_BACK))) + 1,
            Unit::Branch | Unit::Jump => self.enter_first_pipe(ready, 1),
            Unit::Load => {
                let cycle = self.take_slot(ready);
                cycle.max(self.caches.load(accessed(), cycle, coprocessor)) + LOAD
            }
            Unit::Store => {
                let cycle = self.take_slot(ready);
                let accepted = self.caches.store(accessed(), false, cycle, coprocessor);
                return self.hold(accepted);
            }
            Unit::MulDiv => match op.kind {
                Kind::Mulw => self.take_slot(ready) + 3,
                Kind::Mul | Kind::Mulh | Kind::Mulhsu | Kind::Mulhu => {
                    let cycle = self.take_slot(ready.max(self.multiplier));
                    self.multiplier = cycle + MULTIPLYING;
                    cycle + 6
                }
                Kind::Divw | Kind::Divuw | Kind::Remw | Kind::Remuw => self.enter_first_pipe(ready, 12),
                _ => self.enter_first_pipe(ready, 20),
            },
            Unit::Float | Unit::FloatToInteger | Unit::FloatDivide => {
                let (cycle, latency) = (self.take_slot(ready.max(self.fpu)), float_latency(op.kind));
                self.fpu = cycle + if usage.unit == Unit::FloatDivide { latency } else { 1 };
                cycle + latency
            }
            Unit::Atomic => self.atomic(line_of(x[usize::from(op.rs1)]), ready, coprocessor),
            Unit::System => self.system(op, ready),
        };
    }

    #[inline(always)]
    fn follow(&mut self, op: &Op, usage: &Usage, target: Option<u64>) {
        let taken = target.is_some();
        if usage.unit == Unit::Branch && !self.branches.predicted(op, taken) {
            self.end_cycle(REFILL);
        } else if taken && usage.unit != Unit::None {
            self.end_cycle(0);
        }
    }

    #[inline(always)]
    fn issue_vector(
        &mut self,
        op: &Op,
        instruction: &Instruction,
        state: &State,
        x: &[u64; 256],
        coprocessor: &mut dyn Coprocessor,
    ) {
        let (scalars_ready, destination) = self.pending;
        if matches!(instruction.operation, Operation::Configure) {
            self.configured = self.enter_first_pipe(scalars_ready, 1);
            self.ready[usize::from(destination)] = self.configured + NEW_LENGTH;
            return;
        }
        let cost = self.cost(op, instruction, state);
        let cycle = self.take_slot(scalars_ready.max(self.configured).max(self.backend.accepts_at(&cost)));
        let has_new_factor = op.kind == Kind::Vector(Scalars::Float) && instruction.accumulates() && {
            let written = self.ready[usize::from(FLOAT + op.rs1)];
            std::mem::replace(&mut self.floats_seen[usize::from(op.rs1) % 32], written) != written
        };
        let (place, datapath_bits) = ((x[usize::from(op.rs1)], x[usize::from(op.rs2)]), self.datapath_bits);
        let work = Work { instruction, state, cost, cycle, datapath_bits, place, has_new_factor };
        let Progress { passed, busy, done } = self.backend.run(work, &mut self.caches, coprocessor);
        self.hold(passed);
        self.busy[cost.unit as usize] += busy;
        self.instructions += 1;
        self.ready[usize::from(destination)] = done;
    }

    #[inline(always)]
    fn hold(&mut self, cycle: u64) {
        self.slot = self.slot.max(cycle * ISSUE_WIDTH);
    }

    fn port(&mut self) -> Option<Port<'_>> {
        Some(Port {
            issued: self.cycle(),
            commands: &mut self.commands,
            ready: &mut self.ready,
            system: &mut self.caches.system,
        })
    }
}

impl<B: Backend> VectorCore<B> {
    #[inline(always)]
    fn cost(&mut self, op: &Op, instruction: &Instruction, state: &State) -> Cost {
        let elements = B::elements(state) as u32;
        let key = u64::from(elements) << 40 | state.vtype.tag(op.encoding());
        let known = &mut self.costs[op.pc as usize / 4 % KNOWN_COSTS];
        if known.0 != key {
            let shape = Shape { vlen: 8 * state.vlenb() as u32, datapath_bits: self.datapath_bits, elements };
            *known = (key, Cost::new(instruction, B::cycles(instruction, shape)));
        }
        known.1
    }

    /// Issues an instruction that waits until `ready`, and returns its cycle.
    #[inline(always)]
    fn take_slot(&mut self, ready: u64) -> u64 {
        self.slot = (self.slot + 1).max(ready * ISSUE_WIDTH);
        self.cycle()
    }

    /// Lets nothing more issue in this cycle, nor in the `idle` ones after it.
    #[inline(always)]
    fn end_cycle(&mut self, idle: u64) {
        self.slot = (self.cycle() + 1 + idle) * ISSUE_WIDTH - 1;
    }

    /// Issues an instruction that takes the first pipe for `cycles`, and returns when it is done.
    #[inline(always)]
    fn enter_first_pipe(&mut self, ready: u64, cycles: u64) -> u64 {
        self.first_pipe = self.take_slot(ready.max(self.first_pipe)) + cycles;
        self.first_pipe
    }

    #[cold]
    fn atomic(&mut self, line: u32, ready: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        let cycle = self.take_slot(ready);
        let arrival = self.caches.load(line, cycle, coprocessor);
        self.caches.store(line, false, cycle, coprocessor).max(arrival) + ATOMIC
    }

    /// Reading the vector unit's sizes is arithmetic. All else waits for every result, and a write refills the pipeline.
    #[inline(never)]
    fn system(&mut self, op: &Op, ready: u64) -> u64 {
        let is_csr = op.kind == Kind::System(SystemOp::Csr);
        if is_csr && matches!(field(op.encoding(), 31, 20), 0xc20..=0xc22) {
            return self.take_slot(ready.max(self.configured)) + 1;
        }
        let ready =
            if op.kind == Kind::System(SystemOp::Fence) { ready.max(self.commands.drained_at()) } else { ready };
        let cycle = self.take_slot(self.ready.iter().fold(ready.max(self.backend.idle_at()), |at, &it| at.max(it)));
        if is_csr && op.writes_csr() {
            self.end_cycle(REFILL);
        }
        cycle + 1
    }
}

#[inline(always)]
fn float_latency(kind: Kind) -> u64 {
    use FloatOp::*;
    let (Kind::Single(float) | Kind::Double(float)) = kind else { return 1 };
    let (single, double) = match float {
        Add | Sub | Mul | CopySign | CopyNegatedSign | XorSign => (4, 5),
        MulAdd | MulSub | NegMulSub | NegMulAdd => (5, 6),
        Div | Sqrt => (15, 22),
        Min | Max | FromInteger | FromOtherFormat | FromBits => (4, 4),
        Eq | Lt | Le | Class | ToInteger | ToBits => (6, 6),
    };
    if matches!(kind, Kind::Double(_)) { double } else { single }
}
