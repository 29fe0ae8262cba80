//! Follows a recipe over a rectangle of tiles. The next tile arrives, and the last one leaves, while the vector unit works.

use super::Lattice;
use crate::code::registers::ARGUMENTS;
use crate::code::{Code, WORD, of, with};
use merlin_atlas_hardware::Op;
use merlin_atlas_hardware::arithmetic::UNIT_SCALE;
use merlin_atlas_hardware::op::{MatrixOp, Region, Unit, VectorOp};
use merlin_atlas_lowering::{Recipe, Step};

/// Its arguments are the result, and then the reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    pub steps: Vec<Step>,
    pub tiles: [usize; 2],
    /// One for each argument.
    pub lattices: Vec<Lattice>,
}

struct Writer<'a> {
    map: &'a Map,
    /// The axis of the inner loop.
    inner: usize,
    /// For each step, whether it is done before that loop.
    is_hoisted: Vec<bool>,
    registers: Vec<u8>,
    /// The exponent in each scale register.
    scales: Vec<i8>,
}

impl Map {
    pub(super) fn write(&self, code: &mut Code) {
        let inner = usize::from(self.tiles[1] >= self.tiles[0]);
        let mut is_hoisted = Vec::<bool>::new();
        for step in &self.steps {
            is_hoisted.push(match *step {
                Step::Read(read) => self.lattices[1 + read].steps[inner] == 0 && self.tiles[inner] > 1,
                _ => step.operands().iter().all(|&operand| is_hoisted[operand]),
            });
        }
        let recipe = Recipe { reads: Vec::new(), steps: self.steps.clone() };
        let registers = recipe.registers(&is_hoisted).unwrap_or_else(|| {
            is_hoisted
                .iter_mut()
                .zip(&self.steps)
                .for_each(|(is_hoisted, step)| *is_hoisted &= step.operands().is_empty());
            recipe.registers(&[]).expect("the pass has seen that it fits")
        });
        let mut scales = Vec::from_iter(
            self.steps.iter().filter_map(|it| if let Step::Narrow(_, e) = *it { Some(e) } else { None }),
        );
        scales.sort_unstable();
        scales.dedup();
        Writer { map: self, inner, is_hoisted, registers, scales }.write(code);
    }
}

impl Writer<'_> {
    fn write(&self, code: &mut Code) {
        let (tiles, inner) = (self.map.tiles, self.inner);
        for (register, &exponent) in self.scales.iter().enumerate() {
            code.push(with(Op::SetScale, register as u8, 0, i32::from(UNIT_SCALE) + i32::from(exponent)));
        }
        self.steps(code, 0, |_, step| matches!(step, Step::Constant(_)));
        let is_read = |step| matches!(step, Step::Read(_));
        let load = |code: &mut Code, tile| self.steps(code, tile, |is_hoisted, step| !is_hoisted && is_read(step));
        let compute = |code: &mut Code| self.steps(code, 0, |is_hoisted, step| !is_hoisted && !is_read(step));
        let advance = |code: &mut Code, by: [i32; 2]| {
            for (pointer, lattice) in ARGUMENTS.into_iter().zip(&self.map.lattices) {
                code.add(pointer, (by[0] * lattice.steps[1 - inner] + by[1] * lattice.steps[inner]) / WORD);
            }
        };
        // A copy has no work to hide its loads behind.
        let overlaps = tiles[inner] > 1 && !self.map.steps.last().copied().is_some_and(is_read);
        let rounds = tiles[inner] - if overlaps { 2 } else { 0 };
        code.repeat(tiles[1 - inner], |code| {
            self.steps(code, 0, |is_hoisted, step| is_hoisted && !matches!(step, Step::Constant(_)));
            if overlaps {
                load(code, 0);
                compute(code);
                load(code, 1);
            }
            code.repeat(rounds, |code| {
                if overlaps {
                    self.store(code, 0);
                    compute(code);
                    load(code, 2);
                } else {
                    load(code, 0);
                    compute(code);
                    self.store(code, 0);
                }
                advance(code, [0, 1]);
            });
            if overlaps {
                self.store(code, 0);
                compute(code);
                self.store(code, 1);
            }
            advance(code, [1, -(rounds as i32)]);
        });
    }

    fn position(&self, ahead: usize) -> [usize; 2] {
        if self.inner == 0 { [ahead, 0] } else { [0, ahead] }
    }

    fn store(&self, code: &mut Code, ahead: usize) {
        let result = self.registers[self.registers.len() - 1];
        self.map.lattices[0].transfer(code, Op::StoreTile, result, ARGUMENTS[0], self.position(ahead));
    }

    /// Those that are `wanted`, which is told whether each is hoisted.
    fn steps(&self, code: &mut Code, ahead: usize, wanted: impl Fn(bool, Step) -> bool) {
        let (registers, vector) = (&self.registers, Op::Vector);
        // Only an accumulator converts a tile without scrambling it.
        let converter = |op| Op::Matrix(Unit::Trees, op);
        for (at, &step) in self.map.steps.iter().enumerate().filter(|&(at, &step)| wanted(self.is_hoisted[at], step)) {
            let to = registers[at];
            match step {
                Step::Read(read) => {
                    self.map.lattices[1 + read].transfer(
                        code,
                        Op::LoadTile,
                        to,
                        ARGUMENTS[1 + read],
                        self.position(ahead),
                    );
                }
                Step::Constant(bits) => code.push(with(vector(VectorOp::Fill(Region::All)), to, 0, bits.into())),
                Step::Unary(function, x) => code.push(of(vector(VectorOp::Unary(function)), to, registers[x], 0)),
                Step::Binary(op, a, b) => code.push(of(vector(VectorOp::Binary(op)), to, registers[a], registers[b])),
                Step::Fold(fold, x) => code.push(of(vector(VectorOp::FoldRows(fold)), to, registers[x], 0)),
                Step::Widen(x) => {
                    code.extend([
                        of(converter(MatrixOp::PushFp8), 0, registers[x], 0),
                        of(converter(MatrixOp::PopBf16), to, 0, 0),
                    ]);
                }
                Step::Narrow(x, exponent) => {
                    let scale = self.scales.partition_point(|&other| other < exponent) as u8;
                    code.extend([
                        of(converter(MatrixOp::PushBf16), 1, registers[x], 0),
                        of(converter(MatrixOp::PopFp8), to, scale, 1),
                    ]);
                }
            }
        }
    }
}
