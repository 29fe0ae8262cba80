//! The scratchpad and the accumulator.

use crate::fault::{Fault, at_most};
use crate::instruction::Tile;
use merlin_gemmini_hardware::Hardware;

pub(crate) struct Local {
    pub dim: usize,
    dma_bytes: usize,
    pub scratchpad: Rows<i8>,
    pub accumulator: Rows<i32>,
}

impl Local {
    pub fn new(hardware: &Hardware) -> Self {
        let dim = hardware.dim;
        Self {
            dim,
            dma_bytes: hardware.dma_bytes,
            scratchpad: Rows::new("scratchpad", hardware.scratchpad.rows(), dim),
            accumulator: Rows::new("accumulator", hardware.accumulator.rows(), dim),
        }
    }

    /// Checks that a tile is no larger than the array.
    #[inline]
    pub fn check_block(&self, tile: Tile) -> Result<(), Fault> {
        at_most("rows", tile.rows, self.dim)?;
        at_most("columns", tile.cols, self.dim)
    }

    /// Checks the size of a load or store. One local row always fits, even where it exceeds a DMA request.
    pub fn check_transfer(&self, tile: Tile, element_bytes: usize) -> Result<(), Fault> {
        at_most("rows", tile.rows, self.dim)?;
        at_most("bytes per row", tile.cols * element_bytes, self.dma_bytes.max(self.dim * element_bytes))
    }
}

pub(crate) struct Rows<T> {
    name: &'static str,
    pub rows: usize,
    dim: usize,
    elements: Vec<T>,
}

impl<T: Copy + Default> Rows<T> {
    fn new(name: &'static str, rows: usize, dim: usize) -> Self {
        Self { name, rows, dim, elements: vec![T::default(); rows * dim] }
    }

    #[inline]
    pub fn row(&self, row: usize) -> Result<&[T], Fault> {
        Ok(&self.elements[self.span(row)?])
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> Result<&mut [T], Fault> {
        let span = self.span(row)?;
        Ok(&mut self.elements[span])
    }

    /// `rows` whole rows end to end, if they are in range and `cols` is their width.
    #[inline]
    pub fn packed(&self, first: usize, rows: usize, cols: usize) -> Option<&[T]> {
        self.elements.get(first * cols..(first + rows) * cols).filter(|_| cols == self.dim)
    }

    #[inline]
    pub fn packed_mut(&mut self, first: usize, rows: usize, cols: usize) -> Option<&mut [T]> {
        self.elements.get_mut(first * cols..(first + rows) * cols).filter(|_| cols == self.dim)
    }

    #[inline]
    fn span(&self, row: usize) -> Result<std::ops::Range<usize>, Fault> {
        if row >= self.rows {
            return Err(Fault::RowOutOfRange { memory: self.name, row, rows: self.rows });
        }
        Ok(row * self.dim..(row + 1) * self.dim)
    }
}

/// Writes accumulator elements, or adds to them.
#[inline]
pub(crate) fn deposit(row: &mut [i32], values: impl Iterator<Item = i32>, accumulate: bool) {
    let kept = if accumulate { -1 } else { 0 };
    for (element, value) in row.iter_mut().zip(values) {
        *element = (*element & kept).wrapping_add(value);
    }
}
