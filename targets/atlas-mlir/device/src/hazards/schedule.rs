//! The rules that hold on chip, where every latency is fixed.

use super::{Conflict, Cure, Place, Rule, overlap};
use merlin_atlas_hardware::op::MatrixOp;
use merlin_atlas_hardware::timing::{self, LOAD_WRITES, LONGEST, PORT_CYCLES, Stream, VECTOR_SLOTS};
use merlin_atlas_hardware::{Kind, Op, REGISTER_BANKS, VMEM_BANK_BYTES};
use std::ops::Range;

/// An instruction, with what the rules ask of it worked out once.
pub(crate) struct Step {
    pub place: Place,
    streams: Vec<Stream>,
    /// Its scalar and scale registers, and whether it writes each.
    scalars: Vec<(Kind, u8, bool)>,
}

impl Step {
    pub fn new(place: Place) -> Self {
        let scalars = (place.instruction.operands())
            .filter(|&(operand, number)| operand.kind == Kind::Scale || operand.kind == Kind::Scalar && number != 0)
            .map(|(operand, number)| (operand.kind, number as u8, operand.is_written));
        Self { place, streams: place.instruction.streams(), scalars: scalars.collect() }
    }

    pub(super) fn writes_vmem(&self) -> bool {
        matches!(self.op(), Op::Store(_) | Op::StoreTile | Op::DmaLoad)
    }

    fn op(&self) -> Op {
        self.place.instruction.op
    }
}

struct Issued<'a> {
    step: &'a Step,
    cycle: u64,
    bytes: Range<usize>,
    /// Which of its matrix unit's read ports it has.
    ports: [bool; 2],
}

/// Ranks a conflict by the least cycles by which the later instruction must move.
type Shortfall = (u32, Rule, Place);

#[derive(Default)]
pub(super) struct Schedule<'a> {
    live: Vec<Issued<'a>>,
}

impl<'a> Schedule<'a> {
    /// Returns the conflict that needs the longest wait.
    pub fn issue(&mut self, step: &'a Step, cycle: u64, bytes: Range<usize>) -> Option<Conflict> {
        let lifetime = |it: &Issued| if it.step.streams.is_empty() { LOAD_WRITES + 1 } else { LONGEST };
        self.live.retain(|it| cycle - it.cycle < lifetime(it).into());
        let (ports, of_ports) = self.take_ports(step.op(), cycle);
        let later = Issued { step, cycle, bytes, ports };
        let of_pairs = self.live.iter().filter_map(|earlier| earlier.against(&later));
        let worst =
            of_ports.into_iter().chain(self.vector_slots(step.op(), cycle)).chain(of_pairs).max_by_key(|it| it.0);
        if !step.streams.is_empty() || step.op().bank_cycles().is_some() {
            self.live.push(later);
        }
        let twins = |(at, one): (usize, &Stream)| step.streams[..at].iter().find(|other| collide(**other, *one, 0));
        match step.streams.iter().enumerate().find_map(twins) {
            Some(stream) => Some((step.place, Rule::RegisterBank(stream.register), Cure::OtherRegisters)),
            None => worst.map(|(cycles, rule, earlier)| (earlier, rule, Cure::Later(cycles))),
        }
    }

    fn take_ports(&self, op: Op, cycle: u64) -> ([bool; 2], Option<Shortfall>) {
        let Op::Matrix(unit, op) = op else { return ([false; 2], None) };
        let holders = [0, 1].map(|port| {
            let holds = |it: &&Issued| it.ports[port] && matches!(it.step.op(), Op::Matrix(its, _) if its == unit);
            self.live.iter().rfind(holds)?.short_of(PORT_CYCLES, cycle, Rule::ReadPort)
        });
        let waits = holders.map(|holder| holder.map_or(0, |it| it.0));
        let ports = match op {
            MatrixOp::Multiply | MatrixOp::Accumulate => [true, false],
            MatrixOp::PushWeights | MatrixOp::PushFp8 => [waits[0] < waits[1], waits[0] >= waits[1]],
            MatrixOp::PushBf16 => [true; 2],
            MatrixOp::PopFp8 | MatrixOp::PopBf16 => [false; 2],
        };
        (ports, (0..2).filter(|&port| ports[port]).filter_map(|port| holders[port]).max_by_key(|it| it.0))
    }

    fn vector_slots(&self, op: Op, cycle: u64) -> Option<Shortfall> {
        let busy = self.live.iter().filter_map(|earlier| match (earlier.step.op(), op) {
            (Op::Vector(its), Op::Vector(_)) => {
                earlier.short_of(timing::vector_slot_cycles(its), cycle, Rule::VectorSlots)
            }
            _ => None,
        });
        (busy.clone().count() >= VECTOR_SLOTS).then(|| busy.min_by_key(|it| it.0))?
    }
}

impl Issued<'_> {
    /// If an instruction at `cycle` comes less than `gap` after this one.
    fn short_of(&self, gap: u32, cycle: u64, rule: Rule) -> Option<Shortfall> {
        Some((gap.saturating_sub((cycle - self.cycle) as u32), rule, self.step.place)).filter(|it| it.0 > 0)
    }

    fn against(&self, later: &Self) -> Option<Shortfall> {
        let (distance, mut needed) = ((later.cycle - self.cycle) as u32, (0, Rule::Unit));
        let mut need = |gap: u32, rule| needed = if gap > needed.0 { (gap, rule) } else { needed };
        self.on_tensors(later.step, distance, &mut need);
        self.on_scalars(later.step, distance, &mut need);
        self.on_vmem(later, distance, &mut need);
        need(timing::unit_gap(self.step.place.instruction, later.step.place.instruction), Rule::Unit);
        self.short_of(needed.0, later.cycle, needed.1)
    }

    fn on_tensors(&self, later: &Step, distance: u32, need: &mut impl FnMut(u32, Rule)) {
        let transit = self.step.op().transit();
        for (&one, &other) in
            self.step.streams.iter().flat_map(|one| later.streams.iter().map(move |other| (one, other)))
        {
            match (one.register == other.register, one.is_written, other.is_written) {
                (true, true, _) => need(transit.write_free, Rule::Writing(Kind::Tile, one.register)),
                // A load may follow a reader row by row.
                (true, false, true) if later.op() == Op::LoadTile => {
                    need((one.first + 1).saturating_sub(other.first), Rule::Reading(one.register));
                }
                (true, false, true) => need(transit.read_free, Rule::Reading(one.register)),
                _ if collide(one, other, distance) => {
                    need(one.last() + 1 - other.first, Rule::RegisterBank(one.register))
                }
                _ => {}
            }
        }
    }

    fn on_scalars(&self, later: &Step, distance: u32, need: &mut impl FnMut(u32, Rule)) {
        if !self.step.op().is_scalar_load() {
            return;
        }
        for &(kind, number, is_written) in &later.scalars {
            // Another load writes late too, and so keeps its order.
            let is_load_result = is_written && later.op().is_scalar_load();
            if self.step.scalars.contains(&(kind, number, true)) && !is_load_result {
                need(LOAD_WRITES + 1, Rule::Writing(kind, number));
            } else if is_written && !is_load_result && distance == LOAD_WRITES {
                need(LOAD_WRITES + 1, Rule::WritePort);
            }
        }
    }

    fn on_vmem(&self, later: &Self, distance: u32, need: &mut impl FnMut(u32, Rule)) {
        let Some(held) = self.step.op().bank_cycles().filter(|_| !later.bytes.is_empty()) else { return };
        let [bank, later_bank] = [self, later].map(|it| it.bytes.start / VMEM_BANK_BYTES);
        let wanted = later.step.op().bank_cycles();
        let clear = (held.end() + 1).saturating_sub(wanted.as_ref().map_or(1, |cycles| *cycles.start()));
        // A transfer gives way to a load that has begun, and so cannot overtake it.
        let writes = self.step.writes_vmem() || later.step.writes_vmem() && wanted.is_some();
        if writes && overlap(&self.bytes, &later.bytes) {
            need(clear, Rule::Bytes);
        } else if bank == later_bank && wanted.is_some_and(|cycles| distance + cycles.end() >= *held.start()) {
            need(clear, Rule::VmemBank(bank));
        }
    }
}

/// Whether two streams want one port in the same cycle, when the second's instruction issues `distance` later.
fn collide(one: Stream, other: Stream, distance: u32) -> bool {
    let bank = |stream: Stream| usize::from(stream.register) % REGISTER_BANKS;
    (one.is_written, bank(one)) == (other.is_written, bank(other))
        && (other.first..=other.last()).any(|cycle| other.moves_at(cycle) && one.moves_at(cycle + distance))
}
