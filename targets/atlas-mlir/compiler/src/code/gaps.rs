//! How far apart two instructions must be. A greater distance is always safe too, so the mover may take any time.

use merlin_atlas_hardware::op::MatrixOp;
use merlin_atlas_hardware::timing::{self, LOAD_WRITES, PORT_CYCLES, Stream};
use merlin_atlas_hardware::{Instruction, Kind, Op, REGISTER_BANKS};

/// When a product has written the last of its sums, on the slower unit.
const PRODUCT_CYCLES: u32 = 95;

/// An instruction, with what it touches.
#[derive(Clone)]
pub struct Item {
    pub instruction: Instruction,
    streams: Vec<Stream>,
    /// Registers of every kind, each with whether it is written.
    uses: Vec<(Resource, bool)>,
}

type Resource = (Kind, u8);

impl Item {
    pub fn new(instruction: Instruction) -> Self {
        let unit = if let Op::Matrix(unit, _) = instruction.op { 2 * unit as u8 } else { 0 };
        let resources = |kind, number: u8| match kind {
            Kind::Pair => vec![(Kind::Tile, number), (Kind::Tile, number + 1)],
            Kind::Weights | Kind::Accumulator => vec![(kind, unit + number)],
            Kind::Number => Vec::new(),
            Kind::Scalar if number == 0 => Vec::new(),
            _ => vec![(kind, number)],
        };
        let uses = instruction.operands().flat_map(|(operand, number)| {
            resources(operand.kind, number as u8).into_iter().map(move |resource| (resource, operand.is_written))
        });
        Self { instruction, streams: instruction.streams(), uses: uses.collect() }
    }

    pub fn op(&self) -> Op {
        self.instruction.op
    }

    /// Whether the two must keep their order.
    pub fn feeds(&self, later: &Self) -> bool {
        self.uses.iter().any(|one| later.uses.iter().any(|other| one.0 == other.0 && (one.1 || other.1)))
    }

    /// Whether it needs the port through which a scalar load writes its register.
    pub fn writes_scalar_at_once(&self) -> bool {
        let writes =
            self.uses.iter().any(|&((kind, _), is_written)| is_written && matches!(kind, Kind::Scalar | Kind::Scale));
        writes && !self.op().is_scalar_load()
    }

    /// After this many cycles it holds nothing.
    pub fn lifetime(&self) -> u32 {
        let transit = self.op().transit();
        match self.op() {
            Op::Matrix(_, MatrixOp::Multiply | MatrixOp::Accumulate) => PRODUCT_CYCLES,
            op if op.is_scalar_load() => LOAD_WRITES + 1,
            _ => transit.read_free.max(transit.write_free),
        }
    }

    pub fn gap(&self, later: &Self) -> u32 {
        let (first, second) = (self.op(), later.op());
        let of_scalars = if first.is_scalar_load() && self.writes_what_it_uses(later) { LOAD_WRITES + 1 } else { 1 };
        // No bank of VMEM is known here, so all are taken for one.
        let banks = first.bank_cycles().zip(second.bank_cycles());
        let of_banks = banks.map_or(0, |(held, wanted)| (held.end() + 1).saturating_sub(*wanted.start()));
        let of_ports = match (first, second) {
            (Op::Vector(op), Op::Vector(_)) => timing::vector_slot_cycles(op),
            (Op::Matrix(unit, one), Op::Matrix(its, other)) if unit == its && ports(one) & ports(other) != 0 => {
                PORT_CYCLES
            }
            _ => 0,
        };
        let of_unit = timing::unit_gap(self.instruction, later.instruction);
        [of_scalars, of_banks, of_ports, of_unit, self.tensor_gap(later)].into_iter().fold(0, u32::max)
    }

    fn writes_what_it_uses(&self, later: &Self) -> bool {
        self.uses.iter().any(|one| one.1 && later.uses.iter().any(|other| one.0 == other.0))
    }

    fn tensor_gap(&self, later: &Self) -> u32 {
        let bank = |stream: &Stream| usize::from(stream.register) % REGISTER_BANKS;
        let pairs = self.streams.iter().flat_map(|one| later.streams.iter().map(move |other| (one, other)));
        let gap =
            |(one, other): (&Stream, &Stream)| match (one.register == other.register, one.is_written, other.is_written)
            {
                (true, true, _) => self.op().transit().write_free,
                (true, false, true) => self.op().transit().read_free,
                (_, first, second) if first == second && bank(one) == bank(other) => {
                    (one.last() + 1).saturating_sub(other.first)
                }
                _ => 0,
            };
        pairs.map(gap).fold(0, u32::max)
    }
}

/// A bit for each read port. A push of one register could take either, but pushes are kept apart and so find the second free.
fn ports(op: MatrixOp) -> u8 {
    match op {
        MatrixOp::Multiply | MatrixOp::Accumulate => 0b01,
        MatrixOp::PushWeights | MatrixOp::PushFp8 => 0b10,
        MatrixOp::PushBf16 => 0b11,
        MatrixOp::PopFp8 | MatrixOp::PopBf16 => 0,
    }
}
