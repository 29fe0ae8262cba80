//! Walks a tile's [bundles](Bundles), each of which is one transfer of a few instructions.

use super::Transfers;
use super::step::{Tile, piece};
use crate::isa::{ACCUMULATOR, Block};
use crate::schedule::{Bundles, Schedule};
use merlin_codegen::ir::{Builder, Index};

pub struct Bundle<'a> {
    schedule: &'a Schedule,
    tile: &'a Tile,
    shape: Bundles,
    /// Its first block, line and piece.
    pub first: [Index; 3],
    /// How often its block has been visited before.
    pub repeat: Index,
}

/// Up to `dim` rows of some blocks of filters that lie side by side. Each coordinate is the bundle's and a constant.
pub struct Piece {
    pub rows: Block,
    /// Blocks, lines and pieces past the bundle's first.
    pub further: [usize; 3],
}

/// Each block's bundles are visited `repeats` times over.
pub fn over_bundles<'a>(
    code: &mut Builder,
    (schedule, tile): (&'a Schedule, &'a Tile),
    (shape, repeats): (Bundles, usize),
    visit: impl Fn(&mut Builder, &Bundle) + 'a,
) -> Transfers<'a> {
    let Bundles { each, counts, .. } = shape;
    let count = tile.filters.div_ceil(each[0] * schedule.dim) * (repeats * counts[1] * counts[2]);
    Transfers::new(code, count, move |code, number| {
        let space = [("group", counts[0]), ("repeat", repeats), ("lines", counts[1]), ("pieces", counts[2])];
        let [group, repeat, lines, pieces] = code.unflatten(&number, space);
        let first = [group * each[0], lines * each[1], pieces * each[2]];
        visit(code, &Bundle { schedule, tile, shape, first, repeat });
    })
}

impl Bundle<'_> {
    /// Visits its pieces, `width` blocks at a time.
    pub fn for_each(&self, code: &mut Builder, width: usize, visit: impl Fn(&mut Builder, Piece)) {
        let (Self { schedule, tile, shape, first, .. }, dim) = (self, self.schedule.dim);
        let strides = [schedule.sums.block_stride, shape.pitch, schedule.sums.piece_stride];
        let row = code.bind("row", self.offset(strides) + &tile.row + ACCUMULATOR);
        let columns = code.bind("columns", &tile.filters - &first[0] * dim);
        for line in 0..shape.each[1] {
            for part in 0..shape.each[2] {
                let rows = piece(shape.length, &(&first[2] + part), dim);
                code.when((&first[1] + line).less(shape.lines).and(Index::from(0).less(&rows)), |code| {
                    let rows = code.bind("rows", rows);
                    for block in (0..shape.each[0]).step_by(width) {
                        let columns = (&columns - block * dim).min(width.min(shape.each[0] - block) * dim);
                        code.when(Index::from(0).less(&columns), |code| {
                            let further = [block, line, part];
                            let rows = Block::new(&row + Piece::distance(further, strides), &rows, columns);
                            visit(code, Piece { rows, further });
                        });
                    }
                });
            }
        }
    }

    /// Where it starts, given the distances between blocks, lines and pieces.
    pub fn offset(&self, strides: [usize; 3]) -> Index {
        self.first.iter().zip(strides).fold(0.into(), |sum, (at, stride)| sum + at * stride)
    }
}

impl Piece {
    /// From the start of its bundle.
    pub fn offset(&self, strides: [usize; 3]) -> usize {
        Self::distance(self.further, strides)
    }

    fn distance(further: [usize; 3], strides: [usize; 3]) -> usize {
        further.iter().zip(strides).map(|(at, stride)| at * stride).sum()
    }
}
