//! Rocket's in-order pipeline, as the cycle at which each instruction issues, that is, leaves the decode stage.
//!
//! An instruction waits there for its registers. Anything that it finds busy later makes it *replay*:
//! it runs on to the last stage, and is fetched again.

mod frontend;
mod latency;
mod predictor;

pub(crate) use frontend::Words;

use super::memory::{Line, MemorySystem, Permission, Request};
use super::port::{CommandQueue, Port};
use super::usage::{Unit, Usage};
use super::{LINE_BYTES, MEMORY, Timer, WRITE_BACK, line_of};
use crate::op::{DISCARD, Kind, Op, SystemOp, field};
use crate::{Clock, Coprocessor};
use frontend::Frontend;

const L1_KIB: usize = 16;

/// A store on its way into the data cache.
#[derive(Clone, Copy, Default)]
struct PendingStore {
    /// Only the address within a page is compared.
    start: u16,
    end: u16,
    /// The last cycle at which a load that issues finds it.
    until: u64,
}

pub(crate) struct Rocket {
    pub(super) system: MemorySystem,
    commands: CommandQueue,
    frontend: Frontend,
    /// When the latest instruction issued.
    pub(super) cycle: u64,
    /// When an instruction that needs each register can issue. Any `u8` indexes it.
    ready: [u64; 256],
    /// The multiplier's latest destination, and when it gets the write port.
    product: (u8, u64),
    /// The latest cycles at which floating-point results take their write port.
    float_writes: [u64; 2],
    /// When the floating-point divider is done.
    quotient: u64,
    stores: [PendingStore; 2],
    /// When the latest load or store issued, and the first cycle at which the next can do so after a fence.
    accessed: u64,
    fenced: u64,
    /// Up to here, a load or store finds the tags busy with marking a line dirty.
    tags_busy: u64,
    /// Whether the coprocessor has had a command since the last fence.
    has_company: bool,
}

impl Timer for Rocket {
    #[inline(always)]
    fn issue(&mut self, op: &Op, usage: &Usage, x: &[u64; 256], f: &[u64], coprocessor: &mut dyn Coprocessor) {
        if usage.unit == Unit::None {
            return;
        }
        let [a, b, c, d] = &usage.waits_for;
        let ready = |register: &u8| self.ready[usize::from(*register)];
        let (free, ready) = (self.cycle + 1, ready(a).max(ready(b)).max(ready(c).max(ready(d))));
        let mut cycle = match self.frontend.stream(usage.words, free.max(ready)) {
            Some(cycle) => cycle,
            None => {
                let cycle = ready.max(self.frontend.supply(op, free, &mut self.system, coprocessor));
                self.frontend.stall(cycle);
                cycle
            }
        };
        let mut result = u64::from(usage.latency);
        if !matches!(usage.unit, Unit::Alu | Unit::Branch | Unit::Jump) {
            (cycle, result) = self.enter_unit(op, usage, cycle, x, f, coprocessor);
        }
        self.cycle = cycle;
        self.ready[usize::from(usage.destination)] = cycle + result;
        // The multiplier gets the write port only when the pipeline does not want it.
        if cycle + WRITE_BACK == self.product.1 && usage.writes_integer {
            self.product.1 += 1;
            self.ready[usize::from(self.product.0)] = self.product.1;
        }
    }

    #[inline(always)]
    fn follow(&mut self, op: &Op, usage: &Usage, target: Option<u64>) {
        match (usage.unit, target) {
            (Unit::Branch | Unit::Jump, _) => {
                self.frontend.follow(op, usage.is_buffered, target.map(|pc| pc as u32), self.cycle);
            }
            (Unit::System, Some(pc)) => self.frontend.flush(pc as u32, self.cycle + WRITE_BACK),
            _ => {}
        }
    }

    fn hold(&mut self, idle: u64) {
        self.cycle = self.cycle.max(idle);
    }

    fn port(&mut self) -> Option<Port<'_>> {
        Some(Port {
            issued: self.cycle,
            commands: &mut self.commands,
            ready: &mut self.ready,
            system: &mut self.system,
        })
    }
}

impl Rocket {
    pub fn new(system: MemorySystem) -> Self {
        Self {
            system: system.under(L1_KIB),
            commands: CommandQueue::default(),
            frontend: Frontend::new(),
            cycle: 0,
            ready: [0; 256],
            product: (DISCARD, 0),
            float_writes: [0; 2],
            quotient: 0,
            stores: Default::default(),
            accessed: 0,
            fenced: 0,
            tags_busy: 0,
            has_company: false,
        }
    }

    /// Returns when an instruction whose registers are ready at `cycle` issues, and how long its result then takes.
    #[inline(always)]
    fn enter_unit(
        &mut self,
        op: &Op,
        usage: &Usage,
        mut cycle: u64,
        x: &[u64; 256],
        f: &[u64],
        coprocessor: &mut dyn Coprocessor,
    ) -> (u64, u64) {
        let mut result = u64::from(usage.latency);
        if usage.uses_fpu {
            // While the divider works, every floating-point instruction replays.
            while cycle + MEMORY < self.quotient {
                cycle = self.replay(op, cycle, 0, coprocessor);
            }
        }
        match usage.unit {
            Unit::None | Unit::Alu | Unit::Branch | Unit::Jump | Unit::FloatToInteger | Unit::Vector => {}
            Unit::Load | Unit::Store | Unit::Atomic => {
                let offset = if usage.unit == Unit::Atomic { 0 } else { op.imm as u64 };
                let address = x[usize::from(op.rs1)].wrapping_add(offset);
                cycle = self.access(op, usage, address, cycle.max(self.fenced), coprocessor);
            }
            Unit::MulDiv => {
                cycle = cycle.max(self.product.1);
                result = MEMORY + latency::multiply_or_divide(op.kind, x[usize::from(op.rs1)], x[usize::from(op.rs2)]);
                self.product = (usage.destination, cycle + result);
            }
            Unit::Float => {
                let write = u64::from(usage.write_port);
                if self.float_writes[0] == cycle + write || self.float_writes[1] == cycle + write {
                    cycle = self.replay(op, cycle, 0, coprocessor);
                }
                self.float_writes = [self.float_writes[1], cycle + write];
            }
            Unit::FloatDivide => {
                if cycle + MEMORY <= self.last_float_write() {
                    cycle = self.replay(op, cycle, 0, coprocessor);
                }
                let steps = latency::float_divide(op.kind, f[usize::from(op.rs1)], f[usize::from(op.rs2)]);
                (self.quotient, result) = (cycle + MEMORY + steps, MEMORY + steps + 1);
            }
            Unit::System => cycle = self.system_instruction(op, cycle),
            Unit::Coprocessor => {
                self.has_company = true;
                cycle = cycle.max(self.fenced);
                if cycle + WRITE_BACK < self.commands.room_at() {
                    cycle = self.replay(op, cycle, self.commands.room_at() + 1, coprocessor);
                }
            }
        }
        (cycle, result)
    }

    fn last_float_write(&self) -> u64 {
        self.float_writes[0].max(self.float_writes[1])
    }

    /// Returns when an instruction that issued in vain at `cycle` issues again, which is not before `unblocked`.
    #[cold]
    fn replay(&mut self, op: &Op, cycle: u64, unblocked: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        self.frontend.flush(op.pc, cycle + WRITE_BACK);
        let cycle = unblocked.max(self.frontend.supply(op, cycle, &mut self.system, coprocessor));
        self.frontend.stall(cycle);
        cycle
    }

    #[inline(always)]
    fn access(
        &mut self,
        op: &Op,
        usage: &Usage,
        address: u64,
        mut cycle: u64,
        coprocessor: &mut dyn Coprocessor,
    ) -> u64 {
        let (reads, writes) = (usage.unit != Unit::Store, usage.unit != Unit::Load);
        let start = address as u16 % 4096;
        let end = start + u16::from(usage.size);
        let mut clashes = cycle <= self.tags_busy;
        if reads && cycle <= self.stores[1].until {
            for store in self.stores.iter_mut().filter(|store| cycle <= store.until) {
                // Nothing forwards a store to a load, and a load keeps it from the data array for another cycle.
                clashes |= store.start < end && start < store.end;
                store.until += u64::from(cycle == store.until);
            }
        }
        if clashes {
            cycle = self.replay(op, cycle, 0, coprocessor);
        }
        if self.has_company {
            cycle = self.wait_for_probes(op, cycle, coprocessor);
        }
        let line = line_of(address);
        let held = self.system.data_cache.permission(line);
        if held < if writes { Permission::Dirty } else { Permission::Shared } {
            cycle = self.obtain(op, line, held, writes, cycle, coprocessor);
        }
        if writes {
            self.stores = [self.stores[1], PendingStore { start, end, until: cycle + MEMORY }];
        }
        self.accessed = cycle;
        cycle
    }

    /// Probes go first, so an unbroken stream of them keeps every access out of the cache.
    #[inline(never)]
    fn wait_for_probes(&mut self, op: &Op, mut cycle: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        loop {
            coprocessor.catch_up(Clock { now: cycle + MEMORY, system: &mut self.system });
            if !self.system.is_probing(cycle + MEMORY) {
                return cycle;
            }
            cycle = self.replay(op, cycle, 0, coprocessor);
        }
    }

    /// Gets the permission that an access lacks, and returns when the access issues. The cache blocks on a miss.
    #[cold]
    fn obtain(
        &mut self,
        op: &Op,
        line: u32,
        held: Permission,
        writes: bool,
        cycle: u64,
        coprocessor: &mut dyn Coprocessor,
    ) -> u64 {
        if held == Permission::Exclusive {
            if let Some(line) = self.system.data_cache.find(line) {
                line.permission = Permission::Dirty;
            }
            self.tags_busy = cycle + MEMORY;
            return cycle;
        }
        let mut now = cycle + WRITE_BACK + 1;
        coprocessor.catch_up(Clock { now, system: &mut self.system });
        // Catching up may have taken a shared line away.
        let bytes = if self.system.data_cache.permission(line) == Permission::None { LINE_BYTES } else { 0 };
        let permission = if writes { Permission::Dirty } else { Permission::Exclusive };
        if let Some(victim) = self.system.data_cache.replace_any(line, Line::new(permission)) {
            now = self.system.write_back(victim, now);
        }
        let answered = self.system.serve_core(Request::Acquire, line, bytes, now);
        self.replay(op, cycle, answered + 1, coprocessor)
    }

    #[inline(never)]
    fn system_instruction(&mut self, op: &Op, mut cycle: u64) -> u64 {
        let (csr, memory_idle) = (field(op.encoding(), 31, 20), self.accessed + WRITE_BACK + 1);
        let mut flushes = false;
        match op.kind {
            Kind::System(SystemOp::Fence) => {
                (cycle, self.fenced, self.has_company) = (cycle.max(self.commands.drained_at()), memory_idle, false)
            }
            Kind::System(SystemOp::FenceI) => {
                self.frontend.invalidate();
                (cycle, flushes) = (cycle.max(memory_idle), true);
            }
            Kind::System(SystemOp::Csr) => {
                let (is_float, is_trap_state) = (csr <= 3, (0x340..=0x343).contains(&csr));
                if is_float {
                    cycle = cycle.max(self.last_float_write().max(self.quotient) + 1);
                }
                flushes = op.writes_csr() && !is_trap_state;
            }
            _ => {}
        }
        if flushes {
            self.frontend.flush(op.next_pc() as u32, cycle + WRITE_BACK);
        }
        cycle
    }
}
