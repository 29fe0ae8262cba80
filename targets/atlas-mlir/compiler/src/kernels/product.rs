//! Multiplies rows of tiles by weights that stay in the tensor registers, where later calls find them too.

use super::Lattice;
use crate::code::registers::ARGUMENTS;
use crate::code::{Code, WORD, of};
use merlin_atlas_hardware::Op;
use merlin_atlas_hardware::op::{MatrixOp, Unit};

/// The tiles in one panel of weights. Two panels share their banks, and leave the other banks to rows and sums.
pub const MOST_DEPTH: usize = 26;
const PANELS: [u8; 2] = [0, 32];
const ROWS: [u8; 4] = [26, 27, 58, 59];
const RESULTS: [u8; 2] = [28, 30];
const PARTIAL_SUMS: [u8; 2] = [60, 62];

/// Its arguments are the rows, the sums, and any weights to load.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub is_systolic: bool,
    /// In tiles. With one panel, the rows are one or an even number.
    pub rows: usize,
    pub depth: usize,
    pub panels: usize,
    pub input: Lattice,
    pub sums: Lattice,
    /// `None` if the registers hold them already.
    pub weights: Option<Panels>,
    /// Whether to go on from the sums that are there.
    pub continues: bool,
}

/// A panel is a row of tiles, each of which has a row for each column of the result unless it `is_transposed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Panels {
    pub lattice: Lattice,
    pub is_transposed: bool,
}

const INPUT: u8 = ARGUMENTS[0];
const SUMS: u8 = ARGUMENTS[1];
const WEIGHTS: u8 = ARGUMENTS[2];

impl Product {
    /// Each round's sums leave while the next round multiplies.
    pub(super) fn write(&self, code: &mut Code) {
        let height = self.tiles().iter().map(|[row, _]| row + 1).fold(0, usize::max);
        let [input_step, sums_step] = [self.input, self.sums].map(|it| height as i32 * it.steps[0] / WORD);
        self.multiply(code, self.weights, 0);
        code.repeat(self.rows / height - 1, |code| {
            code.add(INPUT, input_step);
            self.pop(code);
            self.multiply(code, None, height);
            self.store(code);
            code.add(SUMS, sums_step);
        });
        self.pop(code);
        self.store(code);
    }

    /// The row and panel of each accumulator. The systolic array is at full speed only if it alternates between two.
    fn tiles(&self) -> Vec<[usize; 2]> {
        match (self.rows, self.panels) {
            (1, 1) => vec![[0, 0]],
            (_, 1) => vec![[0, 0], [1, 0]],
            _ => vec![[0, 0], [0, 1]],
        }
    }

    fn matrix(&self, op: MatrixOp) -> Op {
        Op::Matrix(if self.is_systolic { Unit::Systolic } else { Unit::Trees }, op)
    }

    /// The sums lie `ahead` rows beyond their pointer.
    fn multiply(&self, code: &mut Code, weights: Option<Panels>, ahead: usize) {
        let (tiles, mut loads, mut products) = (self.tiles(), 0, 0);
        for (sum, &[row, panel]) in tiles.iter().enumerate().filter(|_| self.continues) {
            self.sums.transfer(code, Op::LoadTile, PARTIAL_SUMS[sum], SUMS, [ahead + row, panel]);
            code.push(of(self.matrix(MatrixOp::PushBf16), sum as u8, PARTIAL_SUMS[sum], 0));
        }
        for step in 0..self.depth {
            let op = if step > 0 || self.continues { MatrixOp::Accumulate } else { MatrixOp::Multiply };
            for (sum, &[row, panel]) in tiles.iter().enumerate() {
                let held = PANELS[panel] + step as u8;
                if let Some(Panels { lattice, is_transposed }) = weights.filter(|_| row == 0) {
                    lattice.transfer(code, Op::LoadTile, held, WEIGHTS, [panel, step]);
                    code.extend(is_transposed.then(|| of(Op::Transpose, held, held, 0)));
                }
                if panel == 0 {
                    loads += 1;
                    self.input.transfer(code, Op::LoadTile, ROWS[loads % ROWS.len()], INPUT, [row, step]);
                }
                products += 1;
                code.push(of(self.matrix(MatrixOp::PushWeights), products % 2, held, 0));
                code.push(of(self.matrix(op), sum as u8, ROWS[loads % ROWS.len()], products % 2));
            }
        }
    }

    fn pop(&self, code: &mut Code) {
        code.extend((0..self.tiles().len()).map(|sum| of(self.matrix(MatrixOp::PopBf16), RESULTS[sum], 0, sum as u8)));
    }

    fn store(&self, code: &mut Code) {
        for (register, tile) in RESULTS.into_iter().zip(self.tiles()) {
            self.sums.transfer(code, Op::StoreTile, register, SUMS, tile);
        }
    }
}
