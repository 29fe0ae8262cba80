//! Has the DMA gather what a window covers of an image, as a row for each of the window's positions.

use super::sheet::{Tiles, block_width, block_within};
use super::{Action, Move, Place, Planner};
use crate::mover::{Patches, Transfer};
use merlin_atlas_hardware::{CHANNELS, LINE_BYTES, SIDE};
use merlin_buffer::TensorId;

/// More lines than a block has planes.
const PADDING_LINES: usize = 64;

/// A matrix for each image and each group of its channels. Its columns are the group's channels under each cell in turn.
pub struct Covered {
    pub tensor: TensorId,
    /// NHWC.
    pub image: [usize; 4],
    pub groups: usize,
    /// Where each cell lies at the window's first position.
    pub cells: Vec<[i64; 2]>,
    pub stride: [usize; 2],
    pub positions: [usize; 2],
    /// The bits of two bytes outside the image.
    pub padding: u16,
}

impl Planner<'_> {
    pub(super) fn patches(&mut self, covered: &Covered, block_bytes: usize) -> Tiles {
        let &Covered { tensor, image: [images, height, width, channels], groups, ref cells, stride, positions, .. } =
            covered;
        let (home, size, depth) = (self.home(tensor), self.element_bytes(tensor), channels / groups);
        let (rows, columns) = (positions[0] * positions[1], cells.len() * depth);
        let tiles = [images * groups * rows.div_ceil(SIDE), columns.div_ceil(SIDE)];
        let sheet = self.sheet(tiles, block_within(block_bytes, [tiles[0], block_width(tiles[1])], size), size);
        let (padding, pixel_bytes) = (self.padding(covered.padding), channels * size);
        for piece in sheet.pieces([rows, columns]) {
            let (image, group) = (piece.matrix / groups, piece.matrix % groups);
            let position = [piece.rows.start / positions[1], piece.rows.start % positions[1]];
            let cell_loads = (piece.columns.start / depth..piece.columns.end.div_ceil(depth)).map(|cell| {
                let own = piece.columns.start.max(cell * depth)..piece.columns.end.min((cell + 1) * depth);
                let [y, x] = [0, 1].map(|it| cells[cell][it] + (position[it] * stride[it]) as i64);
                let pixel = ((image * height) as i64 + y) * width as i64 + x;
                let offset = home.place.offset
                    + pixel * pixel_bytes as i64
                    + ((group * depth + own.start % depth) * size) as i64;
                let patches = Patches {
                    pixels: piece.rows.len().next_multiple_of(CHANNELS),
                    lines: own.len() * size / LINE_BYTES,
                    plane_bytes: piece.plane_bytes,
                    pixel_bytes,
                    image: [height, width],
                    stride,
                    across: positions[1],
                };
                Action::Move(Move {
                    transfer: Transfer::Patches(patches),
                    vmem: piece.at(piece.rows.start, own.start, size),
                    dram: Place { offset, ..home.place },
                    span: home.place.offset..home.place.plus(home.elements * size).offset,
                    patches: Some(([y as i32, x as i32, (positions[1] - position[1]) as i32], padding)),
                })
            });
            self.fill(piece.spot.block, tensor, cell_loads.collect());
        }
        sheet.tiles()
    }

    fn padding(&mut self, bits: u16) -> Place {
        if !self.paddings.contains_key(&bits) {
            let place = self.constant(&bits.to_le_bytes().repeat(PADDING_LINES * LINE_BYTES / 2));
            self.paddings.insert(bits, place);
        }
        self.paddings[&bits]
    }
}
