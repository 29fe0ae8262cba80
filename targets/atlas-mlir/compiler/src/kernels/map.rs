//! Follows a recipe over a rectangle of tiles. A round takes several, so that they share work and hide one another's transfers.

use super::Lattice;
use crate::code::registers::ARGUMENTS;
use crate::code::{Code, WORD, of, with};
use merlin_atlas_hardware::Op;
use merlin_atlas_hardware::arithmetic::UNIT_SCALE;
use merlin_atlas_hardware::op::{MatrixOp, Region, Unit, VectorOp};
use merlin_atlas_lowering::{Step, registers_for};

/// Of a round with several tiles. Its first loads and last stores then take about a twentieth of its time.
const MOST_STEPS: usize = 80;

/// Its arguments are the result, and then the reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    pub steps: Vec<Step>,
    pub tiles: [usize; 2],
    /// One for each argument.
    pub lattices: Vec<Lattice>,
}

/// The steps of some tiles, each done once.
#[derive(Default)]
struct Round {
    tiles: [usize; 2],
    steps: Vec<Step>,
    registers: Vec<u8>,
    /// What its reads count through: an argument and one of its tiles.
    loads: Vec<(usize, [usize; 2])>,
    /// A step, and the tile of the result that it is.
    stores: Vec<(usize, [usize; 2])>,
}

/// Its position, after adding it if it is new.
fn place<T: PartialEq>(all: &mut Vec<T>, one: T) -> usize {
    all.iter().position(|it| *it == one).unwrap_or_else(|| {
        all.push(one);
        all.len() - 1
    })
}

impl Map {
    pub(super) fn write(&self, code: &mut Code) {
        let divisors = |axis: usize| (1..=MOST_STEPS).filter(move |&it| self.tiles[axis].is_multiple_of(it));
        let shapes = divisors(0).flat_map(|rows| divisors(1).map(move |columns| [rows, columns]));
        let rounds = shapes.filter(|it| it[0] * it[1] <= MOST_STEPS).filter_map(|tiles| self.round(tiles));
        let round = rounds.min_by_key(Round::cost).expect("the pass has seen that one tile fits");

        let mut scales = Vec::new();
        for (&step, &to) in round.steps.iter().zip(&round.registers) {
            match step {
                Step::Constant(bits) => code.push(with(Op::Vector(VectorOp::Fill(Region::All)), to, 0, bits.into())),
                Step::Narrow(_, exponent) if !scales.contains(&exponent) => {
                    let register = place(&mut scales, exponent) as u8;
                    code.push(with(Op::SetScale, register, 0, i32::from(UNIT_SCALE) + i32::from(exponent)));
                }
                _ => {}
            }
        }
        let advance = |code: &mut Code, [down, across]: [i32; 2]| {
            for (pointer, lattice) in ARGUMENTS.into_iter().zip(&self.lattices) {
                code.add(pointer, (down * lattice.steps[0] + across * lattice.steps[1]) / WORD);
            }
        };
        let [down, across] = [0, 1].map(|axis| self.tiles[axis] / round.tiles[axis]);
        code.repeat(down, |code| {
            code.repeat(across, |code| {
                self.perform(code, &round, &mut scales);
                advance(code, [0, if across > 1 { round.tiles[1] as i32 } else { 0 }]);
            });
            if down > 1 {
                advance(code, [round.tiles[0] as i32, if across > 1 { -(self.tiles[1] as i32) } else { 0 }]);
            }
        });
    }

    /// `None` if it is too long, or needs too many registers.
    fn round(&self, tiles: [usize; 2]) -> Option<Round> {
        let mut round = Round { tiles, ..Round::default() };
        for tile in (0..tiles[0]).flat_map(|row| (0..tiles[1]).map(move |column| [row, column])) {
            let mut places = Vec::new();
            for &step in &self.steps {
                let step = match step {
                    Step::Read(read) => {
                        let own = [0, 1].map(|it| if self.lattices[1 + read].steps[it] == 0 { 0 } else { tile[it] });
                        Step::Read(place(&mut round.loads, (1 + read, own)))
                    }
                    _ => step.renumbered(&places),
                };
                places.push(place(&mut round.steps, step));
            }
            round.stores.push((places[places.len() - 1], tile));
            (round.steps.len() + round.stores.len() <= MOST_STEPS || tiles == [1, 1]).then_some(())?;
        }
        Some(Round { registers: registers_for(&round.steps)?, ..round })
    }

    fn perform(&self, code: &mut Code, round: &Round, scales: &mut Vec<i8>) {
        let (registers, vector) = (&round.registers, Op::Vector);
        // Only an accumulator converts a tile without scrambling it.
        let mut convert = |code: &mut Code, [push, pop]: [MatrixOp; 2], from, to, exponent: Option<i8>| {
            let (sum, scale) = exponent.map_or((0, 0), |exponent| (1, place(scales, exponent) as u8));
            code.push(of(Op::Matrix(Unit::Trees, push), sum, from, 0));
            code.push(of(Op::Matrix(Unit::Trees, pop), to, scale, sum));
        };
        for (at, (&step, &to)) in round.steps.iter().zip(registers).enumerate() {
            match step {
                Step::Read(load) => {
                    let (argument, tile) = round.loads[load];
                    self.lattices[argument].transfer(code, Op::LoadTile, to, ARGUMENTS[argument], tile);
                }
                Step::Constant(_) => {}
                Step::Unary(function, x) => code.push(of(vector(VectorOp::Unary(function)), to, registers[x], 0)),
                Step::Binary(op, a, b) => code.push(of(vector(VectorOp::Binary(op)), to, registers[a], registers[b])),
                Step::Fold(fold, x) => code.push(of(vector(VectorOp::FoldRows(fold)), to, registers[x], 0)),
                Step::Widen(x) => convert(code, [MatrixOp::PushFp8, MatrixOp::PopBf16], registers[x], to, None),
                Step::Narrow(x, by) => {
                    convert(code, [MatrixOp::PushBf16, MatrixOp::PopFp8], registers[x], to, Some(by))
                }
            }
            for &(_, tile) in round.stores.iter().filter(|store| store.0 == at) {
                self.lattices[0].transfer(code, Op::StoreTile, to, ARGUMENTS[0], tile);
            }
        }
    }
}

impl Round {
    /// For each tile, in thousandths of a step: the busier of the vector unit and the LSU, and the round's two ends.
    fn cost(&self) -> usize {
        const ENDS: usize = 3;
        let computed = self.steps.iter().filter(|it| matches!(it, Step::Unary(..) | Step::Binary(..) | Step::Fold(..)));
        1000 * (computed.count().max(self.loads.len() + self.stores.len()) + ENDS) / self.stores.len()
    }
}
